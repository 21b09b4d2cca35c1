"""A trained model as one file: safetensors, whose metadata holds one JSON text. Reading one runs none of it."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from landmarking.engines import ENGINES
from landmarking.engines.base import Engine, Learner, State
from landmarking.errors import UnreadableFile
from landmarking.formats.polygons import check_count
from landmarking.formats.texts import read_json
from landmarking.protocols import RATING, Protocol

SUFFIX, METADATA_KEY, FORMAT_VERSION = ".safetensors", "facedb", 1
MAX_MODEL_BYTES, MAX_HEADER_BYTES, MAX_ANCESTORS = 1_000_000_000, 20_000_000, 200
MARK_DIGITS = 10
NOT_A_MODEL = "It is not a FaceDB model file, or it is damaged."


@dataclass(frozen=True)
class Marks:
    """Lets whoever holds a scan's very file ask whether a model has seen it, and tells nobody else anything.

    A mark is a few digits of a salted hash of the file. Subjects' names are not hashed: '001' is too easily guessed.
    """

    salt: str
    marks: frozenset[str]
    trained: bool  # False for the validation split

    @classmethod
    def of(cls, sha256s: Iterable[str], *, trained: bool = True) -> "Marks":
        distinct = sorted(set(sha256s) - {""})
        salt = _digest("salt", *distinct)[:16]
        return cls(salt, frozenset(_digest(salt, each)[:MARK_DIGITS] for each in distinct), trained)

    def __contains__(self, sha256: str) -> bool:
        return _digest(self.salt, sha256)[:MARK_DIGITS] in self.marks


@dataclass(frozen=True)
class Ancestor:
    engine: str
    sha256: str  # as `Model.sha256`


@dataclass(frozen=True)
class About:
    """What a model file says of itself. It is the sender's word: show it as text, never as markup."""

    engine: str
    scan_kind: str
    protocol: Protocol
    parameters: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    n_subjects: int = 0  # of the training and validation splits together
    n_scans: int = 0
    code_version: str = ""
    ancestors: tuple[Ancestor, ...] = ()  # all that it started from or stacks, the nearest first
    seen: tuple[Marks, ...] = ()  # its own scans and its ancestors'
    notes: Mapping[str, Any] = field(default_factory=dict)  # such as a card. Figures only: never a subject's name

    def has_seen(self, sha256: str) -> bool:
        """Say whether this model or an ancestor was trained or validated on the scan file with this checksum."""
        return any(sha256 in marks for marks in self.seen)


@dataclass(frozen=True)
class Model:
    engine: Engine
    about: About
    sha256: str  # its identity, which notes do not change: see `model_sha256`


def model_bytes(engine: Engine, about: About) -> bytes:
    """The same model always gives the same bytes."""
    if not isinstance(engine, Learner):
        raise ValueError("Only a trained model can be saved.")
    state = engine.save()
    described = vars(about) | {
        "protocol": about.protocol.to_dict(),
        "ancestors": [vars(each) for each in about.ancestors],
        "seen": [vars(each) | {"marks": sorted(each.marks)} for each in about.seen],
    }
    return _bytes(state.arrays, {"format": FORMAT_VERSION, "about": described, "settings": state.settings})


def with_notes(data: bytes, notes: Mapping[str, Any]) -> bytes:
    """Return the same model with other notes. It needs no torch. Raises UnreadableFile."""
    whole = _header(data)[1]
    return _bytes(_arrays(data), whole | {"about": whole["about"] | {"notes": notes}})


def model_sha256(data: bytes) -> str:
    """The checksum of the file without its notes, so that a model is the same model under a new card."""
    return hashlib.sha256(with_notes(data, {})).hexdigest()


def read_about(data: bytes) -> About:
    """Read a file's description without loading its engine, or torch. Raises UnreadableFile."""
    return _header(data)[0]


def load_model(data: bytes) -> Model:
    """Raises UnreadableFile. This may import torch."""
    about, whole = _header(data)
    state = State(_arrays(data), whole["settings"])
    try:
        engine = ENGINES[about.engine].engine_class().load(state)
    except UnreadableFile:
        raise
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise UnreadableFile(f"It is damaged: its contents do not make a model of engine {about.engine}.") from error
    return Model(engine, about, model_sha256(data))


def tried_about(data: bytes) -> About:
    """As `read_about`, once the weights have loaded."""
    return load_model(data).about


def _bytes(arrays: Mapping[str, NDArray[Any]], whole: Mapping[str, Any]) -> bytes:
    arrays = {name: np.asarray(each, order="C") for name, each in arrays.items()}
    return safetensors.numpy.save(arrays, {METADATA_KEY: json.dumps(whole, sort_keys=True, allow_nan=False)})


def _arrays(data: bytes) -> dict[str, NDArray[Any]]:
    try:
        arrays = safetensors.numpy.load(data)
    except (SafetensorError, KeyError, ValueError) as error:
        raise UnreadableFile(NOT_A_MODEL) from error
    if not all(each.dtype.kind in "biuf" and np.isfinite(each).all() for each in arrays.values()):
        raise UnreadableFile("It is damaged: it holds numbers that are not finite.")
    return arrays


def _header(data: bytes) -> tuple[About, dict[str, Any]]:
    check_count(len(data), MAX_MODEL_BYTES, "bytes")
    # safetensors reads metadata only from a path. Its layout is fixed: the header's length, then the header.
    length = int.from_bytes(data[:8], "little")
    if length > min(MAX_HEADER_BYTES, len(data) - 8):
        raise UnreadableFile(NOT_A_MODEL)
    try:
        header = json.loads(data[8 : 8 + length])
        whole = read_json(header.pop("__metadata__")[METADATA_KEY])
        if _typed(whole["format"], int) > FORMAT_VERSION:
            raise UnreadableFile("It was written by a later FaceDB. Upgrade this one to use it.")
        if 8 + length + max((each["data_offsets"][1] for each in header.values()), default=0) != len(data):
            raise UnreadableFile("It is cut short or damaged.")
        _typed(whole["settings"], dict)
        return _about(whole["about"]), whole
    except UnreadableFile:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise UnreadableFile(NOT_A_MODEL) from error


def _about(given: dict[str, Any]) -> About:
    info = ENGINES.get(given["engine"])
    if not info or not info.learns:
        raise UnreadableFile(f"It needs the engine '{given['engine'][:50]}', which this FaceDB does not have.")
    protocol = RATING if info.rates else Protocol.from_dict(given["protocol"])
    if not info.rates:
        protocol.check()
    if given["scan_kind"] not in info.scan_kinds or given["scan_kind"] not in protocol.scan_kinds:
        raise ValueError("the scan kind does not suit")
    if max(len(given["ancestors"]), len(given["seen"]) // 2) > MAX_ANCESTORS:
        raise ValueError("a field does not suit")
    return About(
        info.name,
        given["scan_kind"],
        protocol,
        _typed(given["parameters"], dict),
        _count(given["seed"]),
        _count(given["n_subjects"]),
        _count(given["n_scans"]),
        _word(given["code_version"]),
        tuple(Ancestor(_word(each["engine"]), _word(each["sha256"])) for each in given["ancestors"]),
        tuple(
            Marks(_word(each["salt"]), frozenset(map(_word, each["marks"])), bool(each["trained"]))
            for each in given["seen"]
        ),
        _typed(given["notes"], dict),
    )


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"not a {kind.__name__}")
    return value


def _count(value: Any) -> int:
    if not 0 <= _typed(value, int) < 2**63:
        raise ValueError("out of range")
    return int(value)


def _word(value: Any) -> str:
    if len(_typed(value, str)) > 64:
        raise ValueError("too long")
    return str(value)


def _digest(*texts: str) -> str:
    return hashlib.sha256(" ".join(texts).encode()).hexdigest()

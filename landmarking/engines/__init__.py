"""Ways of finding landmarks, and the models that ship. Importing this loads no network."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, overload

from analytics.analysis import Parameter, checked
from landmarking.engines.base import Engine
from landmarking.mask import BUILTIN, MASK_FILE

if TYPE_CHECKING:
    from landmarking.engines.mesh3d.pipeline import MeshPipeline

# By the name of the model's file. Models that were tuned on the 3D one load only while its version stays.
BUILTIN_VERSIONS = {"mesh": "1", "frontal": "1", "profile": "1"}
IMAGE_KINDS = ("frontal_photo", "lateral_photo", "radiograph")
SCAN_KINDS = ("mesh", *IMAGE_KINDS)
MESH_FILES = ("calibration.json", "finder.safetensors", MASK_FILE, "refiner.safetensors")
# Each is a model file in `BUILTIN`, with its card beside it as Markdown.
BUILTIN_IMAGE_MODELS = {"frontal_photo": "frontal", "video": "frontal", "lateral_photo": "profile"}


@dataclass(frozen=True)
class EngineInfo:
    """What pages and commands know of an engine without loading it."""

    name: str
    label: str
    summary: str
    scan_kinds: tuple[str, ...]
    path: str  # of its class
    parameters: tuple[Parameter, ...] = ()
    learns: bool = True
    starts_from: tuple[str, ...] = ()  # the engines whose models it can fine-tune
    stacks: bool = False  # it takes `Training.members`
    least_subjects: int = 7  # in the training and validation splits together
    rates: bool = False  # it learns annotators' ratings, under the protocol `RATING`, and finds no landmark

    @property
    def learns_from(self) -> str:
        return "ratings" if self.rates else "landmarks"

    def engine_class(self) -> Any:
        """This may import torch."""
        return resolve_name(self.path)

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return every parameter's checked value. Raises BadParameter."""
        return checked(self.name, self.parameters, given)


_LIST = (
    EngineInfo(
        "mesh3d",
        "3D pipeline",
        "Learns where on the mask your annotators put each point, and fine-tunes the patch network. Helps from ten "
        "scans.",
        ("mesh",),
        "landmarking.engines.mesh3d.tuned:TunedPipeline",
        (
            Parameter(
                "epochs",
                "Passes over the scans",
                "The most that the patch network is fine-tuned for. With 0, only the places on the mask are learned.",
                20,
                bounds=(0, 1000),
            ),
        ),
        starts_from=("mesh3d",),
        least_subjects=5,
    ),
    EngineInfo(
        "twostage",
        "Two-stage network",
        "Heatmaps, then a network over all the points. The most accurate on images, given time or a model to start "
        "from.",
        IMAGE_KINDS,
        "landmarking.engines.twostage.engine:TwoStage",
        (
            Parameter(
                "epochs",
                "Passes over the images",
                "Training ends here or at the time budget, whichever comes first.",
                50,
                bounds=(1, 10_000),
            ),
            Parameter(
                "size",
                "Height in pixels",
                "Of what the network sees. Twice the height takes four times as long. With 0, it suits the images.",
                0,
                bounds=(0, 1024),
            ),
            Parameter(
                "looks",
                "Looks at each image",
                "The first centres the face, and the others are averaged. Each takes the same time.",
                5,
                bounds=(1, 9),
            ),
        ),
        starts_from=("twostage",),
        least_subjects=5,
    ),
    EngineInfo(
        "trees",
        "Cascade of regression trees",
        "The method of dlib and Emotrics, with its parameters chosen on the validation split. Trains in minutes.",
        IMAGE_KINDS,
        "landmarking.engines.classical.trees:TreeCascade",
        (
            Parameter(
                "candidates",
                "Settings to try",
                "How many settings of depth, leaf size, features and number of trees to compare, time allowing.",
                12,
                bounds=(1, 400),
            ),
        ),
    ),
    EngineInfo(
        "gabor",
        "Gabor bunch graph",
        "Matches the texture around each point. For very small samples; trains in seconds.",
        SCAN_KINDS,
        "landmarking.engines.classical.gabor:BunchGraph",
    ),
    EngineInfo(
        "asm",
        "Active shape model",
        "Follows edges within the shapes it has seen. For very small samples; trains in seconds.",
        SCAN_KINDS,
        "landmarking.engines.classical.asm:ActiveShape",
    ),
    EngineInfo(
        "ensemble",
        "Ensemble",
        "Weighs other models landmark by landmark. Given none, it trains the quick engines first.",
        SCAN_KINDS,
        "landmarking.engines.ensemble:Ensemble",
        stacks=True,
    ),
    EngineInfo(
        "symmetry",
        "Learned symmetry score",
        "Gives a scan the symmetry rating that your annotators would. It learns from their ratings, and finds no "
        "landmarks.",
        ("mesh",),
        "landmarking.engines.symmetry:SymmetryScorer",
        (
            Parameter(
                "rounds",
                "Rounds of 100 steps",
                "The most that it trains for. It stops once three in a row bring no gain.",
                20,
                bounds=(1, 999),
            ),
        ),
        starts_from=("symmetry",),
        rates=True,
        least_subjects=20,
    ),
    EngineInfo(
        "face_landmarker",
        "Face Landmarker v2",
        "Google's general model, from a file that you supply. It does not learn.",
        ("frontal_photo", "video"),
        "landmarking.engines.face_landmarker:FaceLandmarker",
        learns=False,
    ),
)
ENGINES = {info.name: info for info in _LIST}
SCORERS = [info.name for info in _LIST if info.rates]


def learners(scan_kind: str) -> list[EngineInfo]:
    """The engines that can be trained on a kind of scan, the best first."""
    return [info for info in ENGINES.values() if info.learns and scan_kind in info.scan_kinds]


def builtin_file(kind: str) -> Path | None:
    """The model file that ships for a kind of image, if one does."""
    path = BUILTIN / f"{BUILTIN_IMAGE_MODELS.get(kind)}.safetensors"
    return path if path.exists() else None


def builtin_kinds() -> list[str]:
    return ["mesh", *filter(builtin_file, BUILTIN_IMAGE_MODELS)]


@overload
def builtin_engine(kind: Literal["mesh"] = "mesh") -> "MeshPipeline": ...
@overload
def builtin_engine(kind: str) -> Engine: ...
def builtin_engine(kind: str = "mesh") -> Engine:
    """Load the model that ships for a kind of scan, once. This imports torch, so call it after any fork."""
    return _engine(_source(kind))


def builtin_identity(kind: str = "mesh") -> dict[str, str]:
    """Say which model `builtin_engine` loads: its engine, version, checksum, card and, for images, protocol."""
    return _identity(_source(kind))


def _source(kind: str) -> Path:
    if source := BUILTIN if kind == "mesh" else builtin_file(kind):
        return source
    raise ValueError(f"There is no built-in model for a {kind.replace('_', ' ')}. Train one on annotated scans.")


@cache
def _engine(source: Path) -> Engine:
    if source == BUILTIN:
        from landmarking.engines.mesh3d.pipeline import MeshPipeline

        return MeshPipeline(BUILTIN)
    from landmarking.engines.model_file import load_model

    return load_model(source.read_bytes()).engine


@cache
def _identity(source: Path) -> dict[str, str]:
    from landmarking.engines.model_file import model_sha256, read_about

    if source == BUILTIN:
        digest = hashlib.sha256(b"".join((BUILTIN / name).read_bytes() for name in MESH_FILES)).hexdigest()
        engine, protocol, card = "mesh3d", "", "README.md"
    else:
        about, digest = read_about(source.read_bytes()), model_sha256(source.read_bytes())
        engine, protocol, card = about.engine, about.protocol.name, f"{source.stem}.md"
    return {
        "engine": engine,
        "version": BUILTIN_VERSIONS["mesh" if source == BUILTIN else source.stem],
        "sha256": digest,
        "protocol": protocol,
        "card": (BUILTIN / card).read_text(encoding="utf-8"),
    }

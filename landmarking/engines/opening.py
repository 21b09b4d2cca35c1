"""Models on disk, by the paths that users give: a trained model's file, or Google's Face Landmarker."""

from collections.abc import Callable
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TypeVar

from landmarking.engines.base import Engine
from landmarking.engines.model_file import MAX_MODEL_BYTES, Model, load_model, read_about
from landmarking.errors import UnreadableFile
from landmarking.formats.polygons import check_count
from landmarking.protocols import Protocol, load_protocol

T = TypeVar("T")
LANDMARKER_SUFFIX = ".task"


def open_model(path: str | PathLike[str]) -> Model:
    """Read the file of a trained model. Raises `UnreadableFile` with the cause."""
    return _read(Path(path), load_model)


@cache
def open_engine(path: Path) -> tuple[Engine, str]:
    """The engine, and what a table calls it."""
    if path.suffix.lower() == LANDMARKER_SUFFIX:
        from landmarking.engines.face_landmarker import FaceLandmarker

        engine = FaceLandmarker(path)
        return engine, f"{engine.name} {engine.sha256[:7]}"
    model = open_model(path)
    return model.engine, f"{model.about.engine} {model.sha256[:7]}"


def learned_by(path: Path) -> tuple[str, Protocol]:
    """A model's kind of scan, and its protocol."""
    if path.suffix.lower() == LANDMARKER_SUFFIX:
        open_engine(path)
        return "frontal_photo", load_protocol("multipie68")
    about = _read(path, read_about)
    return about.scan_kind, about.protocol


def _read(path: Path, parse: Callable[[bytes], T]) -> T:
    try:
        check_count(path.stat().st_size, MAX_MODEL_BYTES, "bytes")
        return parse(path.read_bytes())
    except ValueError as error:
        raise UnreadableFile(f"{path}: {error}") from error

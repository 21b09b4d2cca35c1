"""Load model versions and run them on scans. Loading imports torch, so this is for workers alone."""

import logging
from functools import lru_cache

from facedb import outages
from facedb.actions.predictions import Failure
from facedb.errors import Refused
from facedb.models import ModelVersion, Scan
from facedb.queries.model_versions import findable, is_installed
from facedb.queries.scans import stored_scan
from facedb.store import files
from landmarking import engines
from landmarking.engines.base import Engine, Prediction
from landmarking.engines.learning import builtin_model
from landmarking.engines.model_file import Model, load_model
from landmarking.errors import NoFace, UnreadableFile
from landmarking.protocols import Protocol

log = logging.getLogger(__name__)


def model_of(version: ModelVersion) -> Model:
    """Load it afresh, with what its file says of it."""
    if not is_installed(version):
        raise Refused(f"{version} came with an earlier release, and is no longer installed.")
    if version.study_id is None:
        return builtin_model(version.scan_kind)
    try:
        return load_model(files.read(version.weights_sha256))
    except UnreadableFile as error:
        raise Refused(f"{version} cannot be loaded. {error}") from error


def engine_of(version: ModelVersion) -> Engine:
    if version.study_id is None and is_installed(version):
        return engines.builtin_engine(version.scan_kind)
    return _loaded(version)


@lru_cache(maxsize=4)
def _loaded(version: ModelVersion) -> Engine:
    return model_of(version).engine


def find(version: ModelVersion, scan: Scan, protocol: Protocol, *, is_safe: bool = True) -> Prediction | Failure:
    """is_safe: False for a scan on which two workers died."""
    if not is_safe:
        return Failure("Landmarking it stopped the worker twice. It may be too large for this machine.", is_final=False)
    engine = engine_of(version)
    try:
        return engine.predict(stored_scan(scan), findable(version, protocol))
    except (NoFace, UnreadableFile) as error:
        return Failure(str(error))
    except Exception as error:
        if outages.explain(error):
            raise  # the machine's fault must not count against the model
        log.exception("The model failed on scan %s.", scan.pk)
        if isinstance(error, OSError):
            return Failure("Its stored file cannot be read. `facedb verify` says why.", is_final=False, counts=False)
        return Failure(f"The model failed unexpectedly ({type(error).__name__}).", is_final=False)

"""Ways of finding landmarks. Importing this loads no network."""

import hashlib
from functools import cache

from landmarking.engines.base import Engine
from landmarking.mask import BUILTIN

BUILTIN_VERSION = "1"


@cache
def builtin_engine() -> Engine:
    """Load the 3D pipeline that ships in the package. This imports torch, so call it after any fork."""
    from landmarking.engines.mesh3d.pipeline import MeshPipeline

    return MeshPipeline(BUILTIN)


@cache
def builtin_identity() -> dict[str, str]:
    """Say which model `builtin_engine` loads: its engine, version, the checksum of its files, and its card."""
    digest = hashlib.sha256()
    for path in sorted([*BUILTIN.glob("*.safetensors"), *BUILTIN.glob("*.json")]):
        digest.update(path.read_bytes())
    card = (BUILTIN / "README.md").read_text(encoding="utf-8")
    return {"engine": "mesh3d", "version": BUILTIN_VERSION, "sha256": digest.hexdigest(), "card": card}

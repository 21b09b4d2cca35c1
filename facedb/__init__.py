"""The Django project and its only app, and the library's entry points, which need no database."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from landmarking import landmark
    from landmarking.analysing import analyse
    from landmarking.asymmetry.report import asymmetry
    from landmarking.cephalometry.tables import cephalometry
    from landmarking.palsy.photographs import palsy

__version__ = "0.1.0"
__all__ = ["analyse", "asymmetry", "cephalometry", "landmark", "palsy"]

_HOMES = {
    "analyse": "landmarking.analysing",
    "asymmetry": "landmarking.asymmetry.report",
    "cephalometry": "landmarking.cephalometry.tables",
    "landmark": "landmarking",
    "palsy": "landmarking.palsy.photographs",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Each is imported on first use, since every command imports this package."""
        if name not in _HOMES:
            raise AttributeError(f"module 'facedb' has no attribute '{name}'")
        return getattr(import_module(_HOMES[name]), name)

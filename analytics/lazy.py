"""Libraries that are slow to import, loaded when first used.

Every command and every server start loads all the analyses' declarations, and then runs few of them or none. A module
that names one of these in an annotation needs `from __future__ import annotations`.
"""

from importlib import import_module
from threading import RLock
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = [
    "Image", "ImageDraw", "av", "dammit", "igl", "interpolate", "ndimage", "optimize", "pd", "signal", "sparse",
    "spatial", "special", "stats", "xlsxwriter",
]  # fmt: skip

# Two requests that import overlapping packages at once can each get the other's half-made module.
_IMPORTING = RLock()


class _OnFirstUse(ModuleType):
    def __getattr__(self, name: str) -> Any:
        with _IMPORTING:
            return vars(self).setdefault(name, getattr(import_module(self.__name__), name))


if TYPE_CHECKING:
    import av
    import igl
    import pandas as pd
    import xlsxwriter
    from bs4 import dammit
    from PIL import Image, ImageDraw
    from scipy import interpolate, ndimage, optimize, signal, sparse, spatial, special, stats
else:
    av, dammit, igl, pd, xlsxwriter = map(_OnFirstUse, ("av", "bs4.dammit", "igl", "pandas", "xlsxwriter"))
    Image, ImageDraw = map(_OnFirstUse, ("PIL.Image", "PIL.ImageDraw"))
    interpolate, ndimage, optimize, signal, sparse, spatial, special, stats = (
        _OnFirstUse(f"scipy.{name}")
        for name in ("interpolate", "ndimage", "optimize", "signal", "sparse", "spatial", "special", "stats")
    )

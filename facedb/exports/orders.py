"""What can be asked for. Pages, API and command all build an `Order`, and an export stores it."""

import re
import unicodedata
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from typing import Any

from facedb.errors import Refused
from facedb.models import Dataset, ScanKind


@dataclass(frozen=True)
class Format:
    """tables: those that it can hold, the usual one first. needs: a module of the `formats` extra."""

    title: str
    suffix: str
    tables: tuple[str, ...] = ()
    needs: str = ""


TABLES = {
    "long": "Coordinates, a row for each landmark",
    "wide": "Coordinates, a row for each placement",
    "measurements": "Measurements",
    "asymmetry": "Asymmetry scores",
}
FRAMES = {"raw": "Each scan's own", "head": "Head frame, as on the dashboards", "procrustes": "Procrustes"}
WIDE_FIRST = ("wide", "long", "measurements", "asymmetry")
FORMATS = {
    "archive": Format("Archive for R and Python, with a dictionary", ".zip"),
    "csv": Format("CSV", ".csv", tuple(TABLES)),
    "xlsx": Format("Excel", ".xlsx", WIDE_FIRST),
    "parquet": Format("Parquet", ".parquet", tuple(TABLES), "pyarrow"),
    "spss": Format("SPSS", ".sav", WIDE_FIRST, "pyreadstat"),
    "stata": Format("Stata", ".dta", WIDE_FIRST),
    "tps": Format("TPS (geomorph, MorphoJ)", ".tps"),
    "nts": Format("NTS (geomorph, MorphoJ)", ".nts"),
    "morphologika": Format("Morphologika (geomorph, MorphoJ)", ".txt"),
    "slicer": Format("3D Slicer", ".slicer.zip"),
    "plink": Format("PLINK phenotypes and covariates", ".plink.zip", ("measurements", "asymmetry", "wide")),
}


@dataclass(frozen=True)
class Order:
    """An empty table or frame is the format's usual one.

    with_doubted: also the placements that a model doubted or failed at, which its accuracy must count.
    with_scans, with_fits: an archive also holds the images or meshes, and the dense fits.
    """

    format: str = "archive"
    table: str = ""
    frame: str = ""
    with_doubted: bool = False
    with_scans: bool = False
    with_fits: bool = False

    def checked(self, dataset: Dataset) -> "Order":
        """Return the one form of all orders for the same file. Raises `Refused`."""
        if not (kind := FORMATS.get(self.format)):
            raise Refused(f"The format must be one of {', '.join(FORMATS)}.")
        if kind.needs and not find_spec(kind.needs):
            raise Refused(f"{kind.title} needs the extra named formats: pip install 'facedb[formats]'.")
        if self.table and self.table not in kind.tables:
            offered = f"holds one of the tables {', '.join(kind.tables)}" if kind.tables else "has no choice of table"
            raise Refused(f"The format {self.format} {offered}.")
        table = self.table or next(iter(kind.tables), "")
        has_frame = self.format != "archive" and table in ("", "long", "wide")
        if self.frame and (self.frame not in FRAMES or not has_frame):
            raise Refused(f"Only a file of coordinates has a frame, which is one of {', '.join(FRAMES)}.")
        frame = (self.frame or ("procrustes" if self.format == "plink" else "raw")) * has_frame
        if self.format == "plink" and (frame == "raw" or self.with_doubted):
            raise Refused("Phenotypes cannot be in each scan's own frame, or rest on points that the model doubts.")
        if (self.with_scans or self.with_fits) and self.format != "archive":
            raise Refused("Images, meshes and dense fits come only in an archive.")
        if dataset.scan_kind != ScanKind.MESH and (self.format == "slicer" or self.with_fits):
            raise Refused("Slicer files and dense fits are of 3D scans, and this dataset is of images.")
        if table == "asymmetry" and not dataset.protocol_version.protocol.pairs:
            raise Refused("Asymmetry needs left and right landmarks, and this dataset's protocol has no pairs.")
        if table == "measurements" and not dataset.protocol_version.protocol.measurements_in_use:
            raise Refused("This dataset's protocol defines no measurements. Choose a table of coordinates.")
        return replace(self, table=table, frame=frame)

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "format"}

    def file_name(self, dataset: Dataset) -> str:
        flags = ("simulated" * dataset.study.is_simulated, "faces" * (self.with_scans or self.with_fits))
        words = (flags[0], slug(dataset.name) or "dataset", self.table, self.frame, flags[1], "all" * self.with_doubted)
        return "-".join(filter(None, words)) + FORMATS[self.format].suffix

    def __str__(self) -> str:
        extras = {"doubted points": self.with_doubted, "scans": self.with_scans, "dense fits": self.with_fits}
        words = [FORMATS[self.format].title, self.table, self.frame and f"{self.frame} frame"]
        return ", ".join(filter(None, [*words, *(f"with {name}" for name, is_on in extras.items() if is_on)]))


def slug(text: str, joint: str = "-") -> str:
    """Return the text's letters and digits in ASCII, which every program takes in a name."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return joint.join(re.findall("[A-Za-z0-9]+", plain))[:60]

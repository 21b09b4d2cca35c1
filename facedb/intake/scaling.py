"""The scales that a landmark import gives its scans."""

import math
from functools import cached_property

import numpy as np

from facedb.intake.geometry import Geometry, batches
from facedb.intake.roster import ScanRow
from facedb.intake.units import unit_by_size
from facedb.models.scans import UNITS


class Scaling:
    """scans: each with the placement that speaks for it. chosen_unit, replace: as the importer chose them."""

    def __init__(self, geometry: Geometry, scans: dict[ScanRow, int], chosen_unit: str, *, replace: bool) -> None:
        self.geometry, self.scans, self.chosen_unit, self.replace = geometry, scans, chosen_unit, replace
        self.found, self.table, self.n_dimensions = geometry.found, geometry.found.table, geometry.face.shape[1]

    def _takes_unit(self, scan: ScanRow) -> bool:
        """Scans of coordinates only do, and images that TPS measured."""
        is_measured = self.found.scales is not None and self.n_dimensions == 2
        return is_measured or not (scan.file_name or self.table.unit == "px")

    @cached_property
    def unscaled(self) -> dict[ScanRow, int]:
        """The scans that take their first scale from the files."""
        return {scan: i for scan, i in self.scans.items() if not scan.mm_per_unit and self._takes_unit(scan)}

    @cached_property
    def _measured_again(self) -> dict[ScanRow, int]:
        """The scans that have a scale, and for which TPS gives one."""
        scans = {} if self.found.scales is None else self.scans
        return {scan: index for scan, index in scans.items() if scan.mm_per_unit and self._takes_unit(scan)}

    def other_scales(self, tolerance: float = 1e-6) -> dict[ScanRow, int]:
        """Those of them whose scales differ by more than this share. Without a unit, any unit may reconcile them."""
        if (scales := self.found.scales) is None:
            return {}
        units = [UNITS[self.unit]] if self.unit else UNITS.values()
        return {
            scan: index
            for scan, index in self._measured_again.items()
            if not any(math.isclose(scales[index] * mm, scan.mm_per_unit or 0, rel_tol=tolerance) for mm in units)
        }

    @cached_property
    def rescaled(self) -> dict[ScanRow, int]:
        return self.other_scales() if self.replace else {}

    @property
    def asks_unit(self) -> bool:
        is_length = self.n_dimensions == 3 or self.found.scales is not None
        return is_length and not self.table.unit and any(map(self._takes_unit, self.scans))

    @property
    def stated_unit(self) -> str:
        return self.table.unit if self.table.unit in UNITS else self.chosen_unit

    @property
    def unit(self) -> str:
        return self.stated_unit or self.inferred_unit

    @cached_property
    def inferred_unit(self) -> str:
        """Points in 2D could be pixels of any size, unless they come with a scale."""
        scales, units = self.found.scales, set()
        if scales is None and self.n_dimensions == 2:
            return ""
        for batch in batches(np.array(sorted([*self.unscaled.values(), *self._measured_again.values()]), dtype=int)):
            points = self.geometry.points(batch, fixed=False) * (1 if scales is None else scales[batch, None, None])
            units.add(unit_by_size(points, self.geometry.names, self.geometry.face))
        return units.pop() if len(units) == 1 else ""

"""A measured value beside its norm."""

from dataclasses import dataclass

from analytics.lazy import special
from analytics.measurements import Measurement
from analytics.measurements.norms import UNUSUAL_Z


@dataclass(frozen=True)
class Reading:
    """One measurement of one scan. `note` says why the value or the z-score is missing.

    is_estimate: it uses a skeletal point that was placed on a photograph.
    """

    measurement: Measurement
    value: float | None
    mean: float | None
    sd: float | None
    z: float | None
    note: str
    is_estimate: bool = False

    @property
    def unit(self) -> str:
        return self.measurement.unit("mm")

    @property
    def centile(self) -> float | None:
        return None if self.z is None else 100 * float(special.ndtr(self.z))

    @property
    def is_unusual(self) -> bool:
        return self.z is not None and abs(self.z) > UNUSUAL_Z

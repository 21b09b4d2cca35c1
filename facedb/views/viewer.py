"""What `annotate/viewer.html` takes: a scan, and sets of points to draw on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from django.urls import reverse

from analytics.arrays import FloatArray
from facedb.models import Scan
from facedb.queries.scans import head_frame


def point_set(label: str, names: Sequence[str], points: FloatArray) -> dict[str, Any]:
    places = [point.tolist() if np.isfinite(point).all() else None for point in points]
    return {"label": label, "names": names, "points": places}


def viewer_of(scan: Scan, sets: list[dict[str, Any]]) -> dict[str, Any]:
    """For coordinators: it names the scan, and holds the model's exact pose."""
    frame = head_frame(scan)
    return {
        "kind": scan.kind,
        "url": reverse("scan-preview", args=[scan.pk]),
        "frame": frame and {"rotation": frame["axes"]},
        "mm_per_unit": scan.scale and scan.scale.mm_per_unit,
        "sets": sets,
    }

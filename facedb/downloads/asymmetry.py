"""The numbers of a scan's asymmetry or change as files."""

import numpy as np
from django.http import Http404, HttpResponse

from analytics.results import Table, count, number, table, text
from facedb import audit
from facedb.downloads.responses import CSV, XLSX, file_response
from facedb.exports.results import table_csv, workbook
from facedb.models import User
from facedb.queries.asymmetry import Measured
from landmarking.asymmetry.maps import FaceMap
from landmarking.asymmetry.report import LONG_HEADER, long_rows
from landmarking.mask import REGIONS, load_mask


def asymmetry_file(measured: Measured, name: str, *, by: User) -> HttpResponse:
    """name: tables.xlsx, numbers.csv, map.csv, or a table's key and .csv."""
    result = measured.result
    if name == "tables.xlsx":
        content, kind = workbook(result), XLSX
    else:
        content = table_csv(_table(measured, name), is_simulated=result.is_simulated)
        kind = CSV
    audit.record_many(f"download.{result.analysis}", measured.scans, by=by, reason=name)
    file_name = f"{result.analysis}-{measured.scans[-1].pk}-{name}"
    return file_response(file_name, content, kind, is_simulated=result.is_simulated)


def _table(measured: Measured, name: str) -> Table:
    if name == "numbers.csv":
        columns = zip(LONG_HEADER, zip(*long_rows(measured.result), strict=True), strict=True)
        return table("numbers", "", *(text(key, "", values) for key, values in columns))
    if name == "map.csv" and measured.map:
        return _map_table(measured.map)
    if name.endswith(".csv") and (found := measured.result.tables.get(name.removesuffix(".csv"))):
        return found
    raise Http404


def _map_table(face_map: FaceMap) -> Table:
    """A row for each vertex of the mask, in the order of the dense fit's download."""
    regions, withheld = load_mask().region, 1 if face_map.has_scale else np.nan
    layers = sorted(face_map.layers, key=lambda layer: layer.key)
    return table(
        "map",
        "",
        count("vertex", "", range(len(regions))),
        text("region", "", [REGIONS[index] for index in regions]),
        *(number(f"{layer.key}_mm", "", (layer.values * withheld).round(4)) for layer in layers),
    )

"""A dataset's files. Each checks access."""

from django.http import FileResponse, Http404, HttpResponse

from facedb import audit
from facedb.access.datasets import withheld_names
from facedb.actions.exports import open_export
from facedb.downloads.responses import BYTES, CSV, file_response
from facedb.exports.changes import Change, compare
from facedb.exports.contents import Contents
from facedb.exports.flow_diagram import flow_svg, steps_of
from facedb.exports.orders import slug
from facedb.models import Dataset, Export, User
from facedb.queries.cohort_summary import characteristics, missingness
from facedb.queries.datasets import open_records
from landmarking.formats.csv_writing import csv_bytes

BLOCK_BYTES = 2**20


def export_file(export: Export, *, by: User) -> FileResponse:
    kind = CSV if export.format == "csv" else BYTES
    response = FileResponse(
        open_export(export, by=by), as_attachment=True, filename=export.file_name, content_type=kind
    )
    response.block_size = BLOCK_BYTES
    response["ETag"] = f'"{export.sha256}"'
    return response


def summary_file(dataset: Dataset, name: str, *, by: User) -> HttpResponse:
    """name: flow.svg, characteristics.csv or missingness.csv."""
    summaries = {"characteristics.csv": characteristics, "missingness.csv": missingness}
    if name == "flow.svg":
        content, kind = flow_svg(steps_of(dataset), is_simulated=dataset.study.is_simulated).encode(), "image/svg+xml"
    elif name in summaries:
        records = open_records(by, dataset, ("statuses",))
        released = set(records.covariates.columns) - withheld_names(dataset.study)
        summary = summaries[name](Contents(dataset, records, released).records)
        content, kind = csv_bytes(summary.header, summary.rows), CSV
    else:
        raise Http404
    return _attachment(dataset, name, content, kind, by)


def changes_file(earlier: Dataset, later: Dataset, *, by: User) -> HttpResponse:
    found = compare(by, earlier, later)
    rows = [*(Change("note", what=note) for note in found.notes), *found.changes]
    return _attachment(later, f"changes-since-{slug(earlier.name)}.csv", csv_bytes(Change._fields, rows), CSV, by)


def _attachment(dataset: Dataset, name: str, content: bytes, kind: str, by: User) -> HttpResponse:
    audit.record("download.dataset", dataset, by=by, reason=name)
    name = f"{slug(dataset.name) or 'dataset'}-{name}"
    return file_response(name, content, kind, is_simulated=dataset.study.is_simulated)

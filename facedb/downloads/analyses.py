"""A run's report and tables. Each checks access."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone

from analytics.cohort import in_words
from analytics.reports.html import EXPLORER
from facedb import audit
from facedb.access.analyses import face_file_obstacle, may_see_faces, visible_runs
from facedb.downloads.responses import BYTES, CSV, XLSX, file_response
from facedb.exports.results import attachment_file, report_html, table_csv, workbook
from facedb.models import User
from facedb.models.analyses import AnalysisRun


def run_file(run_id: Any, name: str, *, by: User) -> HttpResponse:
    """name: report.html, tables.xlsx, a table's key and .csv, or an attachment's name."""
    run: AnalysisRun = get_object_or_404(visible_runs(by), pk=run_id)
    if (result := run.result) is None:
        raise Http404
    if name == "report.html":
        centres = in_words([centre.name for centre in run.centres.all()], most=30)
        centres += f"; dataset {run.dataset}, SHA-256 {run.dataset.sha256}" if run.dataset else ""
        made_at = timezone.localtime(run.finished_at)
        content = report_html(result, subject=f"{run.study.name} ({centres})", made_at=made_at)
        kind = "text/html; charset=utf-8"
    elif name == "tables.xlsx":
        content, kind = workbook(result), XLSX
    elif name.endswith(".csv") and (table := result.tables.get(name.removesuffix(".csv"))):
        content, kind = table_csv(table, **result.marks), CSV
    elif attachment := result.attachment(name, with_faces=name != EXPLORER or may_see_faces(by, run)):
        if attachment.shows_faces and name != EXPLORER and (reason := face_file_obstacle(by, run)):
            raise PermissionDenied(reason)
        content = attachment_file(attachment, **result.marks)
        kind = "application/json" if name.endswith(".json") else BYTES
    else:
        raise Http404
    audit.record("download.analysis", run, by=by, reason=name)
    return file_response(f"{run.analysis}-{name}", content, kind, is_simulated=result.is_simulated)

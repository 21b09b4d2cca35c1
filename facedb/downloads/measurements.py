"""Measurements and norms as CSV."""

from collections.abc import Sequence
from uuid import UUID

from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404

from facedb import access, audit
from facedb.access.norms import usable_norms
from facedb.downloads.responses import csv_response
from facedb.models import Centre, Study, User
from facedb.queries.measurements import measure_scans, measurements_csv
from facedb.queries.norms import chosen_norms, in_force, measurements_of
from landmarking.formats.norms_table import norms_csv


def measurements_file(
    study: Study,
    centres: Sequence[Centre] = (),
    *,
    subject: UUID | None = None,
    source: UUID | None = None,
    norms: UUID | None = None,
    by: User,
) -> HttpResponseBase:
    """Of the 3D scans that the user may analyse. No centres means all of theirs."""
    norm_set = chosen_norms(by, study, norms)
    centres = centres or list(access.data_centres(by).filter(study=study))
    subjects = None if subject is None else [subject]
    measured = measure_scans(by, study, centres, subjects=subjects, source=source, norms=in_force(norm_set))
    audit.record("download.measurements", study, by=by)
    return csv_response("measurements", measurements_csv(measured, str(norm_set or "")), study.is_simulated)


def norms_file(norms_id: UUID | str, *, by: User) -> HttpResponseBase:
    """Under the protocol's names, as a table that another study can load."""
    norm_set = get_object_or_404(usable_norms(by), pk=norms_id)
    curves = [
        (each.name, "deg" if each.rule.is_angle else each.unit("mm").replace("²", "2") or "ratio", curve)
        for each in measurements_of(norm_set.protocol_version)
        if each.name in norm_set.mapping
        for curve in norm_set.by_measure[norm_set.mapping[each.name]].values()
    ]
    audit.record("download.norms", norm_set, by=by)
    is_simulated = bool(norm_set.n_controls) and norm_set.study.is_simulated
    return csv_response("norms", [norms_csv(curves, norm_set.citation)], is_simulated)

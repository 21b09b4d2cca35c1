"""Load, derive and retire a study's norms."""

from collections.abc import Mapping, Sequence

import numpy as np
from django.core.files import File
from django.db import transaction
from django.utils import timezone

from analytics.errors import NotEstimable
from analytics.measurements import Measurement
from analytics.measurements.controls import derive_curves
from analytics.measurements.norms import Curve
from facedb import access, audit
from facedb.access.norms import norm_keeping_studies
from facedb.actions.validation import save_valid
from facedb.errors import Refused
from facedb.models import Centre, ProtocolVersion, Study, User
from facedb.models.norms import NormSet
from facedb.queries.measurements import measure_scans
from facedb.queries.norms import EVERYONE, control_groups, measurements_of, typical_value
from facedb.queries.protocols import current_protocol
from landmarking.errors import UnreadableFile
from landmarking.formats import norms_table
from landmarking.formats.tables import BadRows
from landmarking.isolation import isolated

MAX_PROBLEMS = 200
# A newborn's lengths are about half an adult's. Centimetres taken for millimetres are a tenth.
MAX_LENGTH_RATIO = 4


def _protocol(study: Study) -> ProtocolVersion:
    if (version := current_protocol(study)) is None or not measurements_of(version):
        raise Refused("The study's protocol for 3D scans defines no measurements.")
    return version


def read_table(file: File) -> norms_table.NormsTable:
    try:
        return isolated(norms_table.read_norms, file.name or "The table", file.read(norms_table.MAX_BYTES + 1))
    except BadRows as error:
        listed = "\n".join(map(str, error.problems[:MAX_PROBLEMS]))
        raise Refused(f"{file.name} cannot be used as it is ({len(error.problems)} to mend):\n{listed}") from error
    except UnreadableFile as error:
        raise Refused(str(error)) from error


@transaction.atomic
def load_table(study: Study, file: File, name: str = "", *, by: User) -> NormSet:
    """Keep a table's norms as a draft, which gives no z-scores until it is confirmed."""
    access.require(norm_keeping_studies(by), study)
    table = read_table(file)
    draft = save_valid(
        NormSet(study=study, protocol_version=_protocol(study), created_by=by),
        name=name or (table.citation or file.name or "")[:100],
        citation=table.citation,
        curves=[vars(curve) for curve in table.curves],
    )
    audit.record("norms.loaded", draft, by=by)
    return draft


@transaction.atomic
def confirm(draft: NormSet, mapping: Mapping[str, str], *, by: User) -> NormSet:
    """mapping: from the name of a measurement of the protocol in force to the table's name for it."""
    access.require(norm_keeping_studies(by), draft.study)
    draft = NormSet.objects.select_for_update().get(pk=draft.pk)
    if draft.confirmed_at or draft.retired_at:
        raise Refused("These norms are settled. To match them differently, load the table again.")
    if not mapping:
        raise Refused("Match at least one of the table's measures to a measurement.")
    version = _protocol(draft.study)
    measurements = {each.name: each for each in measurements_of(version)}
    for name, measure in mapping.items():
        if name not in measurements:
            raise Refused(f"{version} has no measurement '{name[:100]}'.")
        if measure not in draft.by_measure:
            raise Refused(f"The table has no measure '{measure[:100]}'.")
        for curve in draft.by_measure[measure].values():
            _check_size(curve, measurements[name], version)
    draft.mapping, draft.protocol_version, draft.confirmed_at = dict(mapping), version, timezone.now()
    draft.save(update_fields=["mapping", "protocol_version", "confirmed_at"])
    audit.record("norms.confirmed", draft, by=by)
    return draft


def _check_size(curve: Curve, measurement: Measurement, version: ProtocolVersion) -> None:
    typical = typical_value(measurement, version)
    limit = MAX_LENGTH_RATIO ** max(1, measurement.rule.power)
    if not measurement.rule.is_signed and typical > 0 and not 1 / limit < curve.means[-1] / typical < limit:
        raise Refused(
            f"'{curve.measure}' has a mean of {curve.means[-1]:.4g}, but a typical adult's '{measurement.name}' is "
            f"{typical:.4g}{measurement.unit(' mm')}. If it is the same measurement in another unit, give the table "
            "a column 'unit' (cm, cm2 or %) and load it again."
        )


def derive(
    study: Study, name: str, controls: Sequence[str], centres: Sequence[Centre] = (), *, by_sex: bool = True, by: User
) -> NormSet:
    """Derive norms from each control's first scan at rest.

    controls: such as "diagnosis=none", or "all". A control has one of the values given for each factor.
    """
    access.require(norm_keeping_studies(by), study)
    version, offered = _protocol(study), dict(control_groups(by, study))
    if not controls or set(controls) - set(offered):
        raise Refused(f"Say who the controls are. Choose from: {', '.join(offered)}.")
    if EVERYONE in controls and len(set(controls)) > 1:
        raise Refused("Choose either every subject or some groups.")
    if any(centre.study_id != study.pk for centre in centres):
        raise Refused("A centre belongs to another study.")
    centres = list(centres or study.centres.all())
    measured = measure_scans(by, study, centres)
    rows = measured.first_at_rest
    wanted = [group.partition("=") for group in controls if group != EVERYONE]
    for factor in {factor for factor, _, _ in wanted}:
        rows = rows[np.isin(measured.factor(factor)[rows], [level for each, _, level in wanted if each == factor])]
    sexes, ages = measured.factor("sex")[rows], measured.number("age")[rows]
    try:
        curves = derive_curves(measured.names, measured.values[rows], sexes, ages, by_sex=by_sex)
    except NotEstimable as error:
        raise Refused(str(error)) from error
    rows = rows[np.isfinite(ages) & (np.isin(sexes, [curve.sex for curve in curves]) | (not by_sex))]
    who = f"{'; '.join(offered[group] for group in controls)}, at {', '.join(centre.name for centre in centres)}"
    with transaction.atomic():
        norm_set = save_valid(
            NormSet(study=study, protocol_version=version, n_controls=len(rows), created_by=by),
            name=name,
            citation=f"{len(rows):,} {'simulated ' * study.is_simulated}controls of this study. {who}"[:500],
            curves=[vars(curve) for curve in curves],
            mapping={curve.measure: curve.measure for curve in curves},
            confirmed_at=timezone.now(),
        )
        norm_set.centres.set(centres)
        link = NormSet.controls.through
        link.objects.bulk_create(link(normset=norm_set, scan_id=measured.scan_ids[row]) for row in rows.tolist())
        audit.record("norms.derived", norm_set, by=by)
    return norm_set


@transaction.atomic
def retire(norm_set: NormSet, *, by: User) -> None:
    """Take norms out of use. Their row stays, since printed reports and downloads name them."""
    access.require(norm_keeping_studies(by), norm_set.study)
    if NormSet.objects.filter(pk=norm_set.pk, retired_at=None).update(retired_at=timezone.now()):
        audit.record("norms.retired", norm_set, by=by)

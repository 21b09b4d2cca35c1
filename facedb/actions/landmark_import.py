"""Import landmarks as annotations: all of them, or none."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction

from analytics.arrays import FloatArray
from analytics.cohort import plural
from analytics.geometry.anatomy import pairs_by_suffix
from facedb import access
from facedb.actions import uploads
from facedb.actions.protocols import adopt_protocol
from facedb.actions.scans import scale_by_hand_placed_points
from facedb.actions.staging import OVERTAKEN, Staging, fresh_ids, staging
from facedb.errors import Refused
from facedb.intake.geometry import batches
from facedb.intake.landmark_files import Found, read_files
from facedb.intake.landmark_names import standard_landmarks
from facedb.intake.landmark_plan import CHANGED, SAME, Choices, Plan
from facedb.models import Annotation, Centre, Job, PointStatus, Scale, ScaleBasis, Scan, Source, Upload, User
from facedb.models.annotations import pack
from facedb.models.scans import UNITS
from facedb.models.uploads import Contents
from facedb.queries.annotate_drafts import Placement
from facedb.queries.protocols import current_protocol
from facedb.queries.subjects import consents_in_force
from landmarking.protocols import Landmark, Protocol

Sent = File | Sequence[File] | Found  # any number of tables, landmark files and zips, or those already read


def _found(centre: Centre, sent: Sent, choices: Choices, by: User) -> Found:
    access.require(access.managed_centres(by), centre)
    if isinstance(sent, Found):
        return sent
    return read_files([sent] if isinstance(sent, File) else sent, choices.pattern, choices.rater)


def plan_file(centre: Centre, sent: Sent, choices: Choices, *, by: User) -> Plan:
    return Plan(_found(centre, sent, choices, by), centre, choices, by)


def stage_table(centre: Centre, sent: Sent, choices: Choices, *, by: User) -> Upload:
    with tempfile.TemporaryFile() as file:
        _found(centre, sent, choices, by).save(file)
        return uploads.open_import(centre, Contents.LANDMARKS, asdict(choices), {"landmarks.npz": File(file)}, by=by)


def staged_landmarks(upload: Upload, *, by: User) -> Found:
    with default_storage.open(uploads.staged_files(upload, by=by)[0].storage_name) as file:
        return Found.load(file)


def start_import(upload: Upload, plan: Plan, *, by: User) -> Job:
    plan.check()
    # The names are spelt out, so that the job does what was shown, and the next import can suggest them.
    options = asdict(replace(plan.choices, names=plan.unconfirmed | plan.choices.names))
    return uploads.start_import(upload, "landmark_import", "Import landmarks", options, plan.centres, by=by)


def summary(plan: Plan) -> tuple[str, dict[str, int]]:
    counts = {key: value for key, value in plan.report().items() if key.startswith("n_")}
    n_stored = counts["n_placements"] - counts["n_same"]
    already = f" {counts['n_same']:,} were already stored." if counts["n_same"] else ""
    if n_scales := counts["n_other_scales"]:
        outcome = "replaced" if plan.scaling.rescaled else "kept, though SCALE= differs a little"
        already += f" {plural(n_scales, 'stored scale')} {outcome}."
    return f"{plural(n_stored, 'placement')} of {plural(counts['n_subjects'], 'subject')} imported.{already}", counts


def carry_out(plan: Plan) -> None:
    with prepared(plan) as publish:
        publish()


@contextmanager
def prepared(plan: Plan) -> Iterator[Callable[[], None]]:
    """Do the long part, which locks nothing, and yield the short transaction that publishes it."""
    plan.check()
    choices, is_extended = plan.choices, bool(plan.unknown) and plan.choices.unknown == "add"
    protocol = _extended_protocol(plan) if is_extended else plan.version.protocol
    subjects = dict.fromkeys(scan.visit.subject for scan in plan.distinct_scans)
    with staging(plan.roster) as staged:
        _ = plan.earlier  # asked before the new scans have ids
        staged.add_people()
        _stage_scans(plan, staged)
        for purpose in choices.consent:  # never overrules what is on record, least of all a withdrawal
            on_record = consents_in_force(plan.centres, purpose)
            staged.add_consents([each for each in subjects if each.id not in on_record], purpose, True)
        rows = _annotation_rows(plan, protocol, _stage_sources(plan, staged))
        columns = (
            "id",
            "scan_id",
            "source_id",
            "repeat",
            "points",
            "statuses",
            "iris_radii",
            "placed_on",
            "supersedes_id",
        )
        annotations = staged.add(Annotation, columns, rows).audited("annotation.created", reason=_reason(plan))

        @transaction.atomic
        def publish() -> None:
            version = plan.version
            if current_protocol(plan.study, version.scan_kind, version.track) != version:
                raise Refused(OVERTAKEN)
            if is_extended:
                version = adopt_protocol(plan.study, protocol, by=plan.user, scan_kind=version.scan_kind)
            annotations.constants["protocol_version"] = version
            staged.publish()
            for row in plan.distinct_scans:
                if row.file_name and row.mm_per_unit is None:
                    scale_by_hand_placed_points(Scan.objects.get(pk=row.id))

        yield publish


def _reason(plan: Plan) -> str:
    steps = ["imported"]
    if plan.n_mirrored and plan.choices.sides != "keep":
        steps.append(f"sides: {plan.choices.sides}")
    if plan.fixes and plan.choices.frame == "fix":
        steps += [f"where needed: {words}" for words in plan.fixes]
    if plan.geometry.doubts:
        steps.append("doubtful positions accepted")
    return "; ".join(steps)


def _stage_scans(plan: Plan, staged: Staging) -> None:
    """Scans that are only coordinates take their unit from the files, and images their scale from TPS."""
    new, scales = plan.roster.new_scans, plan.found.scales
    declared, unit = plan.scaling.stated_unit, plan.scaling.unit
    scaled = plan.scaling.unscaled | plan.scaling.rescaled if unit else {}
    scale_ids = dict(zip(scaled, fresh_ids(len(scaled)), strict=True))
    old = [(scan.id, scale_id) for scan, scale_id in scale_ids.items() if scan.id]
    for scan, fresh in zip(new, fresh_ids(len(new)), strict=True):
        scan.id = fresh
    rows = ((s.id, s.visit.id, s.label, s.expression, s.device, scale_ids.get(s)) for s in new)
    columns = ("id", "visit_id", "label", "expression", "device", "scale_id")
    staged.add(Scan, columns, rows, kind=plan.version.scan_kind).audited("scan.created")
    staged.add(Scan, ("id", "scale_id"), old, update=True)
    mm = ((scale_ids[s], s.id, UNITS[unit] * (1 if scales is None else float(scales[i]))) for s, i in scaled.items())
    basis = ScaleBasis.INFERRED if not declared else ScaleBasis.DECLARED if scales is None else ScaleBasis.MEASURED
    staged.add(Scale, ("id", "scan_id", "mm_per_unit"), mm, basis=basis).audited("scan.scaled", of="scan_id")


def _stage_sources(plan: Plan, staged: Staging) -> dict[str, str]:
    known = {name: pk.hex for name, pk in plan.study.sources.values_list("name", "pk")}
    new = [rater for rater in plan.raters if rater.name not in known]
    rows = [(fresh, rater.name, rater.kind) for rater, fresh in zip(new, fresh_ids(len(new)), strict=True)]
    staged.add(Source, ("id", "name", "kind"), rows, study=plan.study).audited("source.created")
    return known | {name: fresh for fresh, name, _ in rows}


def _annotation_rows(plan: Plan, protocol: Protocol, sources: dict[str, str]) -> Iterator[tuple[Any, ...]]:
    superseded, effects = plan.earlier
    indices = plan.indices[effects[plan.indices] != SAME]
    circles = [place for place, landmark in enumerate(protocol.landmarks) if landmark.has_radius]
    versions, ids = plan.study.protocol_versions.in_bulk(), iter(fresh_ids(len(indices)))
    for batch in batches(indices):
        points, radii, is_mentioned = plan.points(batch), plan.radii(batch), plan.is_mentioned(batch)
        statuses = np.where(np.isnan(points[..., 0]), PointStatus.MISSING, PointStatus.PLACED).astype(np.uint8)
        wanted = [superseded[index] for index in batch.tolist() if index in superseded]
        earlier = {pk.hex: row for pk, row in Annotation.objects.in_bulk(wanted).items()}
        for row, index in enumerate(batch.tolist()):
            day, scan = plan.placed_on[index], plan.scans[index]
            assert scan
            if old := earlier.get(superseded.get(index, "")):
                old.protocol_version, day = versions[old.protocol_version_id], day or old.placed_on
                is_open = np.isnan(points[row, :, 0]) & ~(is_mentioned[row] & (effects[index] == CHANGED))
                _keep(old, protocol, is_open, points[row], radii[row], statuses[row])
            has_radii = circles and np.isfinite(radii[row, circles]).any()
            yield (
                *(next(ids), scan.id, sources[plan.rater_names[index]], plan.repeats[index]),
                *(pack(points[row]), statuses[row].tobytes(), pack(radii[row, circles]) if has_radii else None),
                *(day and day.isoformat(), old and old.pk.hex),
            )


def _keep(
    old: Annotation, protocol: Protocol, is_open: Any, points: FloatArray, radii: FloatArray, statuses: Any
) -> None:
    """A table of a few landmarks must not erase the others."""
    if is_open.any():
        held = Placement.of(old, protocol)
        is_open &= np.isfinite(held.points[:, 0])
        points[is_open], radii[is_open], statuses[is_open] = (
            held.points[is_open],
            held.radii[is_open],
            PointStatus.PLACED,
        )


def _extended_protocol(plan: Plan) -> Protocol:
    protocol, standard = plan.version.protocol, standard_landmarks(plan.version)
    added = [standard.get(name) or Landmark(name, name, "As placed in an imported table.") for name in plan.unknown]
    names = [*protocol.names, *plan.unknown]
    paired = {name for pair in protocol.pairs for name in pair}
    pairs = [
        (names[left], names[right])
        for left, right in pairs_by_suffix(names)
        if not {names[left], names[right]} & paired
    ]
    return replace(protocol, landmarks=(*protocol.landmarks, *added), pairs=(*protocol.pairs, *pairs))

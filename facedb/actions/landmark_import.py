"""Import a landmark table as annotations: all of it, or nothing."""

from dataclasses import asdict, replace

import numpy as np
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import OuterRef, Subquery

from analytics.arrays import FloatArray
from analytics.geometry.anatomy import pairs_by_suffix
from facedb import access, audit
from facedb.actions import annotations, uploads
from facedb.actions.protocols import adopt_protocol
from facedb.actions.scans import scale_by_hand_placed_points
from facedb.actions.subjects import grant_where_unrecorded
from facedb.errors import Refused
from facedb.intake.landmark_plan import Choices, Plan, standard_landmarks
from facedb.jobs.queue import enqueue
from facedb.models import Annotation, Centre, Job, ProtocolVersion, Scale, ScaleBasis, Scan, SourceKind, Upload, User
from facedb.models.scans import UNITS
from facedb.models.uploads import Contents
from landmarking.protocols import Landmark


def plan_file(centre: Centre, table: File, choices: Choices, *, by: User) -> Plan:
    access.require(access.managed_centres(by), centre)
    return Plan((table.name or "").rpartition("/")[2], uploads.read_whole(table), centre, choices, by)


@transaction.atomic
def stage_table(centre: Centre, table: File, choices: Choices, *, by: User) -> Upload:
    access.require(access.managed_centres(by), centre)
    upload = Upload.objects.create(centre=centre, contents=Contents.LANDMARKS, options=asdict(choices), created_by=by)
    audit.record("upload.opened", upload, by=by)
    uploads.stage(upload, (table.name or "").rpartition("/")[2], table, by=by)
    return upload


def plan_upload(upload: Upload, choices: Choices, *, by: User) -> Plan:
    access.require(access.visible_uploads(by), upload)
    if (staged := upload.files.first()) is None:
        raise Refused("This table is no longer held. Upload it again.")
    with default_storage.open(staged.storage_name) as file:
        return plan_file(upload.centre, File(file, name=staged.name), choices, by=by)


def start_import(upload: Upload, plan: Plan, *, by: User) -> Job:
    plan.check()
    access.require(access.visible_uploads(by), upload)
    with transaction.atomic():
        locked = Upload.objects.select_for_update().get(pk=upload.pk)
        if locked.job is None:
            centres = {upload.centre, *plan.centres}
            locked.options = asdict(plan.choices)
            locked.job = enqueue(
                "landmark_import", "Import a landmark table", {}, study=plan.study, centres=centres, by=by
            )
            locked.save(update_fields=["options", "job"])
    upload.job = locked.job
    return locked.job


@transaction.atomic
def carry_out(plan: Plan) -> None:
    plan.check()
    by, choices = plan.user, plan.choices
    version = _extended_protocol(plan) if plan.unknown and choices.unknown == "add" else plan.version
    for model, rows in plan.matcher.new.items():
        model.objects.bulk_create(rows, batch_size=1000)
        audit.record_many(f"{model.__name__.lower()}.created", rows, by=by, study=plan.study)
    for row in plan.matcher.filled.values():
        row.save()
        audit.record(f"{row._meta.model_name}.changed", row, by=by, study=plan.study)
    scans = {scan.pk: scan for scan in plan.scans.values()}.values()
    _give_scales(plan, [scan for scan in scans if not scan.sha256 and scan.scale is None])
    grant_where_unrecorded({scan.visit.subject for scan in scans}, choices.consent, by=by)

    sources = {
        each.name: annotations.named_source(plan.study, each.name, SourceKind(each.kind), by=by) for each in plan.raters
    }
    names = version.protocol.names
    points = np.full((len(plan.points), len(names), version.n_dimensions), np.nan)
    kept = [index for index, name in enumerate(plan.names) if name in names]
    points[:, [names.index(plan.names[index]) for index in kept]] = plan.points[:, kept]
    rows = []
    for index, scan in plan.scans.items():
        if plan.effects[index] == "same":
            continue
        if earlier := plan.earlier.get(index):
            _keep_unmentioned(
                points[index], earlier, version, set(plan.names) if plan.effects[index] == "changed" else set()
            )
        source, repeat = sources[plan.rater_names[index]], plan.repeats[index]
        day = plan.placed_on[index] or (earlier.placed_on if earlier else None)
        rows.append(
            annotations.build(
                scan, version, source, points[index], repeat=repeat, supersedes=earlier, placed_on=day, by=by
            )
        )
    changed_sides = plan.n_mirrored and choices.sides != "keep"
    annotations.store(*rows, by=by, reason=f"imported; sides: {choices.sides}" if changed_sides else "imported")
    for scan in scans:
        if scan.sha256:
            scale_by_hand_placed_points(scan)


def _keep_unmentioned(points: FloatArray, earlier: Annotation, version: ProtocolVersion, mentioned: set[str]) -> None:
    """A table of a few landmarks must not erase the others."""
    old = dict(zip(earlier.protocol_version.protocol.landmarks, earlier.point_array, strict=True))
    for index, landmark in enumerate(version.protocol.landmarks):
        if landmark in old and landmark.name not in mentioned and np.isnan(points[index]).any():
            points[index] = old[landmark]


def _extended_protocol(plan: Plan) -> ProtocolVersion:
    protocol = plan.version.protocol
    standard = standard_landmarks() if plan.version.n_dimensions == 3 else {}
    added = [standard.get(name) or Landmark(name, name, "As placed in an imported table.") for name in plan.unknown]
    names = [*protocol.names, *plan.unknown]
    paired = {name for pair in protocol.pairs for name in pair}
    pairs = [
        (names[left], names[right])
        for left, right in pairs_by_suffix(names)
        if not {names[left], names[right]} & paired
    ]
    extended = replace(protocol, landmarks=(*protocol.landmarks, *added), pairs=(*protocol.pairs, *pairs))
    return adopt_protocol(plan.study, extended, by=plan.user, scan_kind=plan.version.scan_kind)


def _give_scales(plan: Plan, scans: list[Scan]) -> None:
    """Scans that are only coordinates take their unit from the table."""
    declared = plan.table.unit if plan.table.unit in UNITS else plan.choices.unit
    if plan.table.unit == "px" or not (unit := declared or plan.inferred_unit):
        return
    basis = ScaleBasis.DECLARED if declared else ScaleBasis.INFERRED
    scales = [Scale(scan=scan, mm_per_unit=UNITS[unit], basis=basis, created_by=plan.user) for scan in scans]
    Scale.objects.bulk_create(scales, batch_size=1000)
    own_scale = Scale.objects.filter(scan=OuterRef("pk")).order_by("-created_at").values("pk")[:1]
    for start in range(0, len(scans), 500):
        Scan.objects.filter(pk__in=[scan.pk for scan in scans[start : start + 500]]).update(scale=Subquery(own_scale))
    audit.record_many("scan.scaled", scans, by=plan.user, study=plan.study)

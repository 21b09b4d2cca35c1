"""Move a scan that was filed under the wrong subject or visit."""

from pathlib import PurePosixPath

from django.db import transaction
from django.db.models import Q

from facedb import access, audit
from facedb.access.grades import current_ratings
from facedb.actions import sessions, transfers
from facedb.actions.landmarking import queue_at
from facedb.actions.scans import rename_scan
from facedb.errors import Refused
from facedb.models import Quality, Rating, Refiling, Scan, ScanKind, Still, Study, UploadOutcome, User, Visit
from facedb.queries.transfers import standing_transfers

MAX_REASON = 500


@transaction.atomic
def refile(scan: Scan, visit: Visit, reason: str, *, by: User) -> Scan:
    # As in an upload, which must not add the same file to the visit meanwhile.
    Study.objects.select_for_update(no_key=True).get(pk=scan.study_id)
    access.require(access.managed_scans(by), scan)
    access.require(access.managed_subjects(by), visit.subject)
    return move(scan, visit, reason, by=by)


def move(scan: Scan, visit: Visit, reason: str, *, by: User | None) -> Scan:
    """Its files, points and stills go with it. `queries.outdated` tells what that leaves out of date."""
    scan = Scan.objects.select_for_update().get(pk=scan.pk)
    former, moved = scan.visit, [scan, *Scan.objects.filter(still__clip=scan)]
    _check(scan, visit, reason)
    centre = visit.subject.centre
    linked = list(standing_transfers().filter(Q(tracing__scan=scan) | Q(annotation__scan=scan)))
    was_void = {each: transfers.is_void(each) for each in linked}

    sessions.leave_visit(moved, former)
    audit.record_many("scan.refiled_away", moved, by=by)
    Scan.objects.filter(pk__in=[each.pk for each in moved]).update(visit=visit)
    for each in moved:
        each.visit = visit
        Refiling.objects.create(scan=each, from_subject_id=former.subject_id, from_visit_id=former.pk, created_by=by)
    audit.record_many("scan.refiled", moved, by=by, reason=reason.strip())

    _move_grades(scan, moved, former, by)
    for transfer in linked:
        if transfers.is_void(transfer) != was_void[transfer]:
            transfers.follow(transfer, by=by)
    if linked and scan.kind == ScanKind.LATERAL_PHOTO:
        transfers.record_class(former, by)
        transfers.record_class(visit, by)
    # The file was sent for this subject too, and now it is theirs.
    UploadOutcome.objects.filter(twin=scan, upload__centre=centre, sent_for=visit.subject.pseudonym).update(twin=None)
    if centre != former.subject.centre:
        # The old centre's upload would show whose the scan is now.
        UploadOutcome.objects.filter(scan__in=moved).delete()
        # And its name would show the new centre whose it was taken for.
        name = f"scan-{scan.pk.hex[:8]}"
        rename_scan(scan, scan.file_name and name + PurePosixPath(scan.file_name).suffix, scan.label and name)
        sessions.leave_centre(moved, centre)
        if scan.quality == Quality.UNCHECKED:
            queue_at([centre], by=by, kind=scan.kind)
    return scan


def _check(scan: Scan, visit: Visit, reason: str) -> None:
    if not reason.strip() or len(reason) > MAX_REASON or not reason.strip().isprintable():
        raise Refused(f"Say why it is moved, on one line of at most {MAX_REASON} characters.")
    if visit.study_id != scan.study_id:
        raise Refused("A scan can move only within its study.")
    if visit.pk == scan.visit_id:
        raise Refused("The scan is filed there already.")
    if Still.objects.filter(scan=scan).exists():
        raise Refused("This is a frame of a clip. Refile the clip, and its frames go with it.")
    if scan.sha256 and visit.scans.filter(sha256=scan.sha256).exists():
        raise Refused("That visit has the same file already. Reject this scan instead.")


def _move_grades(scan: Scan, moved: list[Scan], former: Visit, by: User | None) -> None:
    """A grade of the scan goes with it. One of the whole visit that it left is taken back. Both are amendments."""
    graded = Q(scan__in=moved)
    if scan.kind in (ScanKind.FRONTAL_PHOTO, ScanKind.VIDEO):
        graded |= Q(scan=None, created_at__gt=scan.created_at)
    Rating.objects.bulk_create(
        Rating(
            visit=scan.visit if old.scan_id else former,
            value=old.value if old.scan_id else None,
            created_by=by,
            **{name: getattr(old, name) for name in ("scan_id", "source_id", "scale_name", "assignment_id")},
        )
        for old in list(current_ratings().filter(graded, visit=former))
    )

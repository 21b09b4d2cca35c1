"""File one read scan under its subject and visit."""

from dataclasses import replace

from django.db import transaction
from django.db.models import Q

from facedb import access, audit
from facedb.actions.scans import record_scale
from facedb.actions.subjects import grant_where_unrecorded
from facedb.actions.validation import save_valid
from facedb.errors import Refused
from facedb.intake.contact import TOUCHING, gap_to_image, gap_to_mesh
from facedb.intake.details import expression_key, fill_in
from facedb.intake.erased import Erased, refuse_erased_file
from facedb.intake.naming import Filing
from facedb.intake.reading import ReadScan
from facedb.intake.spellings import Spellings
from facedb.models import (
    Quality,
    ScaleBasis,
    Scan,
    ScanFile,
    ScanKind,
    Study,
    Subject,
    Upload,
    UploadOutcome,
    User,
    Visit,
)
from facedb.models.scans import UNITS
from facedb.models.uploads import Outcome
from facedb.store import files


@transaction.atomic
def file_scan(
    upload: Upload, read: ReadScan, filing: Filing, spellings: Spellings | None = None, *, by: User
) -> UploadOutcome:
    """Return what became of the file, unsaved. Raises Refused. spellings: the centre's, shared by a batch."""
    centre, options = upload.centre, upload.options
    access.require(access.managed_centres(by), centre)
    # Two uploads of one file must not both find it new.
    Study.objects.select_for_update(no_key=True).get(pk=centre.study_id)
    if (subject := centre.subjects.filter(pseudonym=filing.subject).first()) is None:
        (spellings or Spellings.at(centre)).refuse(filing.subject)
    else:
        refuse_erased_file(subject, read.sha256)
    outcome = UploadOutcome(upload=upload, name=read.name, outcome=Outcome.DUPLICATE)
    copies = Scan.objects.filter(sha256=read.sha256, visit__subject__centre__study=centre.study_id)
    # A scan that was rejected for being filed under the wrong subject must not block the right one.
    same = copies.filter(
        ~Q(quality=Quality.REJECTED) | Q(visit__subject__centre=centre, visit__subject__pseudonym=filing.subject)
    ).first()
    if same and (same.visit.subject.centre, same.visit.subject.pseudonym) != (centre, filing.subject):
        # Sent again, it takes the place of its earlier entry on the review list.
        UploadOutcome.objects.filter(twin=same, sent_for=filing.subject, upload__centre=centre).update(twin=None)
        outcome.outcome, outcome.twin, outcome.sent_for = Outcome.REFUSED, same, filing.subject
        outcome.message = f"It was not added for subject {filing.subject}. It is on a coordinator's review list."
        return outcome
    filing = replace(filing, visit=_label(filing, list(subject.visits.all()) if subject else [], same))
    if same and same.visit.label != filing.visit:
        outcome.scan, outcome.message = same, f"It is already stored, at visit {same.visit.label}."
        return outcome

    visit = _visit(upload, subject, filing, by)
    if same:
        outcome.scan, outcome.message = same, "It is already stored."
        if read.fields.get("is_textured") and not same.is_textured:
            _store(same, read, by)
            outcome.message = "It was already stored, and now has its texture."
        return outcome

    siblings = _siblings(visit, options["kind"], filing)
    notes = ["Its texture is missing or damaged, so it is untextured."] if read.lacks_texture else []
    if scan := next((sibling for sibling in siblings if not sibling.sha256 and _carries(read, sibling)), None):
        notes.append("It joined the landmarks that were imported before it.")
    else:
        scan = Scan(visit=visit, kind=options["kind"], expression=filing.expression, created_by=by)
        if siblings:
            notes.append("This subject already had a scan at this visit. Both are kept.")
    scan.file_name, scan.sha256 = read.name, read.sha256
    scan.device = filing.details["scan"].get("device", options["device"]) or scan.device
    _store(scan, read, by)
    if options["unit"] and scan.kind == ScanKind.MESH:
        record_scale(scan, UNITS[options["unit"]], ScaleBasis.DECLARED, by=by)
    if (spacing := read.spacing) and not scan.scale:
        record_scale(
            scan, spacing.mm_per_pixel, ScaleBasis.ASSUMED if spacing.at_detector else ScaleBasis.DECLARED, by=by
        )
        notes += ["Its scale is the detector's, which is magnified. A ruler corrects it."] * spacing.at_detector
    outcome.outcome, outcome.scan, outcome.message = Outcome.ADDED, scan, " ".join(notes)
    return outcome


def _label(filing: Filing, visits: list[Visit], same: Scan | None) -> str:
    if same and not filing.visit and not (filing.date and same.visit.date):
        return same.visit.label
    label = filing.label_among(visits)
    undated = next((each for each in visits if each.label == label and not each.date), None)
    is_scanned = undated and undated.scans.exclude(sha256="").exclude(quality=Quality.REJECTED).exists()
    if filing.date and not filing.visit and is_scanned:
        raise Refused(
            f"It could be of visit {label}, which has no date and already has a scan, or of another. "
            "Give that visit its date, or name this one's visit."
        )
    return label


def _siblings(visit: Visit, kind: str, filing: Filing) -> list[Scan]:
    key = expression_key(filing.expression)
    return [scan for scan in visit.scans.filter(kind=kind) if expression_key(scan.expression) == key]


def _visit(upload: Upload, subject: Subject | None, filing: Filing, by: User) -> Visit:
    if subject is None:
        Erased(upload.centre).refuse(filing.subject)
        subject = Subject(centre=upload.centre, pseudonym=filing.subject, created_by=by)
    _update(subject, filing, by)
    grant_where_unrecorded([subject], upload.options["consent"], by=by)
    visit = subject.visits.filter(label=filing.visit).first() or Visit(
        subject=subject, label=filing.visit, created_by=by
    )
    _update(visit, filing, by)
    return visit


def _update(row: Subject | Visit, filing: Filing, by: User) -> None:
    entity, is_new = str(row._meta.model_name), row._state.adding
    if fill_in(row, filing.details[entity]) or is_new:
        save_valid(row)
        audit.record(f"{entity}.{'created' if is_new else 'changed'}", row, by=by)


def _store(scan: Scan, read: ReadScan, by: User) -> None:
    verb = "scan.created" if scan._state.adding else "scan.files_added"
    save_valid(scan, **read.fields)
    held = {(file.name, file.sha256) for file in scan.files.all()}
    for name, data in read.originals.items():
        sha256 = files.put(data)
        if not any(name == held_name or (sha256 == held_hash == scan.sha256) for held_name, held_hash in held):
            ScanFile.objects.create(scan=scan, name=name, sha256=sha256, n_bytes=len(data), created_by=by)
    scan.preview_sha256 = files.put(read.preview)
    scan.save(update_fields=["preview_sha256"])
    audit.record(verb, scan, by=by)


def _carries(read: ReadScan, scan: Scan) -> bool:
    """Whether points that were imported without a file lie on this one, and so were placed on it."""
    annotation = scan.annotations.first()
    if annotation is None:
        return False
    if read.mesh is None:
        # Points in millimetres fall inside any image too, and their scale would turn its pixels into millimetres.
        if scan.scale and scan.scale.mm_per_unit in UNITS.values():
            return False
        return gap_to_image(annotation.point_array, read.fields["width_px"], read.fields["height_px"]) < TOUCHING
    return gap_to_mesh(annotation.point_array, read.mesh) < TOUCHING

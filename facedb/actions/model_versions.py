"""Add a model version to a study, from a training or from a file."""

from collections.abc import Iterable
from typing import Any

from django.core.files import File
from django.db import transaction

from facedb import access, audit
from facedb.errors import Refused
from facedb.jobs.queue import enqueue
from facedb.models import Centre, Dataset, Job, ModelVersion, ProtocolVersion, Study, User
from facedb.queries.model_versions import LEAST_LANDMARKS
from facedb.queries.protocols import current_protocol, track_of
from facedb.store import files
from landmarking.engines.model_file import MAX_MODEL_BYTES, About, read_about, with_notes
from landmarking.errors import UnreadableFile
from landmarking.isolation import isolated

MAX_CARD_CHARACTERS = 50_000


def add_version(
    protocol_version: ProtocolVersion,
    about: About,
    sha256: str,
    centres: Iterable[Centre],
    *,
    by: User,
    dataset: Dataset | None = None,
    is_simulated: bool = False,
    **fields: Any,
) -> ModelVersion:
    """Give a stored model file the study's next number. The caller has authorised it, and audits it."""
    study = Study.objects.select_for_update(no_key=True).get(pk=protocol_version.study_id)
    version = ModelVersion.objects.create(
        study=study,
        protocol_version=protocol_version,
        dataset=dataset,
        scan_kind=about.scan_kind,
        engine=about.engine,
        version=str(study.model_versions.count() + 1),
        weights_sha256=sha256,
        about={
            "protocol": about.protocol.to_dict(),
            "ancestors": [vars(each) for each in about.ancestors],
            "n_subjects": about.n_subjects,
            "n_scans": about.n_scans,
            "is_simulated": is_simulated or (dataset is not None and study.is_simulated),
        },
        parameters=dict(about.parameters),
        seed=about.seed,
        code_version=about.code_version[:50],
        created_by=by,
        **fields,
    )
    version.centres.set(centres)
    return version


def import_model(study: Study, file: File, *, by: User, note: str = "", adopt_protocol: bool = False) -> Job:
    """Check what a model file says of itself, and queue the job that tries its weights and adds it.

    adopt_protocol: put the file's protocol in force, where the study's own does not suit it.
    """
    access.require(access.led_studies(by), study)
    if len(note) > 200 or not note.isprintable():
        raise Refused("The note must be one line of at most 200 characters.")
    if file.size > MAX_MODEL_BYTES:
        raise Refused(f"A model file has at most {MAX_MODEL_BYTES // 10**6:,} MB.")
    try:
        about = isolated(read_about, data := file.read())
        weights = isolated(with_notes, data, {})
    except UnreadableFile as error:
        raise Refused(f"{file.name} was not imported. {error}") from error
    adopt_protocol &= not about.protocol.is_rating
    if not suited_protocol(study, about) and not adopt_protocol:
        raise Refused(unsuited(study, about))
    card = about.notes.get("card")
    parameters = {
        "note": note.strip(),
        "adopt_protocol": adopt_protocol,
        "card": card[:MAX_CARD_CHARACTERS] if isinstance(card, str) else "",
        "is_simulated": about.notes.get("is_simulated") is True,
    }
    with transaction.atomic():
        parameters["sha256"] = files.put(weights)
        if same := study.model_versions.filter(weights_sha256=parameters["sha256"]).first():
            raise Refused(f"This study has that model already, as {same}.")
        job = enqueue("model_import", "Import a model", parameters, study=study, centres=study.centres.all(), by=by)
        audit.record("model.uploaded", job, by=by)
    return job


def suited_protocol(study: Study, about: About) -> ProtocolVersion | None:
    """The version in force, if enough of its landmarks mean what the model learned."""
    version = current_protocol(study, about.scan_kind, track_of(about.protocol, about.scan_kind))
    if version is None or about.protocol.is_rating:
        return version
    n_shared = len(version.protocol.names) - len(version.protocol.changed_since(about.protocol))
    return version if n_shared >= LEAST_LANDMARKS else None


def unsuited(study: Study, about: About) -> str:
    if about.protocol.is_rating:
        return "This model scores the symmetry of 3D scans, and this study has no protocol for them. Choose one first."
    version = current_protocol(study, about.scan_kind, track_of(about.protocol, about.scan_kind))
    ours = f"defines its landmarks otherwise in {version}" if version else "has no protocol for that kind of scan"
    return (
        f"This model finds the landmarks of {about.protocol.name[:50]} on a {about.scan_kind.replace('_', ' ')}, and "
        f"this study {ours}. To use it, import it together with its protocol."
    )

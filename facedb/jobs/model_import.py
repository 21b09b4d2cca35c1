"""Add an uploaded model to a study, once its weights have loaded. That takes torch, so no page does it."""

from facedb import access, audit
from facedb.actions import sweep
from facedb.actions.model_versions import add_version, suited_protocol, unsuited
from facedb.actions.protocol_editor import save_protocol
from facedb.errors import Refused
from facedb.jobs.runner import Attempt
from facedb.models import Centre
from facedb.queries.protocols import current_protocol, track_of
from facedb.store import files
from landmarking.engines.model_file import tried_about
from landmarking.errors import UnreadableFile
from landmarking.isolation import isolated


def handle(attempt: Attempt) -> None:
    sha256 = attempt.job.parameters["sha256"]
    try:
        _add(attempt, sha256)
    except Refused as refusal:
        attempt.fail(str(refusal))  # which lets go of the file
        sweep.discard(files.name_of(sha256))
        raise


def _add(attempt: Attempt, sha256: str) -> None:
    study, user, given = attempt.job.study, attempt.job.created_by, attempt.job.parameters
    if user is None or not access.led_studies(user).filter(pk=study.pk).exists():
        raise Refused("Whoever asked for this no longer coordinates all centres.")
    try:
        about = isolated(tried_about, files.read(sha256))
    except UnreadableFile as error:
        raise Refused(f"The model was not imported. {error}") from error
    with attempt.finish("The model is on the study's list."):
        if same := study.model_versions.filter(weights_sha256=sha256).first():
            raise Refused(f"This study has that model already, as {same}.")
        if (protocol_version := suited_protocol(study, about)) is None:
            if not given["adopt_protocol"]:
                raise Refused(unsuited(study, about))
            if not about.protocol.name.isprintable() or not 0 < len(about.protocol.name) <= 50:
                raise Refused("The model's protocol needs a name of up to 50 characters.")
            replaces = current_protocol(study, about.scan_kind, track_of(about.protocol, about.scan_kind))
            protocol_version = save_protocol(study, about.scan_kind, about.protocol.to_dict(), replaces, by=user)
        # A model that left this study and was taught more elsewhere still holds what it learned here.
        ours = study.model_versions.filter(weights_sha256__in=[each.sha256 for each in about.ancestors])
        centres = Centre.objects.filter(pk__in=ours.values("centres"))
        described = {name: given[name] for name in ("note", "card", "is_simulated")}
        version = add_version(protocol_version, about, sha256, centres, by=user, **described)
        audit.record("model.imported", version, by=user, reason=str(version))

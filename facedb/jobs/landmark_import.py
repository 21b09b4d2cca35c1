"""Import a landmark table whose dry run was approved."""

from facedb.actions.landmark_import import carry_out, plan_upload
from facedb.actions.uploads import clear_staging
from facedb.errors import Refused
from facedb.intake.landmark_plan import Choices
from facedb.jobs.runner import Attempt


def handle(attempt: Attempt) -> None:
    upload, by = attempt.job.upload, attempt.job.created_by
    assert by is not None
    # Planned anew, since the study may have changed after the dry run.
    try:
        plan = plan_upload(upload, Choices(**upload.options), by=by)
        plan.check()
    except Refused as refusal:
        # Statisticians see a job's message, and this one may quote dates and file names.
        raise Refused("The study changed after the dry run, so nothing was imported. Import it again.") from refusal
    counts = {key: value for key, value in plan.report().items() if key.startswith("n_")}
    n_stored = counts["n_placements"] - counts["n_same"]
    already = f" {counts['n_same']} were already stored." if counts["n_same"] else ""
    with attempt.finish(f"{n_stored} annotations of {counts['n_subjects']} subjects imported.{already}", counts):
        carry_out(plan)
        clear_staging(upload)

"""Check a study's audit trail. The job fails with the faults, if there are any."""

from facedb.errors import Refused
from facedb.jobs.runner import Attempt
from facedb.trail import chain


def handle(attempt: Attempt) -> None:
    report = chain.verify_one(attempt.job.study_id, attempt.progress)
    if report.faults:
        raise Refused(" ".join(["The history was tampered with.", *report.faults]))
    with attempt.finish(f"All {report.n_events:,} entries are intact."):
        pass

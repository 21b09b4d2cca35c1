from django.db import transaction

from facedb import access
from facedb.jobs import queue
from facedb.models import Job, Study, User
from facedb.models.jobs import UNFINISHED

CHECK = "trail_check"


@transaction.atomic
def request_check(study: Study, *, by: User) -> Job:
    """Have a job go through the study's whole audit trail."""
    access.require(access.led_studies(by), study)
    waiting = study.jobs.filter(kind=CHECK, state__in=UNFINISHED).first()
    return waiting or queue.enqueue(CHECK, "Check the history", {}, study=study, centres=study.centres.all(), by=by)

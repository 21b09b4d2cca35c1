from facedb.jobs.runner import run
from facedb.models import Job, JobState


def run_queued():
    """Work through the queue in this process."""
    while job := Job.objects.filter(state=JobState.QUEUED).order_by("created_at").first():
        run(str(job.pk))

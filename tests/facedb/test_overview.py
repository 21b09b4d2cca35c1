"""What the overview asks for, where the coordinator's walk in the browser does not come."""

import pytest
from django.utils import timezone

from facedb.actions import annotate
from facedb.actions.datasets import freeze
from facedb.jobs.queue import enqueue
from facedb.models import Job, Study
from tests.datasets.studies import withdraw
from tests.sessions.work import queue, scans, session_of


@pytest.fixture
def steps(cast, client_of):
    def titles(user, which="waiting"):
        return [step.title for step in client_of(user).get(f"/studies/{cast.study.pk}/").context[which]]

    return titles


def test_work_waits_only_for_the_coordinators_of_its_centre_and_only_duties_outlast_a_lock(cast, steps):
    cast.annotation(scans(cast, 2, quality="manual")[0])
    session_of(cast, scans(cast, quality="good"), [cast.annotator_a, cast.annotator_a2])
    annotate.submit(queue(cast.annotator_a)[0].pk, 0, by=cast.annotator_a, unusable_reason="Blurred")
    annotate.submit(queue(cast.annotator_a2)[0].pk, 0, by=cast.annotator_a2, unusable_reason="Blurred")
    job = enqueue("landmarking", "Landmark", {}, study=cast.study, centres=[cast.a], by=cast.coordinator)
    Job.objects.filter(pk=job.pk).update(state="failed", finished_at=timezone.now())
    withdraw(cast.subject())
    Study.objects.update(withdrawal_policy="erase")
    duties = ["Erase 1 subject", "Look at 1 failed job"]

    assert steps(cast.coordinator_a) == [
        *duties,
        "Have 1 scan landmarked by hand",
        "Decide on 1 scan of “Round one”",
        "Close “Round one”",
    ]
    assert steps(cast.coordinator_b) == steps(cast.statistician) == []
    Study.objects.update(locked_at=timezone.now())
    assert steps(cast.coordinator_a) == duties


def test_a_dataset_is_to_be_frozen_again_once_its_own_centres_data_change(cast, steps):
    cast.annotation(cast.scan(centre=cast.b))
    assert "Freeze a cohort as a dataset" in steps(cast.statistician_b, "ahead")
    freeze(cast.study, "First", by=cast.statistician_b)
    cast.annotation(cast.scan(centre=cast.a))
    assert "Analyse or export “First”" in steps(cast.statistician_b, "ahead")
    cast.annotation(cast.scan(centre=cast.b))
    assert "Freeze “First” again" in steps(cast.statistician_b, "ahead")

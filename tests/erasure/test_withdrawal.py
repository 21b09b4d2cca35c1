import pytest
from django.urls import reverse

from analytics.analyses import analyses
from facedb import access
from facedb.access.analyses import visible_runs
from facedb.access.datasets import lapse
from facedb.actions.analyses import request_run
from facedb.actions.datasets import freeze_successor
from facedb.actions.withdrawals import erase, set_policy
from facedb.models import Subject
from facedb.queries.analyses import on_dataset
from facedb.queries.lineage import withdrawal_notice
from tests.datasets.studies import exported, withdraw
from tests.lifecycle import studies


@pytest.fixture
def study(cast, learner):
    cast.leaver = studies.enrol(cast, range(6))[0].visit.subject
    cast.dataset = studies.frozen(cast, shares=(100, 0, 0))
    cast.model = studies.trained(cast, cast.dataset)
    return cast


def closed(cast):
    return bool(lapse(cast.dataset)), bool(withdrawal_notice(cast.model))


def test_by_default_a_withdrawal_closes_what_used_the_subject_and_a_later_policy_reopens_nothing(study, client_of):
    by = study.coordinator
    exported(study.statistician, study.dataset, "csv")
    uses = client_of(by).post(reverse("api-subject-withdraw", args=[study.leaver.pk])).json()
    assert [(each["name"], each["is_closed"]) for each in uses["datasets"] + uses["models"]] == [
        ("Round 1", True),
        (str(study.model), True),
    ]
    assert [each["by"] for each in uses["downloads"]] == ["statistician"]
    set_policy(study.study, "keep", by=by)
    assert closed(study) == (True, True)


def test_under_keep_finished_work_stands_byte_for_byte_and_nothing_new_has_the_subject(study):
    by = study.coordinator
    before = exported(by, study.dataset, "csv")
    set_policy(study.study, "keep", by=by)
    withdraw(study.leaver)

    assert closed(study) == (False, False)
    assert exported(by, study.dataset, "csv") == before
    assert not access.usable_annotations(by).filter(scan__visit__subject=study.leaver).exists()
    assert studies.trained(study, study.dataset, seed=1).training.counts["n_subjects"] == 5
    set_policy(study.study, "close", by=by)
    assert closed(study) == (True, True)
    erase(Subject.objects.get(pseudonym="S1"), "S1", by=by)
    assert freeze_successor(study.dataset, by=by).n_subjects == 4


def test_a_result_that_holds_a_kept_subject_goes_when_the_policy_closes_its_dataset(study):
    by = study.coordinator
    set_policy(study.study, "keep", by=by)
    withdraw(study.leaver)
    run = request_run(on_dataset(study.dataset, analyses()["reliability"], "", {}), by=by)
    assert run in visible_runs(by)
    set_policy(study.study, "close", by=by)
    assert run not in visible_runs(by)


def test_under_erase_a_withdrawal_leads_to_the_confirmation_and_erases_nothing_by_itself(cast, client_of):
    subject, client = cast.subject("P-1"), client_of(cast.coordinator)
    client.post(reverse("withdrawal-policy", args=[cast.study.pk]), {"policy": "erase"})
    done = client.post(reverse("subject-withdraw", args=[subject.pk]), {"purposes": ["analysis"]})
    assert done.url == reverse("subject-erase", args=[subject.pk])
    assert b"Due for erasure" in client.get(reverse("withdrawals", args=[cast.study.pk])).content

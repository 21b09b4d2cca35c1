"""Whom a model learns from, and how its training stops."""

import os
import signal

import numpy as np
import pytest
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.utils import timezone

from facedb.actions import jobs
from facedb.actions.promotions import promote
from facedb.actions.subjects import record_consent
from facedb.actions.training import start_training
from facedb.downloads.models import model_file
from facedb.errors import Refused
from facedb.jobs.models import engine_of
from facedb.jobs.queue import silence_limit
from facedb.jobs.watcher import Watcher
from facedb.models import Job, ModelVersion, Subject, TrainingRun
from facedb.queries.lineage import seen_subjects
from facedb.queries.model_cards import Card
from tests.lifecycle.studies import BOTH, coded_scan, enrol, frozen, image_scan, protocol_of, pseudonyms, trained, truth
from tests.running import eventually

pytestmark = pytest.mark.usefixtures("learner")


def names_in(training):
    ids = {each.subject for each in (*training.train, *training.validation)}
    return set(Subject.objects.filter(pk__in=ids).values_list("pseudonym", flat=True))


def withdraw(cast, name, purpose="training"):
    record_consent(Subject.objects.filter(pseudonym=name), [purpose], False, by=cast.coordinator)


def test_it_learns_from_those_who_consent_when_it_runs_and_never_from_the_test_split(cast, learner, run_jobs):
    enrol(cast, range(12), apart_px=2), enrol(cast, range(12, 16), consent=["analysis"])
    dataset = frozen(cast)
    expected = pseudonyms(dataset, "train", "validation") - {"S12", "S13", "S14", "S15"}
    run = start_training(dataset, "mean", by=cast.coordinator)
    withdraw(cast, late := expected.pop())
    run_jobs()

    (training,), run = learner.lessons, TrainingRun.objects.get(pk=run.pk)
    assert names_in(training) == expected == set(run.seen.values_list("subject__pseudonym", flat=True))
    assert late not in expected
    example = training.train[0]
    assert example.points == pytest.approx(truth(dataset.protocol_version, example.load()[0, 0, 0]), abs=1e-4)
    assert sum(n for _, n in run.counts["left_out"]) == 16 - len(expected)
    assert run.curves == [["mean", 0, 1, 2], ["mean", 1, 0.5, 1], ["mean", 2, 1 / 3, 2 / 3]]
    assert not training.work.exists()


def test_a_withdrawal_during_training_starts_it_afresh_and_one_after_keeps_the_model_at_home(
    cast, learner, monkeypatch
):
    enrol(cast, range(12))
    dataset = frozen(cast)
    during, after, *_ = sorted(pseudonyms(dataset, "train"))
    found = []

    def at_step(step, training):
        found.append((training.work / "checkpoint").exists())
        (training.work / "checkpoint").touch()
        if len(found) == 2:
            withdraw(cast, during)

    monkeypatch.setattr(learner, "at_step", at_step)
    version = trained(cast, dataset)

    assert [during in names_in(each) for each in learner.lessons] == [True, False]
    assert found == [False, True, False, True, True]
    assert model_file(version.pk, by=cast.coordinator).status_code == 200
    child = trained(cast, dataset, start=version, seed=1)
    withdraw(cast, after)
    for each in (version, child):
        with pytest.raises(Refused, match="1 subject withdrew"):
            model_file(each.pk, by=cast.coordinator)
    with pytest.raises(Refused, match="withdrew"):
        start_training(dataset, "mean", start=child, by=cast.coordinator)
    with pytest.raises(Refused, match="withdrew"):
        promote(child, by=cast.coordinator)


def test_landmarks_that_the_annotations_lack_are_left_unlearned_with_their_twins(cast):
    version = protocol_of(cast.study, "multipie68", "frontal_photo")
    for number in range(7):
        points = truth(version, number)
        points[0] = np.nan
        scan = coded_scan(cast, cast.subject(f"S{number}", consent=BOTH), number, "frontal_photo")
        cast.annotation(scan, "R1", points, version)  # and no iris has a radius
    model = trained(cast, frozen(cast, kind="frontal_photo", shares=(70, 30, 0)))
    assert Card(cast.coordinator, cast.study, model).lacking == ["1", "17", *version.protocol.names[68:]]


def test_a_cancelled_training_leaves_no_model_and_no_checkpoint(cast, learner, monkeypatch, run_jobs):
    enrol(cast, range(8))
    run, steps = start_training(frozen(cast), "mean", by=cast.coordinator), []

    def at_step(step, training):
        steps.append(step)
        if step == 1:
            jobs.cancel(run.job, by=cast.coordinator_a)

    monkeypatch.setattr(learner, "at_step", at_step)
    run_jobs()
    assert (steps, ModelVersion.objects.exclude(study=None).count()) == ([0, 1], 0)
    assert not learner.lessons[0].work.exists()


def test_what_cannot_be_trained_is_refused_at_once_with_its_cause(cast):
    enrol(cast, range(4)), enrol(cast, range(4, 12), centre=cast.b, consent=["analysis"])
    dataset = frozen(cast)
    for options, message in [
        ({}, r"needs 5 subjects.*\d who have not consented to training"),
        ({"engine": "mesh3d"}, "The engines that learn"),
        ({"subgroup": "diagnosis=none"}, "No scan of Round 1 has diagnosis=none"),
        ({"parameters": {"depth": 1}}, "no parameter 'depth'"),
        ({"budget_s": 10**6}, "12 hours"),
    ]:
        with pytest.raises(Refused, match=message):
            start_training(dataset, **{"engine": "mean"} | options, by=cast.coordinator)
    for user in (cast.coordinator_a, cast.statistician):
        with pytest.raises(PermissionDenied):
            start_training(dataset, "mean", by=user)


@pytest.mark.django_db(transaction=True)
def test_a_training_carries_on_from_its_checkpoint_after_its_cluster_is_killed(cast, settings, monkeypatch, tmp_path):
    name = connection.settings_dict["NAME"]
    server = os.environ.get("DATABASE_URL", "").rpartition("/")[0]
    environment = {
        "DATABASE_URL": f"sqlite:///{name}" if connection.vendor == "sqlite" else f"{server}/{name}",
        "FACEDB_DATA_DIR": tmp_path,
        "FACEDB_SECRET_KEY": settings.SECRET_KEY,
    }
    for key, value in environment.items():
        monkeypatch.setenv(key, str(value))
    version, rng = protocol_of(cast.study), np.random.default_rng(0)
    for number in range(7):
        pixels = rng.integers(0, 255, (64, 64), dtype=np.uint8)
        scan = image_scan(cast, cast.subject(f"S{number}", consent=BOTH), pixels, "radiograph")
        cast.annotation(scan, "R1", version.protocol.template / 6 + 30 + rng.normal(0, 1, (19, 2)), version)
    dataset = frozen(cast, shares=(70, 30, 0))
    run = start_training(dataset, "trees", parameters={"candidates": 2}, by=cast.coordinator)
    row = TrainingRun.objects.filter(pk=run.pk)

    watcher = Watcher()
    monkeypatch.setattr(watcher.cluster, "start", lambda: None)  # the other cluster has no part in it
    with watcher:
        eventually(lambda: row.get().curves)
        os.killpg(watcher.training.pid, signal.SIGKILL)
        # Were the first candidate grown again, its point would replace this one.
        row.update(curves=[["parameter search", 1, -1, -1]])
        Job.objects.update(heartbeat_at=timezone.now() - silence_limit())  # rather than wait for it
        eventually(lambda: row.get().job.is_finished)

    run = row.get()
    assert (run.job.state, run.job.attempt, cast.study.model_versions.count()) == ("done", 2, 1)
    searched = [(step, loss == -1) for stage, step, loss, _ in run.curves if stage == "parameter search"]
    assert searched == [(1, True), (2, False)]


def test_an_ensemble_of_two_versions_follows_the_one_that_is_right_and_has_seen_all_their_subjects(cast):
    enrol(cast, range(24)), enrol(cast, range(24, 36), diagnosis="palsy")
    everyone, healthy = frozen(cast), frozen(cast, "Healthy", where={"diagnosis": ["healthy"]}, seed=1)
    members = [trained(cast, everyone, subgroup=f"diagnosis={name}") for name in ("healthy", "palsy")]

    stacked = trained(cast, healthy, "ensemble", members=members)

    pixels, version = np.full((2, 2, 3), (50, 0, 0), np.uint8), healthy.protocol_version
    assert engine_of(stacked).predict(pixels, version.protocol).points == pytest.approx(truth(version, 50), abs=0.5)
    subjects = set(Subject.objects.values_list("pk", flat=True))
    assert seen_subjects(stacked, subjects) > seen_subjects(members[0], subjects) | seen_subjects(members[1], subjects)

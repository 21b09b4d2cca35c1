from dataclasses import replace

import numpy as np
from django.core.files.uploadedfile import SimpleUploadedFile

from facedb.actions.datasets import freeze
from facedb.actions.evaluations import request_evaluation
from facedb.actions.model_versions import add_version
from facedb.actions.promotions import promote
from facedb.jobs.queue import enqueue
from facedb.models import TrainingRun
from facedb.queries.cohort_criteria import Criteria, Splitting
from facedb.store import files
from landmarking.engines.base import State
from landmarking.engines.model_file import About, model_bytes
from tests.lifecycle.studies import MeanShape
from tests.routes.table import COORDINATORS, COORDINATORS_OF_A, LEAD, READERS, READERS_OF_A, SIGNED_IN, Route, shared
from tests.routes.world import RECORD_MARKER


def model_of(world, seed=0):
    about = replace(About("mesh3d", "mesh", world.protocol), seed=seed)
    return about, model_bytes(MeanShape(State({"shape": np.zeros(1)}, {})), about)


@shared
def trained(world):
    """Give centre A a dataset, a training, its model and an evaluation, all of which carry the marker."""
    by, study = world.coordinator, world.study
    dataset = freeze(study, RECORD_MARKER, Criteria(centres=[world.a.pk]), Splitting((0, 0, 100)), by=by)
    about, data = model_of(world)
    version = add_version(
        world.protocol_version, about, files.put(data), [world.a], by=by, dataset=dataset, note=RECORD_MARKER
    )
    world.run = TrainingRun.objects.create(
        study=study,
        job=enqueue("training", "Train", {}, study=study, centres=[world.a], by=by),
        dataset=dataset,
        engine="mesh3d",
        budget_s=1,
        counts={"n_subjects": 0, "by": [["diagnosis", [[RECORD_MARKER, 1]]]]},
        model_version=version,
    )
    world.run.centres.set([world.a])
    world.dataset, world.version, world.evaluation = dataset, version, request_evaluation(version, dataset, by=by)
    return world


def promoted(world):
    world.promotion = promote(trained(world).version, reason=RECORD_MARKER, by=world.coordinator)
    return world


def in_study(name="", make=trained):
    return lambda world: [make(world).study.pk, *([getattr(world, name).pk] if name else [])]


def one(name, make=trained):
    return lambda world: [getattr(make(world), name).pk]


def listed(make=promoted):
    return lambda world: make(world) and []


def model_file(world):
    return {"study": world.study.pk, "file": SimpleUploadedFile("model.safetensors", model_of(world, 1)[1])}


ROUTES = {
    "models": Route({"GET": READERS}, in_study(make=promoted)),
    "model": Route({"GET": READERS}, in_study("version", promoted)),
    "model-import": Route({"GET": LEAD, "POST": LEAD}, in_study(), model_file),
    "model-evaluate": Route({"POST": READERS_OF_A}, in_study("version"), lambda w: {"dataset": w.dataset.pk}),
    "model-evaluation": Route({"GET": READERS_OF_A}, in_study("evaluation")),
    "model-promote": Route({"POST": LEAD}, in_study("version")),
    "model-export": Route({"GET": COORDINATORS_OF_A}, in_study("version", promoted)),
    "model-roll-back": Route({"POST": LEAD}, one("protocol_version", promoted)),
    "training-new": Route({"GET": COORDINATORS, "POST": COORDINATORS}, in_study()),
    "training": Route({"GET": READERS_OF_A}, in_study("run", promoted)),
    "training-curves": Route({"GET": READERS_OF_A}, in_study("run")),
    "worth-annotating": Route({"GET": COORDINATORS}, lambda w: [w.study.pk]),
    "api-engine-list": Route({"GET": SIGNED_IN}),
    "api-model-version-list": Route({"GET": SIGNED_IN}, listed()),
    "api-model-version-detail": Route({"GET": READERS_OF_A}, one("version")),
    "api-model-version-file": Route({"GET": COORDINATORS_OF_A}, one("version", promoted)),
    "api-model-version-import": Route({"POST": LEAD}, data=model_file, multipart=True),
    "api-training-run-list": Route(
        {"GET": SIGNED_IN, "POST": COORDINATORS_OF_A}, listed(), lambda w: {"dataset": w.dataset.pk, "engine": "mesh3d"}
    ),
    "api-training-run-detail": Route({"GET": READERS_OF_A}, one("run", promoted)),
    "api-evaluation-list": Route(
        {"GET": SIGNED_IN, "POST": READERS_OF_A},
        listed(),
        lambda w: {"model_version": w.version.pk, "dataset": w.dataset.pk, "split": ""},
    ),
    "api-evaluation-detail": Route({"GET": READERS_OF_A}, one("evaluation", promoted)),
    "api-promotion-list": Route(
        {"GET": SIGNED_IN, "POST": LEAD}, listed(), lambda w: {"study": w.study.pk, "model_version": w.model_version.pk}
    ),
    "api-promotion-detail": Route({"GET": LEAD | {"statistician"}}, one("promotion", promoted)),
    "api-promotion-roll-back": Route({"POST": LEAD}, listed(), lambda w: {"protocol_version": w.protocol_version.pk}),
    "api-promotion-in-use": Route({"GET": READERS}, query=lambda w: {"study": w.study.pk}),
    "api-worth-annotating-list": Route(
        {"GET": COORDINATORS}, query=lambda w: {"protocol_version": w.protocol_version.pk}
    ),
}

"""What every engine that learns must do. Each is trained once, with a cancellation and a resumption on the way."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from analytics.geometry.procrustes import align
from landmarking.engines import ENGINES
from landmarking.engines.base import MeshPrediction, State
from landmarking.engines.evaluation import AlreadySeen, evaluate
from landmarking.engines.learning import builtin_model, train_model
from landmarking.engines.model_file import Model, load_model, model_bytes, read_about
from landmarking.errors import UnreadableFile
from landmarking.protocols import Landmark
from tests.landmarking.engines import studies
from tests.landmarking.engines.studies import quick  # noqa: F401

CASES = [(name, "frontal_photo") for name in ("gabor", "asm", "trees", "twostage", "ensemble")]
CASES += [(name, "mesh") for name in ("mesh3d", "gabor", "asm", "ensemble", "symmetry")]
PARAMETERS = {
    "symmetry": {"rounds": 2},
    "trees": {"candidates": 2},
    "twostage": {"size": 64, "epochs": 4, "looks": 1},
    "mesh3d": {"epochs": 2},
}


class Cancelled(Exception):
    pass


@dataclass
class Trained:
    model: Model
    file: bytes
    reports: list  # of the attempt that was cancelled, and of the one that finished


def training_of(name, kind):
    return studies.training(kind, is_rated=ENGINES[name].rates, parameters=PARAMETERS.get(name, {}))


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    done = {}

    def trained(name, kind):
        if (name, kind) not in done:
            reports = [[], []]
            members = [trained("asm", kind).model, trained("gabor", kind).model] if name == "ensemble" else []
            members += [builtin_model(kind)] if members and kind == "mesh" else []
            training = replace(training_of(name, kind), work=tmp_path_factory.mktemp(name))

            def cancel(progress):
                reports[0].append(progress)
                if progress.training_loss or progress.stage in ("calibrating", "stacking"):
                    raise Cancelled

            with pytest.raises(Cancelled):
                train_model(name, replace(training, report=cancel), members=members)
            model = train_model(name, replace(training, report=reports[1].append), members=members)
            done[name, kind] = Trained(model, model_bytes(model.engine, model.about), reports)
        return done[name, kind]

    return trained


@pytest.fixture(params=CASES, ids="-".join)
def trained(request, train):
    return train(*request.param)


def test_every_engine_that_learns_is_among_the_cases():
    learning = {name: info for name, info in ENGINES.items() if info.learns}
    assert {name for name, _ in CASES} == set(learning)
    assert {name for name, kind in CASES if kind == "mesh"} == {n for n in learning if "mesh" in learning[n].scan_kinds}
    assert all(info.engine_class().name == name for name, info in learning.items())


def test_a_saved_model_finds_the_planted_points_of_new_faces_as_it_did_before(trained):
    about = trained.model.about
    is_rated = about.protocol.is_rating
    loaded, examples = load_model(trained.file), studies.unseen(about.scan_kind, is_rated=is_rated)
    scored = evaluate(loaded, about.protocol, examples)
    # Asked for its landmarks in another order, and for only some, it gives the same.
    rows = slice(None, None if is_rated else 0, -1)
    some = replace(about.protocol, landmarks=about.protocol.landmarks[rows], pairs=())
    before = trained.model.engine.predict(examples[0].load(), some)

    # Four epochs at 64 pixels are no fair trial of the network, which has its own benchmark.
    assert scored.summary()["overall"]["mean"] < {"twostage": 8, "symmetry": 0.8}.get(about.engine, 2.5)
    assert not scored.errors.failed.any()
    assert np.nanmean(scored.covered) > 0.75
    assert scored.predictions[0].points[rows] == pytest.approx(before.points, abs=1e-3)
    assert scored.predictions[0].radius95[rows] == pytest.approx(before.radius95, rel=1e-3)
    assert isinstance(before, MeshPrediction) == (about.scan_kind == "mesh" and not is_rated)
    assert (loaded.sha256, model_bytes(loaded.engine, loaded.about)) == (trained.model.sha256, trained.file)
    if about.scan_kind != "mesh":
        assert np.array_equal(np.isnan(before.circle_radii), np.isnan(examples[0].circle_radii[rows]))


def test_progress_only_rises_and_ends_with_a_loss_shown(trained):
    for attempt in trained.reports:
        fractions = [each.fraction for each in attempt]
        assert fractions == sorted(fractions) and 0 <= fractions[0] <= fractions[-1] <= 1
    assert any(np.isfinite(each.validation_loss or np.nan) for each in trained.reports[1])


def test_the_file_names_no_subject_or_scan_yet_refuses_those_it_has_seen(trained):
    about = read_about(trained.file)
    training = training_of(about.engine, about.scan_kind)

    for example in (training.train[0], training.validation[0]):
        assert b"patient-" not in trained.file and example.sha256[:10].encode() not in trained.file
        with pytest.raises(AlreadySeen):
            evaluate(load_model(trained.file), about.protocol, [replace(example, subject="renamed")])
    assert (about.n_subjects, about.n_scans) == (7, 7)


def test_a_model_refuses_a_landmark_that_it_has_not_learned(trained):
    about = trained.model.about
    more = replace(about.protocol, landmarks=(*about.protocol.landmarks, Landmark("new", "", "", (0, 0, 100))))
    with pytest.raises(ValueError, match="has not learned 'new'"):
        trained.model.engine.predict(studies.unseen(about.scan_kind)[0].load(), more)


def test_a_file_with_an_array_of_another_shape_is_refused(trained):
    engine, state = trained.model.engine, trained.model.engine.save()

    class Altered(type(engine)):
        def __init__(self, name):
            vars(self)["arrays"] = {**state.arrays, name: np.zeros((3, 1, 1, 1, 1, 2), np.float32)}

        def save(self):
            return State(self.arrays, state.settings)

    for name in ("factors", max(state.arrays, key=lambda name: state.arrays[name].size)):
        with pytest.raises(UnreadableFile, match="damaged"):
            load_model(model_bytes(Altered(name), trained.model.about))


@pytest.mark.parametrize("name", ["gabor", "asm", "trees"])
def test_the_quick_engines_do_better_than_the_mean_shape_at_its_best_fit(train, name):
    examples, model = studies.unseen("frontal_photo"), train(name, "frontal_photo").model
    truth = np.array([each.points for each in examples])
    scales = np.array([each.mm_per_unit for each in examples])[:, None]
    laid_on = align(np.broadcast_to(model.engine.window.framing.layout, truth.shape), truth, scale=True)

    scored = evaluate(model, studies.FRONTAL, examples)
    assert scored.errors.distance.mean() < (np.linalg.norm(laid_on - truth, axis=-1) * scales).mean()
    for found, example in zip(scored.predictions, examples, strict=True):
        assert found.circle_radii[-2:] == pytest.approx(example.circle_radii[-2:], rel=0.25)


@pytest.mark.parametrize(("name", "kind"), [("trees", "frontal_photo"), ("symmetry", "mesh")])
def test_a_resumed_training_gives_the_very_file_of_an_unbroken_one(train, name, kind):
    model = train_model(name, training_of(name, kind))
    assert model_bytes(model.engine, model.about) == train(name, kind).file


def test_a_resumed_search_does_not_try_again_what_it_had_finished(train):
    cancelled, resumed = train("trees", "frontal_photo").reports
    assert (cancelled[-1].stage, cancelled[-1].step) == ("parameter search", 1)
    assert [each.step for each in resumed if each.training_loss] == [2]


@pytest.mark.parametrize(("name", "kind"), [("ensemble", "frontal_photo"), ("mesh3d", "mesh")])
def test_with_no_time_at_all_a_training_still_ends_in_a_model(name, kind):
    reports = []
    model = train_model(name, studies.training(kind, budget_s=1e-6, report=reports.append))

    assert evaluate(model, model.about.protocol, studies.unseen(kind)[:1]).summary()["overall"]["mean"] < 4
    searched = [each for each in reports if each.training_loss and "places" not in each.stage]
    assert len(searched) == (name == "ensemble")

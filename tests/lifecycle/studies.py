"""Annotated images whose truth is planted, and a stand-in engine whose error on them can be worked out by hand."""

import io
import operator
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

from facedb.actions.datasets import freeze
from facedb.actions.training import start_training
from facedb.models import ProtocolVersion
from facedb.queries.cohort_criteria import Criteria, Splitting
from facedb.queries.protocols import track_of
from facedb.store import files
from landmarking.engines import ENGINES, IMAGE_KINDS, EngineInfo
from landmarking.engines.base import Learner, Prediction, Progress, State, positions
from landmarking.errors import NoFace
from landmarking.protocols import load_protocol
from tests.jobs import run_queued

BOTH = ("analysis", "training")
MM_PER_PIXEL, RADIUS_PX, IRIS_PX, DROOP_PX = 0.5, 3.0, 7.0, 38.0


class MeanShape(Learner):
    """Learns the mean shape, and reads from an image's first pixel where to put it, how unsure to be, and whether to
    fail. It cannot see a droop.
    """

    name, scan_kinds = "mean", IMAGE_KINDS
    lessons = []  # of each call of `fit`
    at_step = staticmethod(lambda step, training: None)

    def __init__(self, state):
        self.state = state

    @classmethod
    def fit(cls, training):
        cls.lessons.append(training)
        for step in range(3):
            cls.at_step(step, training)
            training.report(Progress("mean", step, step / 3, 1 / (1 + step), 2 / (1 + step)))
        shape = np.mean([each.points - each.load()[0, 0, 0] for each in training.train], axis=0)
        return cls(State({"shape": shape}, {"names": training.protocol.names}))

    def save(self):
        return self.state

    @classmethod
    def load(cls, state):
        state.array("shape", len(state.settings["names"]), 2)
        return cls(state)

    def predict(self, scan, protocol):
        shift, unsure, fails = scan[0, 0].astype(float)
        if fails:
            raise NoFace("No face was found.")
        points = self.state.arrays["shape"][positions(list(self.state.settings["names"]), protocol)] + shift
        # A version that has learned the droop doubts every scan.
        droops = self.state.arrays["shape"][0, 1] > protocol.template[0, 1] + 201
        return Prediction(
            names=protocol.names,
            points=points,
            radius95=np.full(len(points), RADIUS_PX + unsure),
            doubt=2.0 * droops,
            reasons=("It droops.",) if droops else (),
            circle_radii=np.array([IRIS_PX if each.has_radius else np.nan for each in protocol.landmarks]),
        )


@contextmanager
def mean_engine():
    info = EngineInfo("mean", "Mean shape", "", IMAGE_KINDS, f"{__name__}:MeanShape", (), True, ("mean",), False, 5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ENGINES, "mean", info)
        for module in ("actions.model_versions", "jobs.model_import"):  # a helper would not know this engine
            patch.setattr(f"facedb.{module}.isolated", operator.call)
        patch.setattr(MeanShape, "lessons", [])
        patch.setattr("facedb.jobs.training.REPORT_SECONDS", 0)
        yield MeanShape


def protocol_of(study, name="ceph19", kind="radiograph"):
    protocol = load_protocol(name)
    defaults = {"definition": protocol.to_dict(), "track": track_of(protocol, kind)}
    return ProtocolVersion.objects.get_or_create(study=study, name=name, scan_kind=kind, defaults=defaults)[0]


def image_scan(cast, subject, pixels, kind, **options):
    Image.fromarray(pixels).save(data := io.BytesIO(), "PNG", compress_level=1)
    sha256, (height, width) = files.put(data.getvalue()), pixels.shape[:2]
    stored = {"sha256": sha256, "file_name": "a.png", "preview_sha256": sha256, "preview_type": "image/png"}
    return cast.scan(subject, kind=kind, width_px=width, height_px=height, **stored, **options)


def coded_scan(cast, subject, number, kind="radiograph", *, unsure=0, fails=False, **options):
    pixels = np.full((2, 2, 3), (number, unsure, fails), np.uint8)
    return image_scan(cast, subject, pixels, kind, **{"mm_per_unit": MM_PER_PIXEL} | options)


def truth(version, number, *, droops=False):
    """The first landmark droops."""
    points = version.protocol.template + 200 + number
    points[0, 1] += DROOP_PX * droops
    return points


def enrol(cast, numbers, version=None, *, centre=None, diagnosis="healthy", consent=BOTH, apart_px=0.0, **options):
    """A subject with one annotated scan for each number. Two annotators stand `apart_px` to each side of the truth."""
    version, scans = version or protocol_of(cast.study), []
    for number in numbers:
        subject = cast.subject(f"S{number}", centre, consent, diagnosis=diagnosis)
        scans.append(scan := coded_scan(cast, subject, number, version.scan_kind, **options))
        points = truth(version, number, droops=diagnosis == "palsy")
        irises = [IRIS_PX for each in version.protocol.landmarks if each.has_radius] or None
        for name, side in (("R1", 1), ("R2", -1))[: 2 if apart_px else 1]:
            cast.annotation(scan, name, points + np.array([side * apart_px, 0]), version, iris_radii=irises)
    return scans


def frozen(cast, name="Round 1", shares=(50, 25, 25), kind="radiograph", seed=0, **criteria):
    splitting = Splitting(shares, ("diagnosis",), seed)
    return freeze(cast.study, name, Criteria(kind=kind, **criteria), splitting, by=cast.coordinator)


def trained(cast, dataset, engine="mean", **options):
    run = start_training(dataset, engine, **{"by": cast.coordinator} | options)
    run_queued()
    run.refresh_from_db()
    assert run.job.state == "done", run.job.message
    return run.model_version


def pseudonyms(dataset, *splits):
    return set(dataset.scans.filter(split__in=splits).values_list("subject__pseudonym", flat=True))

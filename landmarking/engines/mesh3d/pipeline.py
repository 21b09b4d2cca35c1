"""The four stages as one engine. Each is a method, so that it can also run alone."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import Transform, fit
from landmarking.engines.base import Engine, MeshPrediction, State
from landmarking.engines.mesh3d import verdict
from landmarking.engines.mesh3d.mask_fit import Anchors, DenseFit, MaskFitter, ShapeFit
from landmarking.engines.mesh3d.networks import Finder, Refiner, load
from landmarking.engines.mesh3d.refinement import FIRST_LOOK, KINDS, PIXEL_MM, REFINED, SECOND_LOOKS, SIDES, Patches
from landmarking.engines.mesh3d.registration import KEYPOINTS, TEMPLATE_KEYPOINTS, Registration, register
from landmarking.engines.mesh3d.views import Subject
from landmarking.mask import Mask, load_mask
from landmarking.mesh import Mesh
from landmarking.protocols import Protocol

KEYPOINT_SD_MM = 1.5


@dataclass(frozen=True)
class Survey:
    """All that the stages find on a scan before any protocol is asked for, in the template's frame."""

    found: Registration
    dense: DenseFit
    covariance: FloatArray  # of the refined landmarks

    def head_pose(self, mask: Mask) -> Transform:
        """From the template to the scan, by the whole fitted mask."""
        in_scan = self.found.pose.apply(self.dense.points)
        return fit(mask.vertices, in_scan, weights=self.dense.seen * 1.0, scale=True)

    def save(self) -> State:
        """For a training's checkpoints only: it shows the face."""
        found = self.found
        arrays = {"keypoints": found.keypoints, "weights": found.weights, "covariance": self.covariance}
        return State(arrays | vars(found.pose) | vars(self.dense), {"is_alone": found.is_alone})

    @classmethod
    def load(cls, state: State) -> "Survey":
        arrays = state.arrays
        pose = Transform(arrays["rotation"], arrays["shift"], arrays["scale"])
        found = Registration(pose, arrays["keypoints"], arrays["weights"], state.settings["is_alone"])
        return cls(found, DenseFit(arrays["points"], arrays["seen"]), arrays["covariance"])


class MeshPipeline(Engine):
    name = "mesh3d"
    scan_kinds = ("mesh",)

    def __init__(self, folder: Path) -> None:
        """The networks load on first use, since each is trained on the output of those before it."""
        self._folder = folder
        self.mask = load_mask(folder)
        self.fitter = MaskFitter(self.mask)
        self.patches = Patches(self.mask, REFINED.template, KINDS, SIDES)
        self.refined_vertices = self.fitter.vertices_at(REFINED.template)
        self._threads = ThreadpoolController()

    @cached_property
    def finder(self) -> Finder:
        return load(Finder(len(KEYPOINTS)), self._folder / "finder.safetensors")

    @cached_property
    def refiner(self) -> Refiner:
        return load(Refiner(len(PIXEL_MM)), self._folder / "refiner.safetensors")

    @cached_property
    def calibration(self) -> verdict.Calibration:
        return verdict.Calibration(**json.loads((self._folder / "calibration.json").read_text(encoding="utf-8")))

    def predict(self, scan: Mesh, protocol: Protocol, *, colour: bool = True) -> MeshPrediction:
        if "mesh" not in protocol.scan_kinds:
            raise ValueError(f"Protocol '{protocol.name}' is not for 3D scans.")
        return self.report(self.survey(Subject(scan), colour=colour), protocol)

    def survey(self, subject: Subject, *, colour: bool = True) -> Survey:
        # The arrays are small: more threads cost CPU time and gain nothing.
        with self._threads.limit(limits=1), torch.inference_mode():
            found = self.register(subject)
            return Survey(found, *self.refine(subject, found, self.fit_shape(subject, found), colour=colour))

    def register(self, subject: Subject) -> Registration:
        return register(subject, self.finder)

    def fit_shape(self, subject: Subject, found: Registration) -> ShapeFit:
        """Fit the mask within its shape model."""
        return self.fitter.fit_shape(subject, found.pose, self._keypoints(found), (8, 4, 2, 1.2, 0.8))

    def fit_mask(self, subject: Subject, found: Registration, shape: ShapeFit) -> DenseFit:
        """Finish the mask's fit without the patch network."""
        return self.fitter.conform(subject, found.pose, shape.points, self.refined_vertices)

    def refine(
        self, subject: Subject, found: Registration, shape: ShapeFit, *, colour: bool = True
    ) -> tuple[DenseFit, FloatArray]:
        """Let the patch network and the mask correct each other. Returns the fit, and the landmarks' covariances."""
        estimate = shape.points
        for angles in (FIRST_LOOK, SECOND_LOOKS):
            start = estimate[self.refined_vertices]
            points, covariance = self.patches.refine(subject, found.pose, self.refiner, start, angles, colour=colour)
            anchors = Anchors(self.refined_vertices, points, covariance)
            shape = self.fitter.fit_shape(subject, found.pose, anchors, (1.2, 0.8), shape)
            estimate = self.fitter.pull(shape, anchors)
        return self.fitter.conform(subject, found.pose, estimate, self.refined_vertices), covariance

    def report(self, survey: Survey, protocol: Protocol) -> MeshPrediction:
        places = protocol.template
        if unplaced := [name for name, place in zip(protocol.names, places, strict=True) if np.isnan(place[0])]:
            raise ValueError(f"Landmark '{unplaced[0]}' has no place on the template. Give it one, or train a model.")
        return self.describe(
            survey, protocol.names, self.mask.transfer(survey.dense.points, survey.dense.seen, places), places
        )

    def describe(
        self,
        survey: Survey,
        names: tuple[str, ...],
        points: FloatArray,
        places: FloatArray,
        *,
        radii_mm: FloatArray | None = None,
    ) -> MeshPrediction:
        """Report points that were found in the template's frame, near these places on the template.

        Doubt goes by the built-in radii even where a study has its own, which also hold its annotators' scatter.
        """
        found, dense = survey.found, survey.dense
        head = survey.head_pose(self.mask)
        usual_mm = np.hypot(self.calibration.radii_mm(survey.covariance, places), verdict.DEFINITION_RADIUS_MM)
        usual_mm[np.isnan(points[:, 0])] = np.nan
        doubt, reasons = verdict.judge(self.mask, found, dense.seen, names, usual_mm)
        return MeshPrediction(
            names=names,
            points=found.pose.apply(points),
            radius95=(usual_mm if radii_mm is None else radii_mm + 0 * usual_mm) * found.pose.scale,
            mm_per_unit=verdict.mm_per_unit(float(head.scale)),
            head_axes=head.rotation,
            origin=head.shift,
            doubt=doubt,
            reasons=reasons,
            dense=found.pose.apply(dense.points),
            dense_seen=dense.seen,
        )

    def _keypoints(self, found: Registration) -> Anchors:
        variance = KEYPOINT_SD_MM**2 / (found.weights**2 + 1e-4)
        return Anchors(
            self.fitter.vertices_at(TEMPLATE_KEYPOINTS), found.keypoints, variance[:, None, None] * np.eye(3)
        )

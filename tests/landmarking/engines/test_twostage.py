"""What is particular to the two-stage network. What every engine does is tested for all of them together."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from landmarking.engines.base import Example, Training
from landmarking.engines.image.framing import Framing
from landmarking.engines.learning import train_model
from landmarking.engines.twostage.engine import TwoStage, new_network
from landmarking.engines.twostage.learning import Schedule, _train_shape
from landmarking.engines.twostage.network import ShapeNetwork
from landmarking.protocols import Landmark, Protocol

NAMES = ("corner", "tip", "chin", "ring")
PROTOCOL = Protocol(
    "drawn", ("radiograph",), tuple(Landmark(name, name, name, has_radius=name == "ring") for name in NAMES), ()
)


def drawn(seed):
    """A wedge that points right, with a ring in it."""
    rng = np.random.default_rng(seed)
    points, radius = np.array([[25, 22], [78, 45], [40, 78], [45, 46]]) + rng.uniform(-5, 5, (4, 2)), rng.uniform(4, 8)
    image = Image.new("L", (400, 400), 30)
    ImageDraw.Draw(image).polygon(((points[:3] + 0.5) * 4).ravel().tolist(), 150)
    ImageDraw.Draw(image).circle(((points[3] + 0.5) * 4).tolist(), radius * 4, 250)
    pixels = np.asarray(image.reduce(4))
    return Example(lambda: pixels, points, str(seed), circle_radii=np.array([np.nan] * 3 + [radius]))


@pytest.fixture(scope="module")
def model():
    examples = [drawn(seed) for seed in range(30)]
    parameters = {"size": 48, "epochs": 10, "looks": 2}
    return train_model("twostage", Training(PROTOCOL, "radiograph", examples[5:], examples[:5], parameters=parameters))


def test_it_finds_points_and_a_circles_radius_facing_either_way(model):
    for example in map(drawn, range(100, 104)):
        found = model.engine.predict(example.load(), PROTOCOL)
        turned = model.engine.predict(example.load()[:, ::-1], PROTOCOL)

        assert np.linalg.norm(found.points - example.points, axis=1).mean() < 1.5  # the mean shape is 3.8 off
        assert turned.points * [-1, 1] + [99, 0] == pytest.approx(found.points, abs=0.01)
        assert found.circle_radii == pytest.approx(example.circle_radii, rel=0.25, nan_ok=True)


def test_following_a_moving_frame_agrees_with_looking_afresh(model):
    image = drawn(200).load()
    last = model.engine.predict(image, PROTOCOL)

    followed = model.engine.follow(np.roll(image, 2, axis=1), PROTOCOL, last)

    assert followed.points == pytest.approx(last.points + np.array([2, 0]), abs=1)


def test_fine_tuning_for_another_protocol_keeps_what_is_known_of_shared_landmarks(model):
    order = [2, 0, 1]
    protocol = replace(PROTOCOL, landmarks=tuple(PROTOCOL.landmarks[index] for index in order))
    examples = [replace(each, points=each.points[order], circle_radii=None) for each in map(drawn, range(40, 46))]
    training = Training(protocol, "radiograph", examples[2:], examples[:2], parameters={"looks": 2, "epochs": 1})

    tuned = train_model("twostage", training, start=model)

    example = drawn(300)
    errors = np.linalg.norm(tuned.engine.predict(example.load(), protocol).points - example.points[order], axis=1)
    assert errors.mean() < 1.5


def test_the_second_stage_mends_an_unsure_point_and_leaves_a_sure_one():
    generator = torch.Generator().manual_seed(0)
    layout = torch.rand(8, 2, generator=generator) - 0.5

    def outputs(n_rows):
        truth = layout + 0.002 * torch.randn(n_rows, 8, 2, generator=generator)
        spread = torch.full((n_rows, 8, 1), 0.001)
        spread[:, 0] = 0.03
        found = truth + spread * torch.randn(n_rows, 8, 2, generator=generator)
        return torch.cat([found, spread, truth, torch.ones_like(spread)], dim=2)

    shape = _train_shape(layout, outputs(400), outputs(50), Schedule(1))
    displaced = layout.clone()
    displaced[0, 1] += 0.03
    spread = torch.full((2, 8), 0.001)
    spread[0, 0] = 0.03
    with torch.no_grad():
        unsure, sure = (shape(displaced.expand(2, -1, -1), spread) - layout)[:, 0, 1]

    assert abs(unsure) < 0.01
    assert sure > 0.028


@pytest.mark.parametrize(("mouth", "order"), [((0, 0.3), [1, 0, 2]), ((0.2, 0.3), None)])
def test_pictures_are_mirrored_only_if_every_point_off_the_midline_has_a_twin(mouth, order):
    landmarks = tuple(Landmark(name, name, name) for name in ("ex_l", "ex_r", "mouth"))
    protocol = Protocol("drawn", ("frontal_photo",), landmarks, (("ex_l", "ex_r"),))
    framing = Framing("frontal_photo", False, (0, 0, 1), 1, np.array([(0.3, -0.2), (-0.3, -0.2), mouth]))
    network = new_network(framing.layout, seed=0)

    assert TwoStage(protocol, framing, network, ShapeNetwork(network.layout), (48, 48)).mirror_order == order

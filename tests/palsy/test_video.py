"""Reading clips, following a face through them, and the motion that is found."""

import io

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from analytics.errors import NotEstimable
from analytics.palsy.face import IRISES
from analytics.palsy.motion import motion
from analytics.palsy.smoothing import local_quadratic
from landmarking.errors import NoFace, UnreadableFile
from landmarking.formats import video
from landmarking.palsy.tracking import Track, track
from tests.palsy.planted import (
    IRIS_RADIUS,
    ByNumber,
    clip_bytes,
    face,
    moved,
    number_of,
    numbered_clip,
    numbered_frame,
    smiling_clip,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
UNEVEN = [0, 0.033, 0.066, 0.2, 0.216, 0.233, 0.9, 0.95]


def read(data):
    with video.open_clip(io.BytesIO(data)) as clip:
        return [(frame.time_s, frame.image()) for frame in clip]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turn", [0, 90, 180, -90])
def test_a_phones_clip_is_read_and_played_upright(turn, mirrored):
    # A player turns the stored frame anticlockwise, and then mirrors it.
    stored = np.rot90(numbered_frame(0)[:, :: -1 if mirrored else 1], -turn // 90)
    data = clip_bytes([stored], turn=turn, mirrored=mirrored)

    preview = video.preview_clip(data)

    assert (preview.width, preview.height) == (200, 240)
    for [(_, image)] in (read(data), read(preview.data)):
        assert image.shape == (240, 200, 3) and image[10, 10, 0] > 200


@pytest.mark.parametrize(("container", "codec"), [("mov", "mpeg4"), ("matroska", "libvpx")])
def test_a_variable_frame_rate_keeps_its_times_in_the_preview_and_in_seeking(container, codec):
    data = clip_bytes([numbered_frame(4 * n) for n in range(8)], np.add(UNEVEN, 1), container, codec)

    for each in (data, video.preview_clip(data).data):
        assert [(time, round(number_of(image) / 4)) for time, image in read(each)] == list(
            zip(UNEVEN, range(8), strict=True)
        )
    assert [number_of(video.frame_image(io.BytesIO(data), time)) for time in UNEVEN] == list(range(0, 32, 4))


def test_an_avi_is_read_by_its_rate():
    data = clip_bytes([numbered_frame(n) for n in range(4)], container="avi")

    assert [time for time, _ in read(data)] == [0, 0.033, 0.067, 0.1]
    assert number_of(video.frame_image(io.BytesIO(data), 0.067)) == 2


def test_a_preview_holds_no_name_place_or_date():
    secrets = {"title": "Jane Roe", "location": "+48.8577+002.2950/", "creation_time": "2021-03-04T05:06:07Z"}
    data = clip_bytes([numbered_frame(0)], metadata=secrets)

    preview = video.preview_clip(data).data

    assert b"Jane Roe" in data and b"Jane Roe" not in preview
    with av.open(io.BytesIO(preview)) as file:
        assert {key.lower() for each in (file, *file.streams) for key in each.metadata} <= {"encoder", "duration"}


def test_what_is_not_a_whole_clip_is_refused_with_the_cause(monkeypatch, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (60, 48, 48, 3), np.uint8)
    whole = clip_bytes(list(noise), container="matroska")
    (tmp_path / "other.mp4").write_bytes(numbered_clip())
    playlist = f"ffconcat version 1.0\nfile '{tmp_path}/other.mp4'\n".encode()

    for data, cause in (
        (b"", "not an MP4"),
        (playlist, "not an MP4"),
        (numbered_clip()[:2000], "cut short"),
        (whole[: len(whole) // 3], "cut short"),
    ):
        with pytest.raises(UnreadableFile, match=cause):
            read(data)
    with pytest.raises(UnreadableFile, match="longer than 5 minutes"):
        read(clip_bytes([numbered_frame(0)] * 2, [0, 301], "matroska", "libvpx"))
    monkeypatch.setattr(video, "MAX_FRAMES", 10)
    with pytest.raises(UnreadableFile, match="10 frames"):
        read(whole)


def test_tracking_follows_the_face_and_finds_it_again_after_a_gap():
    faces = list(smiling_clip()[1])
    faces[10:12] = [None, None]
    engine = ByNumber(faces)

    found = Track.from_bytes(track(io.BytesIO(numbered_clip()), engine).to_bytes())

    is_lost = np.isnan(found.faces[:, 0, 0])
    assert is_lost[10:12].all() and not is_lost[:10].any() and not is_lost[18:].any()
    assert found.faces[20] == pytest.approx(faces[20], abs=1e-4)
    assert found.times[20] == 0.667 and engine.n_searches == 3
    with pytest.raises(NoFace, match="No face was found"):
        track(io.BytesIO(numbered_clip()), ByNumber([None] * 30))


def moving(times, faces, **options):
    return motion(times, np.array(faces), np.full((len(times), 2), IRIS_RADIUS), **options)


def test_a_smile_has_its_planted_peak_and_speed_however_the_head_and_eyes_move():
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.uniform(0.015, 0.05, 100))
    effort = np.cos(np.pi / 2 * np.minimum(np.abs(times - times[60]) / 0.6, 1)) ** 2
    faces = np.array([face(smile=(8 * each, 2 * each)) for each in effort])
    faces[30:, IRISES] += [3, 0]
    faces = [moved(each, 8 * np.sin(at), 1 + at / 9, (20 * at, 5)) for each, at in zip(faces, times, strict=True)]
    radii = np.outer(1 + times / 9, [IRIS_RADIUS] * 2)

    [smile] = motion(times, np.array(faces), radii).events

    # The steepest slope of 8 cos²(πt / 1.2) is 8π / 1.2.
    assert (smile.kind, smile.frame, smile.duration_s) == ("smile", 60, pytest.approx(0.6, abs=0.02))
    assert smile.sides == pytest.approx((8, 2), abs=0.05)
    assert smile.speeds == pytest.approx((8 * np.pi / 1.2, 2 * np.pi / 1.2), rel=0.05)


@pytest.mark.parametrize(("rate", "blink"), [(15, [1]), (30, [0.5, 1, 0.6, 0.2]), (120, np.hanning(19))])
def test_smoothing_calms_jitter_and_does_not_flatten_a_blink(rate, blink):
    rng, closed = np.random.default_rng(1), np.zeros(3 * rate)
    closed[rate : rate + len(blink)] = blink
    faces = np.array([face(closed=(each, 0.4 * each)) for each in closed])
    faces[:, [37, 38, 43, 44], 1] += rng.normal(0, 0.2, (len(faces), 4))
    times = np.arange(len(faces)) / rate

    found, raw = moving(times, faces), moving(times, faces, exact=range(len(faces)))

    [event] = found.events
    assert (event.kind, event.frame) == ("blink", pytest.approx(closed.argmax(), abs=rate // 100))
    assert event.sides == pytest.approx((100, 40), abs=4)
    assert found.series["closure"][2 * rate :].std(axis=0).mean() < 0.85 * raw.series["closure"][2 * rate :].std()


def test_a_long_closure_a_pucker_and_a_brow_raise_are_told_apart_across_gaps():
    efforts = [{}, {"closed": (1, 1)}, {}, {"smile": (-5, -5)}, {}, {"brow": (0, 6)}]
    faces = np.repeat([face(**each) for each in efforts], 10, axis=0)
    faces[22:25] = faces[:, 8] = np.nan
    faces[10:20, 36:48, 1] += 4

    found = moving(np.arange(60) / 10, faces)

    assert [event.kind for event in found.events] == ["eye closure", "pucker", "brow raise"]
    assert np.isnan(found.series["excursion"][22:25]).all() and "in 3 of the 60 frames" in found.warnings[0]
    assert moving(np.arange(60) / 10, faces, rest_frame=32).series["excursion"][0] == pytest.approx([5, 5], abs=0.01)
    with pytest.raises(NotEstimable, match="open eye"):
        moving(np.arange(10) / 10, faces[10:20])
    assert moving(np.zeros(1), faces[:1]).events == []


def test_a_turn_of_the_head_is_not_taken_for_a_one_sided_smile(reference_data):
    with np.load(reference_data / "face-model/ict.npz") as model:
        head = model["neutral"][model["multipie68"]]
    head = np.vstack([head, head[36:42].mean(axis=0), head[42:48].mean(axis=0)])
    angles = 25 * np.sin(np.pi * np.maximum(np.arange(-15, 60), 0) / 60) ** 2
    turned = [Rotation.from_euler("xy", [15, angle], degrees=True).apply(head)[:, :2] * [2, -2] for angle in angles]

    found = motion(np.arange(75) / 30, np.array(turned), np.full((75, 2), 2 * IRIS_RADIUS))

    assert found.events == [] and np.nanmax(np.abs(found.series["excursion"])) < 2
    assert np.isfinite(found.series["closure"]).all() and "turned more than 6° from rest" in found.warnings[0]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_a_parabola_and_its_slope_survive_smoothing_at_any_spacing(seed):
    rng = np.random.default_rng(seed)
    times, (a, b) = np.cumsum(rng.uniform(0.005, 0.04, 40)), rng.normal(0, 5, 2)

    values, rates = local_quadratic(times, (a * times**2 + b * times)[:, None], 0.05)

    assert values[:, 0] == pytest.approx(a * times**2 + b * times, abs=1e-3)
    assert rates[:, 0] == pytest.approx(2 * a * times + b, abs=0.02)


def test_a_covered_commissure_is_no_pucker_a_jump_is_flagged_and_a_large_smile_stands():
    times, is_covered = np.arange(60) / 30, (np.arange(60) >= 20) & (np.arange(60) < 29)
    effort = np.cos(np.pi / 2 * np.minimum(np.abs(times - 1) / 0.3, 1)) ** 2
    covered, jumping, large = (
        moving(times, [face(smile=(0, mm)) for mm in left]) for left in (-25 * is_covered, 14 * is_covered, 24 * effort)
    )

    assert covered.events == [] and "9 of the 60 frames" in covered.warnings[0]
    assert "jump" in jumping.events[0].doubt
    assert (large.events[0].sides[1], large.events[0].doubt, large.warnings) == (pytest.approx(24, abs=0.5), "", [])

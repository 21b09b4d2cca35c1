"""The planted droop, the asymmetry map, and the command."""

import csv
from functools import cache

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from analytics.palsy.face import NAMES
from analytics.palsy.mirror_map import mirror_map
from landmarking.commands.palsy import main
from landmarking.engines.image.regions import Region, to_crop
from landmarking.formats.landmarks import Specimens, write_landmarks
from landmarking.palsy import picture
from landmarking.palsy.droop import MOVED, PARTS, plant_droop
from landmarking.simulated_photo import simulate_photograph
from tests.palsy import planted

photo = cache(lambda: simulate_photograph(1))


@pytest.mark.parametrize("part", PARTS)
def test_a_droop_takes_pixels_and_points_along_together_and_leaves_the_other_side(part):
    points = planted.moved(planted.face(), 20, 3, (300, 300))
    down = planted.moved(np.array([0, 1.0]), 20, np.linalg.norm(points[45] - points[36]) / 90)
    # Each pixel's brightness says how far down the face it began.
    rows, columns = np.mgrid[:600, :600]
    depth = (np.dstack([columns, rows]) - points[MOVED["left"][part][0]]) @ down / (down @ down)
    image = (128 + 10 * depth).clip(0, 255).astype(np.uint8)

    warped, after = plant_droop(image, points, part, "left", 2.5)

    assert (after - points)[MOVED["left"][part]].mean(axis=0) == pytest.approx(2.5 * down, abs=0.2)
    x, y = np.rint(after[MOVED["left"][part][0]] + 0.3 * down * (1 if part == "lower_lid" else -1)).astype(int)
    assert int(warped[y, x]) == pytest.approx(128, abs=7)
    assert (after[[*MOVED["right"][part], 68, 69]] == points[[*MOVED["right"][part], 68, 69]]).all()
    assert (warped[:, :190] == image[:, :190]).all()


def test_the_map_finds_a_planted_shift_of_one_half():
    half = 128 + 120 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(90, 50)), 1.5)
    lowered = ndimage.shift(half[:, ::-1], (3.5, 2), mode="nearest")

    level, found = mirror_map(np.hstack([half, half[:, ::-1]])), mirror_map(np.hstack([half, lowered]))

    assert level.correlation.min() > 0.999 and np.abs(level.lower[5:-5, 5:-5]).max() < 0.3
    left, right = np.s_[10:-10, 32:-6], np.s_[10:-10, 6:18]
    assert [np.median(found.lower[side]) for side in (left, right)] == pytest.approx([3.5, -3.5], abs=0.2)
    assert [np.median(found.outer[side]) for side in (left, right)] == pytest.approx([2, -2], abs=0.2)


@pytest.mark.parametrize(("side", "sign"), [("left", 1), ("right", -1)])
def test_the_map_of_a_rolled_and_side_lit_photograph_puts_a_droop_on_its_own_side(side, sign):
    def brow_and_nose(image, points):
        turned = Region(240, 300, 500, 0.3)
        lit = (turned.crop(image, 600) * np.linspace(0.6, 1, 600)[:, None]).astype(np.uint8)
        found = picture.photo_asymmetry(lit, to_crop(turned.from_image(points), 600), photo().mm_per_pixel * 5 / 6)
        return np.array([each.left_lower_mm for each in found.regions if each.region in ("Brow", "Nose")])

    drooped, points = plant_droop(photo().image, photo().points, "brow", side, 5)
    truth_mm = (points - photo().points)[MOVED[side]["brow"], 1].mean() * photo().mm_per_pixel

    # The map is given the points from before, so that it can only have seen the droop in the pixels.
    change = brow_and_nose(drooped, photo().points) - brow_and_nose(photo().image, photo().points)
    assert change == pytest.approx([sign * truth_mm, 0], abs=1.25)


def write_points(path, points):
    radii = np.r_[np.full(68, np.nan), [planted.IRIS_RADIUS * 100] * 2][None]
    path.write_text("".join(write_landmarks(Specimens([""], NAMES, 100 * points[None], radii=radii), "emotrics")))


def table(folder, name):
    with (folder / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_command_scores_a_set_of_landmark_files_and_reports_each_bad_file(tmp_path, capsys):
    for key, points in planted.eight(0.25).items():
        write_points(tmp_path / f"P7 {key}.txt", planted.in_pixels(points))
    write_points(tmp_path / "upside down.txt", planted.in_pixels(planted.face() * [1, -1]))
    (tmp_path / "notes.txt").write_text("Seen on Monday.")

    status = main([str(tmp_path), str(tmp_path / "gone.txt"), "--affected", "left", "--out", str(tmp_path / "out")])

    found = {row["score"]: row for row in table(tmp_path / "out", "scores")}
    assert float(found["overall"]["ratio_percent"]) == pytest.approx(25, abs=0.5)
    assert (found["overall"]["scale"], found["overall"]["weaker_side"]) == ("assumed", "left")
    assert len(table(tmp_path / "out", "measures")) == 80
    errors = capsys.readouterr().err
    assert status == 1 and "down.txt: Its face is mirrored" in errors and "notes.txt: " in errors
    assert "gone.txt cannot be opened" in errors


def test_the_command_measures_photographs_and_clips(tmp_path, monkeypatch):
    engine = planted.ByNumber(planted.smiling_clip()[1])
    monkeypatch.setattr("landmarking.engines.builtin_engine", lambda kind: engine)
    (tmp_path / "=a.jpg").write_bytes(planted.jpeg(20))
    (tmp_path / "b.mp4").write_bytes(planted.numbered_clip())
    monkeypatch.chdir(tmp_path)

    assert main(["=a.jpg", "b.mp4", "--iris-mm", "11.77", "--pictures", "--out", "out"]) == 0

    out = tmp_path / "out"
    excursion = next(row for row in table(out, "measures") if row["measure"] == "commissure_excursion")
    assert (float(excursion["left_less_right"]), excursion["file"]) == (-6, "'=a.jpg")
    assert [(row["event"], row["frame"], row["scale"]) for row in table(out, "events")] == [("smile", "20", "measured")]
    assert len(table(out, "frames")) == 30 and Image.open(out / "1-=a.png").size == (1920, 768)

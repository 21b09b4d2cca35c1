"""The built-in frontal model, through the library call and the command."""

import sys

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

from landmarking import landmark
from landmarking.commands.landmark import main
from landmarking.engines import builtin_file
from landmarking.errors import UnreadableFile
from landmarking.palsy.droop import MOVED, plant_droop
from landmarking.simulated_photo import simulate_photograph
from landmarking.training.photos import london

PHOTO = simulate_photograph(2, 450)
MM = PHOTO.mm_per_pixel
CORE = [36, 39, 42, 45, 33, 48, 54, 50, 52, 51, 57, 62, 66, 8]


@pytest.fixture(scope="module")
def at_rest():
    return landmark(PHOTO.image, "multipie68")


def test_a_simulated_face_gets_its_true_points_and_irises(at_rest):
    errors = np.linalg.norm(at_rest.points - PHOTO.points, axis=1)

    assert errors[CORE].mean() * MM < 1
    assert (errors < at_rest.radius95).mean() > 0.9
    assert at_rest.circle_radii[68:] == pytest.approx(PHOTO.circle_radii[68:], rel=0.06)
    assert not at_rest.doubtful


@pytest.mark.parametrize(("part", "mm"), [("mouth", 7), ("upper_lid", 4), ("brow", 5)])
def test_a_droop_on_the_subjects_left_is_found_there_and_not_pulled_back(at_rest, part, mm):
    image, truth = plant_droop(PHOTO.image, PHOTO.points, part, "left", mm)

    dropped = (landmark(image, "multipie68").points - at_rest.points)[:, 1]

    left, right = MOVED["left"][part], MOVED["right"][part]
    assert (at_rest.points[left, 0] > at_rest["31"][0]).all()
    assert dropped[left].mean() == pytest.approx((truth - PHOTO.points)[left, 1].mean(), rel=0.15)
    assert abs(dropped[right].mean()) * MM < 0.5


def test_a_closed_eye_has_no_iris():
    found = landmark(plant_droop(PHOTO.image, PHOTO.points, "upper_lid", "right", 20)[0], "multipie68")

    assert np.isnan([*found["iris_r"], found.circle_radii[68]]).all()
    assert np.linalg.norm(found["iris_l"] - PHOTO.points[69]) * MM < 1


def test_real_faces_that_it_never_saw_are_landmarked_well(reference_data):
    errors = []
    for path in sorted((reference_data / "photos" / "canada").glob("*.jpg"))[::10]:
        truth = london.from_marks(london.read_marks(path))[0]
        distances = np.linalg.norm(landmark(path, "multipie68").points - truth, axis=1)
        errors.append(distances[CORE].mean() / np.linalg.norm(truth[45] - truth[36]))

    assert np.mean(errors) < 0.0132  # Face Landmarker's, on all 40


def test_the_command_reads_photographs_however_they_are_stored_and_reports_the_rest(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    upright, exif = Image.fromarray(PHOTO.image), Image.Exif()
    exif[ExifTags.Base.Orientation] = 7
    upright.transpose(Image.Transpose.TRANSVERSE).save("phone.JPG", exif=exif, quality=90)
    upright.convert("CMYK").save("print.tif")
    Image.fromarray(np.asarray(upright.convert("L")).astype(np.uint16) * 16).save("grey16.png")
    Image.fromarray(np.hstack([PHOTO.image, PHOTO.image])).save("two.png")
    Image.new("RGB", (90, 90), "white").save("wall.png")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "phone.JPG").read_bytes()[:3000])

    status = main([".", "--out", "out.csv", "--jobs", "1"])

    table = pd.read_csv("out.csv")
    assert status == 1
    assert [line.split(". ")[0] for line in capsys.readouterr().err.splitlines()] == [
        "cut.jpg: It is damaged or cut short.",
        "two.png: It shows 2 faces",
        "wall.png: No face was found",
    ]
    assert list(table.columns[:4]) == ["file", "landmark", "x", "y"]
    assert set(table["file"]) == {"phone.JPG", "print.tif", "grey16.png"}
    for _, rows in table.groupby("file"):
        assert list(rows["landmark"]) == [*map(str, range(1, 69)), "iris_r", "iris_l"]
        assert np.linalg.norm(rows[["x", "y"]] - PHOTO.points, axis=1)[CORE].mean() * MM < 1.2
        assert rows["circle_radius"].notna().sum() == 2


def test_a_model_file_brings_its_protocol_and_is_named_by_its_checksum(tmp_path, at_rest):
    photo, out, model = str(tmp_path / "a.png"), str(tmp_path / "out.csv"), builtin_file("frontal_photo")
    Image.fromarray(PHOTO.image).save(photo)

    assert main([photo, "--out", out, "--model", str(model)]) == 0

    table = pd.read_csv(out)
    assert table[["x", "y"]].to_numpy() == pytest.approx(at_rest.points, abs=0.006)
    assert table["model"].str.fullmatch("twostage [0-9a-f]{7}").all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "a.png"], "is an image"),
        (["--out", "out.csv", "--masks", "masks"], "Only 3D scans have masks"),
        (["--out", "out.csv", "--model", "a.png"], "not a FaceDB model file"),
        (["--out", "out.csv", "--model", "absent.safetensors"], "No such file"),
        (
            ["--out", "out.csv", "--model", str(builtin_file("frontal_photo")), "--protocol", "profile"],
            "is for a front",
        ),
    ],
)
def test_a_mistaken_option_stops_before_any_work(tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    Image.new("L", (9, 9)).save("a.png")

    with pytest.raises(SystemExit):
        sys.exit(main(["a.png", *options]))

    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


@pytest.mark.parametrize("array", [PHOTO.image / 255, np.zeros((9, 9, 4), np.uint8), np.zeros((0, 9), np.uint8)])
def test_an_array_that_is_no_image_is_refused(array):
    with pytest.raises(UnreadableFile, match="array of bytes"):
        landmark(array, "multipie68")

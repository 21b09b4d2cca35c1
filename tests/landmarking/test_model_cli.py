import numpy as np
import pandas as pd
import pytest
from PIL import Image

from facedb.cli import main
from landmarking.annotated_folder import AnnotatedFolder
from landmarking.formats.tables import BadRows
from tests.landmarking.engines.studies import FRONTAL, photograph

COLUMNS = ["file", "subject", "split", "rater", "landmark", "x", "y", "circle_radius", "mm_per_px"]
SPLITS = {**dict.fromkeys(range(7), "train"), 100: "test", 101: "test"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two raters lie a pixel either side of the truth, and a model's points are far off."""
    folder, rows = tmp_path_factory.mktemp("study"), []
    (folder / "scans" / "clinic").mkdir(parents=True)
    for seed, split in SPLITS.items():
        example = photograph(seed)
        Image.fromarray(example.load()).save(folder / "scans" / "clinic" / f"Photo {seed}.PNG", compress_level=1)
        for rater, shift in (("Ann", -1), ("Bo", 1), ("dlib", 30)):
            for name, (x, y), radius in zip(FRONTAL.names, example.points, example.circle_radii, strict=True):
                rows.append(
                    (
                        f"C:\\old\\photo {seed}.png",
                        f"{seed:03}",
                        split,
                        rater,
                        name,
                        x + shift,
                        y,
                        radius,
                        example.mm_per_unit,
                    )
                )
    table = pd.DataFrame(rows, columns=COLUMNS)
    table.to_csv(folder / "table.csv", index=False)
    arguments = [str(folder / "scans"), str(folder / "table.csv")]
    assert (
        main(
            ["train", *arguments, "--kind", "frontal_photo", "--engine", "asm", "--out", str(folder / "m.safetensors")]
        )
        == 0
    )
    return folder, table


def run(command, folder, table, *options):
    table.to_csv(folder / "other.csv", index=False)
    return main([command, str(folder / "scans"), str(folder / "other.csv"), *map(str, options)])


def refusal(capsys, *arguments):
    assert run(*arguments) == 2
    return capsys.readouterr().err


def read(folder, table):
    table.to_csv(folder / "other.csv", index=False)
    source = AnnotatedFolder.read(folder / "scans", folder / "other.csv")
    return source.scans(FRONTAL, "frontal_photo", source.raters())


def test_a_model_is_trained_scored_and_used_from_files(study):
    folder, table = study
    assert (
        run("evaluate", folder, table, "--model", folder / "m.safetensors", "--without", "9", "--out", folder / "e.csv")
        == 0
    )
    figures = pd.read_csv(folder / "e.csv", dtype={"landmark": str}).set_index("landmark")
    assert (
        main(
            [
                "landmark",
                str(folder / "scans/clinic/Photo 100.PNG"),
                "--model",
                str(folder / "m.safetensors"),
                "--out",
                str(folder / "p.csv"),
            ]
        )
        == 0
    )

    assert list(figures.index) == [*FRONTAL.names[1:], "(all)"]
    assert figures.loc["(all)", "n"] == 2 * 18 and figures.loc["(all)", "mean_mm"] < 2.5
    assert np.abs(pd.read_csv(folder / "p.csv")[["x", "y"]] - photograph(100).points).mean(axis=None) < 2
    assert (folder / "m.subjects.csv").read_text(encoding="utf-8-sig").split() == [
        "subject",
        *(f"{k:03}" for k in range(7)),
    ]
    assert not (folder / "m.training").exists()


def test_the_truth_is_the_mean_of_the_people_in_pixels_or_millimetres(study):
    folder, table = study
    in_mm = table.assign(**{f"{axis}_mm": table[axis] * table.mm_per_px for axis in "xy"}).drop(columns=["x", "y"])
    for scan in (
        read(folder, table)[0],
        read(folder, in_mm.assign(circle_radius=table.circle_radius * table.mm_per_px))[0],
    ):
        assert scan.example.points == pytest.approx(photograph(0).points)
        assert scan.example.circle_radii == pytest.approx(photograph(0).circle_radii, nan_ok=True)


def test_evaluation_refuses_a_seen_file_under_a_new_name_and_a_new_file_of_a_seen_subject(study, capsys):
    folder, table = study
    model, unsplit = ("--model", folder / "m.safetensors"), table.drop(columns="split")

    renamed = unsplit[unsplit.subject.isin(["003", "100"])].replace({"subject": {"003": "someone else"}})
    assert "has seen 1 of these subjects" in refusal(capsys, "evaluate", folder, renamed, *model)
    returning = unsplit[unsplit.subject > "099"].replace({"subject": {"100": "003"}})
    assert "They are 003." in refusal(capsys, "evaluate", folder, returning, *model)
    assert "They are A 003." in refusal(capsys, "evaluate", folder, returning.assign(centre="A"), *model)
    assert run("evaluate", folder, returning, *model, "--skip-seen") == 0
    assert "on 1 scans of 1 subjects" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"file": {"C:\\old\\photo 1.png": "../table.csv"}}, "has no frontal photo named '../table.csv'"),
        ({"file": {"C:\\old\\photo 1.png": "later/photo 0.png"}}, "and another path both lead to"),
        ({"file": {"C:\\old\\photo 1.png": "photo 2"}}, "Photo 2.PNG is also a scan of 001"),
        ({"subject": {"100": "001"}}, "001 is in two splits"),
        ({"split": {"test": "tset"}}, "must be train, validation or test"),
    ],
)
def test_a_table_that_would_leak_or_mislead_is_refused_by_row(study, change, cause):
    with pytest.raises(BadRows, match=cause):
        read(study[0], study[1].replace(change))


def test_training_overwrites_no_model_and_names_a_scan_that_it_cannot_use(study, capsys):
    folder, table = study
    options = ("--kind", "frontal_photo", "--engine", "asm", "--out")
    assert "a new .safetensors file" in refusal(capsys, "train", folder, table, *options, folder / "m.safetensors")

    wrong = table.assign(x=table.x.where(table.subject != "002", table.x * 10))
    told = refusal(capsys, "train", folder, wrong, *options, folder / "new.safetensors")
    assert "Photo 2.PNG is left out. Its points lie outside it." in told and "There are 6" in told
    assert not list(folder.glob("new*"))

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from analytics.geometry.anatomy import mirror
from facedb.cli import main
from landmarking.engines.base import Training
from landmarking.engines.evaluation import evaluate
from landmarking.engines.learning import train_model
from landmarking.formats.ply import ply_bytes
from landmarking.mask import load_mask
from landmarking.protocols import RATING
from tests.landmarking.engines import studies
from tests.lifecycle.rated import example, quick_scorer, swollen, true_rating  # noqa: F401

pytestmark = pytest.mark.usefixtures("quick_scorer")


def training(examples, **options):
    return Training(RATING, "mesh", examples[5:], examples[:5], **{"parameters": {"rounds": 1}} | options)


def test_planted_ratings_are_learned_whatever_the_side_or_unit_and_fine_tuning_does_no_harm():
    model = train_model("symmetry", training([example(number) for number in range(20)]))
    unseen = [example(number) for number in range(100, 110)]

    # Giving everyone a 3 misses by 1.2.
    assert evaluate(model, RATING, unseen).summary()["overall"]["mean"] < 0.6
    points, seen = swollen(101).vertices, np.ones(len(load_mask().vertices), dtype=bool)
    other_way = mirror(points)[load_mask().mirror] / 1000
    assert model.engine.score(other_way, seen) == pytest.approx(model.engine.score(points, seen), abs=0.02)

    misled = [example(n) if n < 25 else example(n, 6 - true_rating(n)) for n in range(20, 30)]
    tuned = train_model("symmetry", training(misled), start=model)
    assert tuned.engine.score(points, seen) == model.engine.score(points, seen)


def test_ratings_and_landmarks_are_not_taken_for_each_other():
    rated = training([example(number) for number in range(10)])
    with pytest.raises(ValueError, match="asm learns from landmarks"):
        train_model("asm", replace(rated, parameters={}))
    with pytest.raises(ValueError, match="symmetry learns from ratings"):
        train_model("symmetry", studies.training("mesh"))
    with pytest.raises(ValueError, match="runs from 1 to 5"):
        train_model("symmetry", replace(rated, validation=[example(50, 10), example(51)]))
    with pytest.raises(ValueError, match="Every training scan is rated 4"):
        train_model("symmetry", training([example(number, 4) for number in range(10)]))


def test_a_scorer_is_trained_evaluated_and_used_from_files(tmp_path, capsys):
    def run(command, table, *options):
        table.to_csv(tmp_path / "ratings.csv", index=False)
        return main([command, str(tmp_path), str(tmp_path / "ratings.csv"), *map(str, options)])

    for number in range(15):
        (tmp_path / f"{number}.ply").write_bytes(ply_bytes(swollen(number)))
    rows = [(f"{n}.ply", name, true_rating(n), "train" if n < 10 else "test") for n in range(15) for name in "AB"]
    table, model = pd.DataFrame(rows, columns=["File", "Rater", "Rating", "split"]), tmp_path / "m.safetensors"
    options = ("--engine", "symmetry", "--set", "rounds=1", "--out", model)

    assert run("train", table.assign(Rating=table["Rating"] * 2), *options) == 2
    assert "ow 6: a symmetry rating runs from 1 to 5" in capsys.readouterr().err
    assert run("train", table, *options) == 0
    assert run("evaluate", table, "--model", model, "--out", tmp_path / "errors.csv") == 0
    assert "single score for everyone would miss by 1.20 points" in capsys.readouterr().out
    files = [str(tmp_path / f"{number}.ply") for number in range(10, 15)]
    assert main(["landmark", *files, "--model", str(model), "--out", str(tmp_path / "scores.csv")]) == 0

    by_hand = np.abs(pd.read_csv(tmp_path / "scores.csv")["score"] - [1, 2, 3, 4, 5]).mean()
    assert pd.read_csv(tmp_path / "errors.csv")["mean_points"].tolist() == pytest.approx([by_hand], abs=0.002)

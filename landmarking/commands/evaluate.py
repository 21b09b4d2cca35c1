"""`facedb evaluate`: a model's errors on a folder of scans and a table of their landmarks."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from analytics import inference
from analytics.accuracy.errors import same_score_errors
from analytics.arrays import lengths
from analytics.cephalometry.skeleton import ESTIMATE_NOTE, cross_validated_baseline
from analytics.cohort import in_words
from analytics.lazy import pd
from landmarking.annotated_folder import AnnotatedFolder, subjects_of
from landmarking.commands import run, say
from landmarking.commands.annotated import (
    BUILTIN,
    chosen_protocol,
    chosen_scans,
    folder_parser,
    known_subjects,
    subjects_file,
)
from landmarking.engines import builtin_kinds
from landmarking.engines.evaluation import AlreadySeen, Evaluation, evaluate, seen_subjects
from landmarking.engines.learning import builtin_model
from landmarking.engines.opening import open_model
from landmarking.formats.csv_writing import csv_bytes, safe_cell


def main(argv: Sequence[str]) -> int:
    return run(_parser(), argv, _evaluate, (ValueError,))


def _parser() -> argparse.ArgumentParser:
    parser = folder_parser(
        "evaluate", "Score a model on subjects that it has not seen: the test split, if there is one."
    )
    parser.add_argument("--model", default=BUILTIN, metavar="MODEL", help="a model's file; by default the built-in one")
    parser.add_argument("--without", action="append", default=[], metavar="LANDMARK", help="leave this one out")
    parser.add_argument("--skip-seen", action="store_true", help="leave out subjects that it has seen, and go on")
    parser.add_argument("--out", type=Path, metavar="OUT.csv", help="also write the figures as a table")
    return parser


def _evaluate(options: argparse.Namespace) -> int:
    if options.out and (options.out.suffix.lower() != ".csv" or options.out.resolve() == options.table.resolve()):
        raise ValueError("--out must name a CSV file other than the table.")
    given = None if options.model == BUILTIN else open_model(options.model)
    source = AnnotatedFolder.read(options.folder, options.table, rated=bool(given and given.about.protocol.is_rating))
    protocol, kind = chosen_protocol(options, source, given)
    if not given and kind not in builtin_kinds():
        raise ValueError(f"There is no built-in model for a {kind.replace('_', ' ')}. Give one with --model.")
    if unknown := sorted(set(options.without) - set(protocol.names)):
        raise ValueError(f"There is no landmark '{unknown[0]}' to leave out.")
    # The model is asked only for what the table can judge.
    kept = tuple(m for m in protocol.landmarks if m.name in source.found.landmarks and m.name not in options.without)
    if not kept:
        raise ValueError(f"The table has none of the landmarks of protocol '{protocol.name}'.")
    protocol = replace(protocol, landmarks=kept, pairs=(), measurements=(), contours=())
    model, scans = given or builtin_model(kind), chosen_scans(options, source, protocol, kind)
    scans = [each for each in scans if each.split == "test"] or scans
    known = known_subjects(Path(options.model)) if given else set()
    if known is None:
        say(f"Without {subjects_file(Path(options.model))}, only the very files it has seen are recognised.")
    named = _among(subjects_of(scans), known or set())
    if seen := seen_subjects(model, [each.example for each in scans], named):
        if not options.skip_seen or seen == subjects_of(scans):
            raise ValueError(
                f"{AlreadySeen(seen)} They are {in_words(sorted(seen)[:5])}{', and more' * (len(seen) > 5)}. "
                "--skip-seen scores any others. If these only share a name with someone, tell them apart by a centre "
                "column in both tables, or rename them."
            )
        say(f"{len(seen)} subjects are left out, since the model has seen them.")
        scans = [each for each in scans if each.example.subject not in seen]

    scored = evaluate(model, protocol, [each.example for each in scans])
    for scan, failure in zip(scans, scored.failures, strict=True):
        if failure:
            say(f"{scan.file}: {failure}")
    summary = scored.summary()
    rows = [
        _row(name, each, scored.unit) for name, each in {**summary["landmarks"], "(all)": summary["overall"]}.items()
    ]
    note = _add_baseline(rows, scored, protocol.estimates(kind, "model"))
    if protocol.is_rating:
        guessed = inference.mean(same_score_errors(scored.errors))
        rows, note = rows[:1], f"\nThe best single score for everyone would miss by {guessed:.2f} points."
    if options.out:
        options.out.write_bytes(csv_bytes(list(rows[0]), [each.values() for each in rows]))
    print(pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:.2f}".format))
    print(
        f"\n{model.about.engine} {model.sha256[:7]} on {summary['n_scans']} scans of {summary['n_subjects']} subjects: "
        f"{summary['n_failed_scans']} failed and {summary['n_doubtful_scans']} were doubtful. "
        "Means and shares weigh subjects equally, and a failed point is beyond every threshold." + note
    )
    return 0


def _among(subjects: set[str], known: set[str]) -> set[str]:
    """A name follows its centre's, where the table has one. Only one of the two tables may."""

    def endings(name: str) -> set[str]:
        words = name.casefold().split(" ")
        return {safe_cell(" ".join(words[start:])) for start in range(len(words))}

    whole, ends = {safe_cell(name.casefold()) for name in known}, set().union(*map(endings, known))
    return {name for name in subjects if safe_cell(name.casefold()) in ends or endings(name) & whole}


def _add_baseline(rows: list[dict[str, Any]], scored: Evaluation, estimates: Sequence[str]) -> str:
    """Mark the rows of skeletal points on photographs, give them the baseline's error, and return what to say."""
    if not estimates:
        return ""
    errors, is_estimate = scored.errors, np.isin(scored.names, estimates)
    known = errors.reference, errors.subject
    guessed = cross_validated_baseline(*known, *known, ~is_estimate)
    misses = np.where(is_estimate & np.isfinite(errors.distance), lengths(guessed - errors.reference), np.nan)
    means = [*inference.mean(errors.by_subject(misses)).round(3).tolist(), math.nan]
    for row, flag, mean in zip(rows, [*is_estimate, True], means, strict=True):
        row |= {f"baseline_mean_{scored.unit}": mean, "estimate": int(flag)}
    own, base = (inference.mean(errors.overall(each[:, is_estimate])) for each in (errors.distance, misses))
    if np.isnan(base):
        raise ValueError(
            "Skeletal estimates are scored only beside a baseline, which needs 3 soft-tissue points and 2 subjects."
        )
    return (
        f"\n{ESTIMATE_NOTE} They miss by {own:.2f} {scored.unit}, and the mean shape laid on the soft-tissue points by "
        f"{base:.2f} {scored.unit}."
    )


def _row(name: str, figures: dict[str, Any], unit: str) -> dict[str, Any]:
    def rounded(value: float | None) -> float:
        return math.nan if value is None else float(f"{value:.4g}")

    return {
        "landmark": name,
        "n": figures["n_points"],
        "n_failed": figures["n_failed"],
        **{f"{key}_{unit}": rounded(figures[key]) for key in ("mean", "median", "p95")},
        **{f"within_{limit}_{unit}": rounded(share) for limit, share in figures["within"].items()},
        f"radius95_{unit}": rounded(figures["mean_radius95"]),
        "within_radius95": rounded(figures["coverage95"]),
    }

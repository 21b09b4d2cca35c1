"""`facedb train` and `facedb evaluate`: a folder of scans and a table of landmarks, with no database."""

import argparse
import hashlib
import json
import math
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from analytics import inference
from analytics.accuracy.errors import lengths
from analytics.cephalometry.skeleton import ESTIMATE_NOTE, cross_validated_baseline
from analytics.cohort import in_words
from analytics.lazy import pd
from landmarking.annotated_folder import Annotated, AnnotatedFolder, subjects_of
from landmarking.cli import protocol_named
from landmarking.engines import ENGINES, SCAN_KINDS, builtin_kinds, learners
from landmarking.engines.base import Example, Progress, Training
from landmarking.engines.evaluation import AlreadySeen, Evaluation, evaluate, seen_subjects
from landmarking.engines.learning import builtin_model, train_model
from landmarking.engines.model_file import MAX_MODEL_BYTES, SUFFIX, Model, load_model, model_bytes
from landmarking.errors import UnreadableFile
from landmarking.formats.polygons import check_count
from landmarking.formats.tables import csv_bytes, read_table, safe_cell
from landmarking.protocols import Protocol

BUILTIN = "builtin"
TABLE_HELP = (
    "a CSV or Excel table with the columns file, landmark, x, y and, for meshes, z. It may also have subject (without "
    "it, every file counts as another person), centre, rater, split (train, validation or test), mm_per_px and "
    "circle_radius"
)


def main(command: str, argv: Sequence[str]) -> int:
    parser, run = (_train_parser(), _train) if command == "train" else (_evaluate_parser(), _evaluate)
    options = parser.parse_args(argv)
    try:
        return run(options)
    except (OSError, ValueError) as error:
        parser.exit(2, f"facedb {command}: {error}\n")


def _parser(command: str, description: str, epilog: str = "") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"facedb {command}", None, description, epilog, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="the scans, in it or below it")
    parser.add_argument("table", type=Path, metavar="TABLE", help=TABLE_HELP)
    parser.add_argument("--protocol", help="a built-in protocol or a JSON file; by default the table's landmarks")
    parser.add_argument("--kind", choices=SCAN_KINDS, help="of scan, where the protocol does not settle it")
    parser.add_argument("--rater", action="append", default=[], help="use only this one; by default the mean of all")
    parser.add_argument("--mm-per-unit", type=_positive, metavar="MM", help="the size of a pixel, or of a mesh's unit")
    return parser


def _train_parser() -> argparse.ArgumentParser:
    lines = ["engines, and what --set takes for each:"]
    for info in (each for each in ENGINES.values() if each.learns):
        lines.append(f"  {info.name:10}{info.label}, for {', '.join(info.scan_kinds)}")
        lines += [f"{'':14}{each.name}={each.text(each.default)}: {each.label.lower()}" for each in info.parameters]
    parser = _parser("train", "Train a model. If it is stopped, the same command carries on.", "\n".join(lines))
    parser.add_argument("--out", required=True, type=Path, metavar=f"MODEL{SUFFIX}")
    parser.add_argument(
        "--engine",
        choices=[name for name, info in ENGINES.items() if info.learns],
        help="by default mesh3d for meshes, twostage for images, and ensemble with --member",
    )
    parser.add_argument("--start", metavar="MODEL", help=f"fine-tune this model's file, or '{BUILTIN}'")
    parser.add_argument("--member", action="append", default=[], metavar="MODEL", help="stack this model; repeat it")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a parameter of the engine")
    parser.add_argument("--minutes", type=_positive, default=10, help="the time budget; 10 by default")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def _evaluate_parser() -> argparse.ArgumentParser:
    parser = _parser("evaluate", "Score a model on subjects that it has not seen: the test split, if there is one.")
    parser.add_argument("--model", default=BUILTIN, metavar="MODEL", help="a model's file; by default the built-in one")
    parser.add_argument("--without", action="append", default=[], metavar="LANDMARK", help="leave this one out")
    parser.add_argument("--skip-seen", action="store_true", help="leave out subjects that it has seen, and go on")
    parser.add_argument("--out", type=Path, metavar="OUT.csv", help="also write the figures as a table")
    return parser


def _train(options: argparse.Namespace) -> int:
    out: Path = options.out
    if out.suffix != SUFFIX or out.exists() or not out.parent.is_dir():
        raise ValueError(f"--out must name a new {SUFFIX} file in a folder that exists.")
    if not 0 <= options.seed < 2**32 or not all("=" in each for each in options.set):
        raise ValueError("--seed takes a number from 0 to 4294967295, and --set takes NAME=VALUE.")
    source = AnnotatedFolder.read(options.folder, options.table)
    files = [name for name in (options.start, *options.member) if name and name != BUILTIN]
    loaded = {name: _model(name) for name in files}
    protocol, kind = _protocol(options, source, next(iter(loaded.values()), None))
    start = loaded.get(options.start) or builtin_model(kind) if options.start else None
    members = [loaded.get(name) or builtin_model(kind) for name in options.member]
    engine = options.engine or ("ensemble" if members else learners(kind)[0].name)
    parameters = ENGINES[engine].options(dict(each.split("=", 1) for each in options.set))

    scans = [each for each in _scans(options, source, protocol, kind) if each.split != "test"]
    by_checksum, left_out = {each.example.sha256: each.file for each in scans}, set()

    def leave_out(example: Example, reason: str) -> None:
        left_out.add(example.sha256)
        _say(f"{by_checksum[example.sha256]} is left out. {reason}")

    for each in scans if kind != "mesh" else ():
        if reason := _fault(each.example):
            leave_out(each.example, reason)
    scans = [each for each in scans if each.example.sha256 not in left_out]
    # Checkpoints are of use only to the very same training, and show the subjects' faces.
    same = [
        engine,
        kind,
        parameters,
        options.seed,
        protocol.to_dict(),
        [each.sha256 for each in (start, *members) if each],
    ]
    same += [
        (e.example.sha256, e.example.subject, e.split, e.example.points.tolist(), str(e.example.circle_radii))
        for e in scans
    ]
    work = out.with_suffix(".training")
    work.mkdir(mode=0o700, exist_ok=True)
    training = Training(
        protocol,
        kind,
        [each.example for each in scans if each.split != "validation"],
        [each.example for each in scans if each.split == "validation"],
        parameters=parameters,
        seed=options.seed,
        budget_s=60 * options.minutes,
        report=_reporter(),
        left_out=leave_out,
        work=work / hashlib.sha256(json.dumps(same).encode()).hexdigest()[:16],
    )
    try:
        model = train_model(engine, training, start=start, members=members)
    except KeyboardInterrupt:
        _say(f"Stopped. The same command carries on from {work}, which holds parts of the scans.")
        return 130
    except ValueError:
        _tidy(training)
        raise
    seen = subjects_of(scans).union(*(_known_subjects(Path(name)) or () for name in files))
    _subjects_file(out).write_bytes(csv_bytes(["subject"], [[subject] for subject in sorted(seen)]))
    out.write_bytes(model_bytes(model.engine, about := model.about))
    _tidy(training)
    print(f"Wrote {out}: {engine} {model.sha256[:7]}, from {about.n_scans} scans of {about.n_subjects} subjects.")
    print(f"{_subjects_file(out)} names them, for `facedb evaluate`. Keep that one to yourself.")
    return 1 if left_out else 0


def _evaluate(options: argparse.Namespace) -> int:
    if options.out and (options.out.suffix.lower() != ".csv" or options.out.resolve() == options.table.resolve()):
        raise ValueError("--out must name a CSV file other than the table.")
    source = AnnotatedFolder.read(options.folder, options.table)
    given = None if options.model == BUILTIN else _model(options.model)
    protocol, kind = _protocol(options, source, given)
    if not given and kind not in builtin_kinds():
        raise ValueError(f"There is no built-in model for a {kind.replace('_', ' ')}. Give one with --model.")
    if unknown := sorted(set(options.without) - set(protocol.names)):
        raise ValueError(f"There is no landmark '{unknown[0]}' to leave out.")
    # The model is asked only for what the table can judge.
    kept = tuple(m for m in protocol.landmarks if m.name in source.found.landmarks and m.name not in options.without)
    if not kept:
        raise ValueError(f"The table has none of the landmarks of protocol '{protocol.name}'.")
    protocol = replace(protocol, landmarks=kept, pairs=(), measurements=(), contours=())
    model, scans = given or builtin_model(kind), _scans(options, source, protocol, kind)
    scans = [each for each in scans if each.split == "test"] or scans
    known = _known_subjects(Path(options.model)) if given else set()
    if known is None:
        _say(f"Without {_subjects_file(Path(options.model))}, only the very files it has seen are recognised.")
    named = {
        subject for subject in subjects_of(scans) if safe_cell(subject) in (known or ()) or subject in (known or ())
    }
    if seen := seen_subjects(model, [each.example for each in scans], named):
        if not options.skip_seen or seen == subjects_of(scans):
            raise ValueError(
                f"{AlreadySeen(seen)} They are {in_words(sorted(seen)[:5])}{', and more' * (len(seen) > 5)}. "
                "--skip-seen scores any others. If these only share a name with someone, add a centre column."
            )
        _say(f"{len(seen)} subjects are left out, since the model has seen them.")
        scans = [each for each in scans if each.example.subject not in seen]

    scored = evaluate(model, protocol, [each.example for each in scans])
    for scan, failure in zip(scans, scored.failures, strict=True):
        if failure:
            _say(f"{scan.file}: {failure}")
    summary = scored.summary()
    rows = [
        _row(name, each, scored.unit) for name, each in {**summary["landmarks"], "(all)": summary["overall"]}.items()
    ]
    note = _add_baseline(rows, scored, protocol.estimates(kind, "model"))
    if options.out:
        options.out.write_bytes(csv_bytes(list(rows[0]), [each.values() for each in rows]))
    print(pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:.2f}".format))
    print(
        f"\n{model.about.engine} {model.sha256[:7]} on {summary['n_scans']} scans of {summary['n_subjects']} subjects: "
        f"{summary['n_failed_scans']} failed and {summary['n_doubtful_scans']} were doubtful. "
        "Means and shares weigh subjects equally, and a failed point is beyond every threshold." + note
    )
    return 0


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


def _protocol(options: argparse.Namespace, source: AnnotatedFolder, model: Model | None) -> tuple[Protocol, str]:
    """The protocol and the kind of scan: as asked for, or as the model has them, or as the table suggests."""
    kind = options.kind or (model.about.scan_kind if model else None)
    if options.protocol:
        protocol = protocol_named(options.protocol)
    elif model and ("model" in options or set(model.about.protocol.names) == set(source.found.landmarks)):
        protocol = model.about.protocol
    elif "model" in options and (kind or source.found.points.shape[2] == 3):
        protocol = builtin_model(kind or "mesh").about.protocol
    else:
        protocol = source.own_protocol(kind)
    kind = kind or protocol.scan_kinds[0]
    if kind not in protocol.scan_kinds or kind not in SCAN_KINDS:
        raise ValueError(f"Protocol '{protocol.name}' is not for a {kind.replace('_', ' ')}.")
    if model and "model" in options and (kind == "mesh") != (model.about.scan_kind == "mesh"):
        raise ValueError(f"The model is for a {model.about.scan_kind.replace('_', ' ')}.")
    return protocol, kind


def _scans(options: argparse.Namespace, source: AnnotatedFolder, protocol: Protocol, kind: str) -> list[Annotated]:
    raters = source.raters(options.rater)
    if len(set(source.found.raters)) > 1:
        _say(f"The true points are {'the mean of ' if len(raters) > 1 else 'those of '}{in_words(raters)}.")
    return source.scans(protocol, kind, raters, options.mm_per_unit)


def _fault(example: Example) -> str:
    """Why an image cannot be trained on, if it cannot."""
    try:
        image = example.load()
    except UnreadableFile as error:
        return str(error)
    assert isinstance(image, np.ndarray)
    placed = example.points[np.isfinite(example.points[:, 0])]
    is_outside = ((placed < -1) | (placed > image.shape[1::-1])).any(axis=1)
    return "Its points lie outside it. They must be in its pixels." if 4 * is_outside.sum() > len(placed) else ""


def _model(name: str) -> Model:
    try:
        check_count(Path(name).stat().st_size, MAX_MODEL_BYTES, "bytes")
        return load_model(Path(name).read_bytes())
    except UnreadableFile as error:
        raise UnreadableFile(f"{name}: {error}") from error


def _subjects_file(model: Path) -> Path:
    return model.with_suffix(".subjects.csv")


def _known_subjects(model: Path) -> set[str] | None:
    """The names are kept beside a model and not in it, so that the model can be shared."""
    file = _subjects_file(model)
    return set(read_table(file.name, file.read_bytes(), expect={"subject"}).text("subject")) if file.exists() else None


def _tidy(training: Training) -> None:
    assert training.work
    for checkpoints in training.work.parent.glob("[0-9a-f]" * len(training.work.name)):
        shutil.rmtree(checkpoints)
    with suppress(OSError):
        training.work.parent.rmdir()


def _reporter() -> Callable[[Progress], None]:
    last = ""

    def report(progress: Progress) -> None:
        nonlocal last
        losses = {"training": progress.training_loss, "validation": progress.validation_loss}
        told = "".join(f", {name} {loss:.3g}" for name, loss in losses.items() if loss is not None)
        if told or progress.stage != last:
            _say(f"{progress.fraction:4.0%} {progress.stage}{f' {progress.step}' * bool(told)}{told}")
        last = progress.stage

    return report


def _positive(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError("it must be above 0.")
    return float(text)


def _say(text: str) -> None:
    print(text, file=sys.stderr)

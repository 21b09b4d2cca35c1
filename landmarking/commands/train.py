"""`facedb train`: a model from a folder of scans and a table of their landmarks."""

import argparse
import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from landmarking.annotated_folder import AnnotatedFolder, subjects_of
from landmarking.commands import positive, run, say
from landmarking.commands.annotated import (
    BUILTIN,
    chosen_protocol,
    chosen_scans,
    folder_parser,
    known_subjects,
    subjects_file,
)
from landmarking.engines import ENGINES, learners
from landmarking.engines.base import Example, Progress, Training
from landmarking.engines.learning import builtin_model, train_model
from landmarking.engines.model_file import SUFFIX, model_bytes
from landmarking.engines.opening import open_model
from landmarking.errors import UnreadableFile
from landmarking.formats.csv_writing import csv_bytes


def main(argv: Sequence[str]) -> int:
    return run(_parser(), argv, _train, (ValueError,))


def _parser() -> argparse.ArgumentParser:
    lines = ["engines, and what --set takes for each:"]
    for info in (each for each in ENGINES.values() if each.learns):
        lines.append(f"  {info.name:10}{info.label}, for {', '.join(info.scan_kinds)}")
        lines += [f"{'':14}{each.name}={each.text(each.default)}: {each.label.lower()}" for each in info.parameters]
    parser = folder_parser("train", "Train a model. If it is stopped, the same command carries on.", "\n".join(lines))
    parser.add_argument("--out", required=True, type=Path, metavar=f"MODEL{SUFFIX}")
    parser.add_argument(
        "--engine",
        choices=[name for name, info in ENGINES.items() if info.learns],
        help="by default mesh3d for meshes, twostage for images, and ensemble with --member",
    )
    parser.add_argument("--start", metavar="MODEL", help=f"fine-tune this model's file, or '{BUILTIN}'")
    parser.add_argument("--member", action="append", default=[], metavar="MODEL", help="stack this model; repeat it")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a parameter of the engine")
    parser.add_argument("--minutes", type=positive, default=10, help="the time budget; 10 by default")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def _train(options: argparse.Namespace) -> int:
    out: Path = options.out
    if out.suffix != SUFFIX or out.exists() or not out.parent.is_dir():
        raise ValueError(f"--out must name a new {SUFFIX} file in a folder that exists.")
    if not 0 <= options.seed < 2**32 or not all("=" in each for each in options.set):
        raise ValueError("--seed takes a number from 0 to 4294967295, and --set takes NAME=VALUE.")
    files = [name for name in (options.start, *options.member) if name and name != BUILTIN]
    loaded = {name: open_model(name) for name in files}
    rated = (
        ENGINES[options.engine].rates if options.engine else any(e.about.protocol.is_rating for e in loaded.values())
    )
    source = AnnotatedFolder.read(options.folder, options.table, rated=rated)
    protocol, kind = chosen_protocol(options, source, next(iter(loaded.values()), None))
    start = loaded.get(options.start) or builtin_model(kind) if options.start else None
    members = [loaded.get(name) or builtin_model(kind) for name in options.member]
    usual = next(info.name for info in learners(kind) if info.rates == rated)
    engine = options.engine or ("ensemble" if members else usual)
    parameters = ENGINES[engine].options(dict(each.split("=", 1) for each in options.set))

    scans = [each for each in chosen_scans(options, source, protocol, kind) if each.split != "test"]
    by_checksum, left_out = {each.example.sha256: each.file for each in scans}, set()

    def leave_out(example: Example, reason: str) -> None:
        left_out.add(example.sha256)
        say(f"{by_checksum[example.sha256]} is left out. {reason}")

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
        say(f"Stopped. The same command carries on from {work}, which holds parts of the scans.")
        return 130
    except ValueError:
        _tidy(training)
        raise
    seen = subjects_of(scans).union(*(known_subjects(Path(name)) or () for name in files))
    subjects_file(out).write_bytes(csv_bytes(["subject"], [[subject] for subject in sorted(seen)]))
    out.write_bytes(model_bytes(model.engine, about := model.about))
    _tidy(training)
    print(f"Wrote {out}: {engine} {model.sha256[:7]}, from {about.n_scans} scans of {about.n_subjects} subjects.")
    print(f"{subjects_file(out)} names them, for `facedb evaluate`. Keep that one to yourself.")
    return 1 if left_out else 0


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
            say(f"{progress.fraction:4.0%} {progress.stage}{f' {progress.step}' * bool(told)}{told}")
        last = progress.stage

    return report

"""`facedb convert`: landmarks from one file format to another, with no database."""

import argparse
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath, PureWindowsPath

import numpy as np

from analytics.errors import BadParameter
from analytics.geometry.anatomy import handedness
from landmarking.commands import cause, command_parser, files_in, run, say
from landmarking.errors import UnreadableFile
from landmarking.formats.landmarks import FORMATS, SUFFIXES, Specimens, read_landmarks, tps, write_landmarks
from landmarking.formats.landmarks.specimens import bare_name, combined, distinct

IDENTIFIERS = ("centre", "visit", "visit_date", "scan", "expression", "rater", "repeat")
WRITTEN = {kind: each for kind, each in FORMATS.items() if each.write}


def main(argv: Sequence[str]) -> int:
    parser = command_parser(
        "convert",
        "Convert landmarks. What comes in is told from its content, and what goes out from OUT's ending. "
        "A CSV has the columns specimen, landmark, x, y, z, in the file's order.",
        "formats:" + "".join(f"\n  {kind:17}{' '.join(each.suffixes)}" for kind, each in WRITTEN.items()),
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="IN", help="a landmark file, or a folder of them")
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--format", choices=WRITTEN, metavar="FORMAT", help="where OUT's ending fits several")
    parser.add_argument("--dimensions", type=int, choices=(2, 3), help="of an NTS file that does not tell")
    parser.add_argument("--curves", action="store_true", help="read the curves of a TPS file too")
    parser.add_argument("--swap-sides", action="store_true", help="exchange _l and _r in mirror-handed faces")
    return run(parser, argv, _convert)


def _convert(options: argparse.Namespace) -> int:
    kinds = [kind for kind, each in WRITTEN.items() if options.out.name.lower().endswith(each.suffixes)]
    if not kinds and not options.format:
        endings = dict.fromkeys(suffix for each in WRITTEN.values() for suffix in each.suffixes)
        raise BadParameter(f"OUT must end in one of {', '.join(endings)}, or --format must be given.")
    paths = [path for path in files_in(options.files, SUFFIXES) if not path.is_dir()]
    # OUT may lie in a folder that is converted, from the last time.
    named, out = set(options.files), options.out.resolve()
    paths = [path for path in paths if path in named or path.resolve() != out]
    if not paths:
        raise BadParameter("There is no landmark file in that folder.")
    if out in {path.resolve() for path in named}:
        raise BadParameter("OUT would overwrite IN.")

    parts = {path: part for path in paths if (part := _read(path, options))}
    if not parts:
        return 1
    try:
        found = combined(list(parts.values()))
        kind = options.format or _chosen(kinds, found, options.out)
        found, in_names = _named_apart(found, parts, kind)
        for note in (*found.notes, *_losses(found, kind, in_names)):
            say(note)
        written = _write(found, kind, options.out)
    except (UnreadableFile, OSError) as error:
        say(f"{options.out} was not written. {error}")
        return 1
    n_specimens, n_landmarks, width = found.points.shape
    where = str(written[0]) + (f" and {len(written) - 1} more files" if written[1:] else "")
    print(f"{where}: {n_specimens:,} × {n_landmarks:,} landmarks in {width}D, as {FORMATS[kind].title}.")
    return int(len(parts) < len(paths))


def _read(path: Path, options: argparse.Namespace) -> Specimens | None:
    try:
        found = read_landmarks(path.name, path.read_bytes(), n_dimensions=options.dimensions, curves=options.curves)
    except (UnreadableFile, OSError) as error:
        words = cause(error)
        say(words if words.startswith((path.name, str(path))) else f"{path}: {words}")
        return None
    hands = handedness(found.points, found.landmarks)
    if found.sides_from_viewer and (hands <= 0).all():
        note = "This version of Cliniface names the sides as a viewer sees them. They are now the subject's."
    elif not (hands < 0).any():
        return found
    elif not options.swap_sides:
        note = f"{path.name}: {(hands < 0).sum()} of {len(hands)} faces are mirror-handed. See --swap-sides."
        return replace(found, notes=(*found.notes, note))
    elif (hands > 0).any():
        say(f"{path}: only some of its faces are mirror-handed. Convert them apart.")
        return None
    else:
        note = "Left and right are swapped, as asked."
    twins = [re.sub(r"(?<=_)[lrLR]$", lambda side: "rlRL"["lrLR".index(side[0])], name) for name in found.landmarks]
    return replace(found, landmarks=twins, notes=(*found.notes, note))


def _named_apart(found: Specimens, parts: dict[Path, Specimens], kind: str) -> tuple[Specimens, list[str]]:
    """Most formats know a specimen by its name alone, so namesakes take their rater and repeat, then their folder.

    Returns also the columns that the names now hold.
    """
    ids, origins, notes = list[str](), list[PurePath](), list(found.notes)
    for path, part in parts.items():
        images = [PureWindowsPath(bare_name(each)) for each in tps.naming_images(part) if kind != "tps"]
        ids += [image.name for image in images] or part.ids
        origins += images or [PurePath(bare_name(str(path.resolve())))] * len(part.ids)
    if ids != list(found.ids):
        notes.append("Where ID= only counts, the specimens are named after their IMAGE=.")
    in_names = []
    if len(set(ids)) < len(ids):
        in_names = [key for key in IDENTIFIERS if len(set(found.columns.get(key, ()))) > 1]
        ids = [
            "_".join(filter(None, each)) for each in zip(ids, *(found.columns[key] for key in in_names), strict=True)
        ]
    if len(set(ids)) < len(ids):
        common = set.intersection(*(set(origin.parts) for origin in origins))
        ids = [
            "_".join([*(step for step in origin.parts if step not in (*common, name, origin.anchor)), name])
            for name, origin in zip(ids, origins, strict=True)
        ]
    if len(set(ids)) < len(ids):
        notes.append("Some specimens have the same name, so the later ones get _2, _3 and so on.")
    return replace(found, ids=distinct(ids), notes=tuple(notes)), in_names


def _chosen(kinds: list[str], found: Specimens, out: Path) -> str:
    if out.name.lower().endswith(".mrk.json"):
        return "slicer"
    fitting = [kind for kind in kinds if found.n_dimensions in FORMATS[kind].dimensions] or kinds
    return found.format if found.format in fitting else fitting[0]


def _losses(found: Specimens, kind: str, in_names: list[str]) -> Iterator[str]:
    target = FORMATS[kind]
    if found.scales is not None and kind != "tps":
        yield "The coordinates are multiplied by their SCALE."
    if found.n_dimensions == 2 and 2 not in target.dimensions:
        yield f"{target.title} is in 3D, so z is 0."
    if found.is_named and not target.keeps_names:
        yield f"{target.title} keeps only the order of the landmarks: {', '.join(found.landmarks[:100])}."
    if kind in ("fcsv", "meshlab") and np.isnan(found.points).any():
        yield "Missing points are at 0, 0, 0 with a flag, as that program writes them. Other readers may ignore it."
    if found.radii is not None and np.isfinite(found.radii).any() and kind != "emotrics":
        yield "The irises keep their centres, and lose their radii."
    kept = {*in_names, *["file"] * (kind in ("tps", "meshlab", "emotrics"))}
    if kind not in ("wide", "morphologika") and (lost := [key for key in found.columns if key not in kept]):
        yield f"{', '.join(lost[:20])}: left out. A wide table (--format wide) or Morphologika would keep such columns."


def _write(found: Specimens, kind: str, out: Path) -> list[Path]:
    if found.n_dimensions == 3 and 3 not in FORMATS[kind].dimensions:
        raise UnreadableFile(f"{FORMATS[kind].title} holds only 2D points.")
    files = {out: found}
    if len(found.ids) > 1 and not FORMATS[kind].holds_many:
        names = distinct([re.sub(r"[^\w.-]+", "_", name)[:100] for name in found.ids])
        files = {out.with_stem(f"{out.stem}_{name}"): found.one(index) for index, name in enumerate(names)}
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, specimens in files.items():
        pieces = write_landmarks(specimens, kind)
        first = next(pieces)  # a writer that refuses does so before an older file is emptied
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(first)
            file.writelines(pieces)
    return list(files)

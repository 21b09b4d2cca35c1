"""What `facedb train` and `facedb evaluate` share: a folder of scans and a table of their landmarks."""

import argparse
from pathlib import Path

from analytics.cohort import in_words
from landmarking.annotated_folder import Annotated, AnnotatedFolder
from landmarking.commands import command_parser, positive, say
from landmarking.engines import SCAN_KINDS
from landmarking.engines.learning import builtin_model
from landmarking.engines.model_file import Model
from landmarking.formats.tables import read_table
from landmarking.protocols import RATING, Protocol, protocol_named

BUILTIN = "builtin"
TABLE_HELP = (
    "a CSV or Excel table with the columns file, landmark, x, y and, for meshes, z. It may also have subject (without "
    "it, every file counts as another person), centre, rater, split (train, validation or test), mm_per_px and "
    "circle_radius. For the engine symmetry, a column rating takes the place of landmark, x, y and z"
)


def folder_parser(command: str, description: str, epilog: str = "") -> argparse.ArgumentParser:
    parser = command_parser(command, description, epilog)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="the scans, in it or below it")
    parser.add_argument("table", type=Path, metavar="TABLE", help=TABLE_HELP)
    parser.add_argument("--protocol", help="a built-in protocol or a JSON file; by default the table's landmarks")
    parser.add_argument("--kind", choices=SCAN_KINDS, help="of scan, where the protocol does not settle it")
    parser.add_argument("--rater", action="append", default=[], help="use only this one; by default the mean of all")
    parser.add_argument("--mm-per-unit", type=positive, metavar="MM", help="the size of a pixel, or of a mesh's unit")
    return parser


def chosen_protocol(options: argparse.Namespace, source: AnnotatedFolder, model: Model | None) -> tuple[Protocol, str]:
    """The protocol and the kind of scan: as asked for, or as the model has them, or as the table suggests."""
    kind = options.kind or (model.about.scan_kind if model else None)
    if source.found.points.shape[2] == 1:
        protocol = RATING
    elif options.protocol:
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


def chosen_scans(
    options: argparse.Namespace, source: AnnotatedFolder, protocol: Protocol, kind: str
) -> list[Annotated]:
    raters = source.raters(options.rater)
    if len(set(source.found.raters)) > 1:
        what = "ratings" if protocol.is_rating else "points"
        say(f"The true {what} are {'the mean of ' if len(raters) > 1 else 'those of '}{in_words(raters)}.")
    return source.scans(protocol, kind, raters, options.mm_per_unit)


def subjects_file(model: Path) -> Path:
    return model.with_suffix(".subjects.csv")


def known_subjects(model: Path) -> set[str] | None:
    """The names are kept beside a model and not in it, so that the model can be shared."""
    file = subjects_file(model)
    return set(read_table(file.name, file.read_bytes(), expect={"subject"}).text("subject")) if file.exists() else None

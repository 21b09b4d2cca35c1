"""`facedb palsy`: photographs, clips or landmark files in, the measures of a facial palsy out, with no database."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np

from analytics.errors import BadParameter, NotEstimable
from analytics.palsy import rows
from analytics.palsy.expressions import EXPRESSIONS, SLOT, split_name
from analytics.palsy.face import SIDES
from analytics.palsy.measures import ASSUMED_IRIS_MM
from analytics.palsy.motion import motion
from analytics.palsy.sets import Sets
from landmarking import engines
from landmarking.commands import WriteRows, cause, command_parser, files_in, run, say, table_file
from landmarking.engines.base import Engine
from landmarking.engines.opening import open_engine
from landmarking.errors import UnreadableFile
from landmarking.formats import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from landmarking.formats.image import read_image
from landmarking.palsy import picture
from landmarking.palsy.photographs import check_scale, find_face, read_face, set_of
from landmarking.palsy.tracking import track

POINT_SUFFIXES = (".txt", ".ljson")
TABLES = {
    "measures": ("set", "file", *rows.MEASURE_COLUMNS, *rows.CHECK_COLUMNS),
    "scores": ("set", *rows.SCORE_COLUMNS, *rows.CHECK_COLUMNS),
    "regions": ("file", *(each.name for each in fields(picture.RegionAsymmetry)), "scale"),
    "events": ("file", *rows.EVENT_COLUMNS, "warnings"),
    "frames": ("file", *rows.FRAME_COLUMNS),
}
EPILOG = f"""\
Photographs in one folder form a set where their names differ only in a closing expression, as in P7_rest.jpg and
P7_large_smile.jpg. The expressions are {", ".join(EXPRESSIONS)}.
A landmark file, such as Emotrics writes, stands for a photograph, and replaces the model for one of the same name.
The exit status is 1 if any file could not be measured.
"""


@dataclass
class Photograph:
    """Either may be absent."""

    image: Path | None = None
    points: Path | None = None

    @property
    def path(self) -> Path:
        path = self.image or self.points
        assert path
        return path


def main(argv: Sequence[str]) -> int:
    parser = command_parser("palsy", "Measure a facial palsy in frontal photographs, clips or landmark files.", EPILOG)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a file, or a folder of them")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the folder to write the tables into")
    parser.add_argument("--affected", choices=SIDES, help="the subject's affected side; the ratios need it")
    scale = parser.add_mutually_exclusive_group()
    scale.add_argument("--iris-mm", type=float, metavar="MM", help=f"a measured iris; {ASSUMED_IRIS_MM} is assumed")
    scale.add_argument("--mm-per-pixel", type=float, metavar="MM", help="measured on each set's first photograph")
    parser.add_argument("--keep-doubted", action="store_true", help="accept the frames of a clip that the model doubts")
    parser.add_argument("--pictures", action="store_true", help="also write each photograph's overlay and maps")
    parser.add_argument("--model", type=Path, metavar="FILE", help="a model file to use in place of the built-in one")
    return run(parser, argv, _measure)


def _measure(options: argparse.Namespace) -> int:
    check_scale(options.iris_mm, options.mm_per_pixel)
    paths = files_in(options.files, (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *POINT_SUFFIXES))
    clips = [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
    if clips and options.mm_per_pixel:
        raise BadParameter("A clip is scaled by the iris. Give --iris-mm, or measure the clips separately.")
    options.out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        # All are written, so that none is left over from an earlier run.
        tables = {name: stack.enter_context(table_file(options.out / f"{name}.csv", TABLES[name])) for name in TABLES}
        batch = _Batch(options, tables)
        for name, members in batch.grouped([path for path in paths if path not in clips]).items():
            batch.measure_set(name, members)
        for path in clips:
            with batch.reported(path):
                batch.measure_clip(path)
    return int(batch.n_failed > 0)


class _Batch:
    def __init__(self, options: argparse.Namespace, tables: dict[str, WriteRows]) -> None:
        self.options, self.tables, self.n_failed, self.n_pictures = options, tables, 0, 0

    @property
    def engine(self) -> Engine:
        return open_engine(self.options.model)[0] if self.options.model else engines.builtin_engine("frontal_photo")

    def write(self, table: str, found: Iterable[rows.Row], **more: object) -> None:
        self.tables[table](rows.cells(map((row | more).get, TABLES[table])) for row in found)

    @contextmanager
    def reported(self, what: Path | str) -> Iterator[None]:
        """One bad file must not cost the rest."""
        try:
            yield
        except (ValueError, OSError) as error:
            self.n_failed += 1
            say(f"{what}: {cause(error)}")

    def grouped(self, paths: Sequence[Path]) -> dict[str, dict[str, Photograph]]:
        """By set and expression. One whose name ends in no expression is a set of its own, under ""."""
        sets: dict[str, dict[str, Photograph]] = defaultdict(dict)
        for path in paths:
            start, expression = split_name(path.stem)
            name = str(path.parent / start) if expression else str(path.with_suffix(""))
            name += " (alone)" * bool(name in sets and ("" in sets[name]) != (not expression))
            photograph = sets[name].setdefault(expression or "", Photograph())
            role = "image" if path.suffix.lower() in IMAGE_SUFFIXES else "points"
            with self.reported(path):
                if (photograph.image or photograph.points) and (
                    getattr(photograph, role) or photograph.path.stem != path.stem
                ):
                    raise UnreadableFile(f"{photograph.path.name} already takes its place. Rename one of them.")
                setattr(photograph, role, path)
        return sets

    def measure_set(self, name: str, members: dict[str, Photograph]) -> None:
        options, faces, done = self.options, {}, {}
        for expression, photograph in members.items():
            slot = SLOT.get(expression, 0)
            with self.reported(photograph.points or photograph.path):
                if photograph.points:
                    faces[slot] = read_face(photograph.points)
                else:
                    faces[slot] = find_face(read_image(photograph.path.read_bytes()), self.engine)
                done[slot] = expression, photograph
        if not done:
            return
        sets = set_of(faces, options.affected, options.iris_mm, options.mm_per_pixel)
        doubts = [f"{done[slot][1].path.name}: {reason}" for slot, face in faces.items() for reason in face.reasons]
        if np.isnan(sets.measures).all():
            with self.reported(name):
                raise NotEstimable(" ".join(sets.warnings(0)) or "Too few of its points are placed.")
            return
        warnings = [*doubts, *sets.warnings(0)]
        if "" not in members and (missing := sets.missing(0)):
            warnings.append(f"The set lacks {', '.join(missing)}.")
        about = {"set": name, "weaker_side": sets.weaker[0], "warnings": " ".join(warnings)}
        for slot, (expression, photograph) in sorted(done.items()):
            own = rows.measure_rows(sets, 0, [slot])
            self.write("measures", own, file=photograph.path, expression=expression, **about)
            if photograph.image:
                with self.reported(photograph.image):
                    self._map(photograph.image, sets, slot)
        if "" not in members:
            self.write("scores", rows.score_rows(sets, 0), **about)
        words = f"the {sets.weaker[0]} side is weaker" if sets.weaker[0] else "neither side is clearly weaker"
        overall = f"; overall score {sets.overall[0]:.0f}%" if np.isfinite(sets.overall[0]) else ""
        print(f"{name}: {words}{overall}; scale {sets.scale_in_words(0)}.", *warnings)

    def _map(self, path: Path, sets: Sets, slot: int) -> None:
        image, points = read_image(path.read_bytes()), sets.completed[0, slot]
        found = picture.photo_asymmetry(image, points, sets.scales[0, slot])
        self.write("regions", map(rows.tidied, map(asdict, found.regions)), file=path, scale=sets.scale_basis(0))
        if self.options.pictures and (window := picture.window_of(points)):
            self.n_pictures += 1
            lines = picture.overlay(points, sets.iris_radii[0, slot], window)
            # Numbered, since each subject's folder may have its own rest.jpg.
            picture.sheet(image, window, lines, found).save(self.options.out / f"{self.n_pictures}-{path.stem}.png")

    def measure_clip(self, path: Path) -> None:
        with path.open("rb") as file:
            found = track(file, self.engine)
        iris_mm, keep = self.options.iris_mm, self.options.keep_doubted
        moved = motion(
            found.times, found.faces, found.iris_radii, iris_mm=iris_mm, doubts=found.doubts, keep_doubted=keep
        )
        self.write("events", rows.event_rows(moved), file=path, warnings=" ".join(moved.warnings))
        self.write("frames", rows.frame_rows(moved), file=path)
        print(f"{path}: {len(found):,} frames; {moved.summary}; scale {moved.scale_in_words}.", *moved.warnings)

"""Coordinates in the formats of morphometric programs. Their specimens join the tables by the column `specimen`."""

from typing import IO

import numpy as np

from analytics.cephalometry.skeleton import ESTIMATE_NOTE
from analytics.cohort import plural
from facedb.exports import zips
from facedb.exports.contents import Contents
from facedb.exports.table_files import about
from facedb.exports.tables import NO_NUMBERS, Flat
from landmarking.cohorts import PIXELS
from landmarking.formats.landmarks import Specimens, write_landmarks

# Morphologika has a place for classifiers.
LABELS = ("centre", "subject", "visit", "sex", "diagnosis", "split", "rater", "repeat")


def write_landmark_file(contents: Contents, kind: str, frame: str, out: IO[bytes]) -> None:
    is_raw_image = frame == "raw" and not contents.is_mesh
    has_scales = is_raw_image and kind == "tps" and contents.unit("head") == "mm"
    # Readers of TPS take a scale for every specimen, or for none.
    is_written = np.isfinite(contents.mm_per_unit) | (not has_scales)
    if n_unscaled := int((~is_written).sum()):
        contents.notes.append(f"Left out: {plural(n_unscaled, 'placement')} on images that have no scale.")
    if is_raw_image and not has_scales:
        contents.notes.append(f"This file holds no scales. {PIXELS}")
    # TPS has no heading that counts its specimens, so it can be written in pieces.
    for block in contents.blocks() if kind == "tps" else [slice(0, len(contents))]:
        if not len(rows := block.start + np.flatnonzero(is_written[block])):
            continue
        labels = [column for column in contents.columns if kind == "morphologika" and column.name in LABELS]
        columns = {name: [str(v) or "NA" for v in values] for name, values in contents.who(labels, rows).items()}
        specimens = Specimens(
            contents.specimens[rows].tolist(),
            contents.protocol.names,
            contents.points(frame, rows).round(contents.decimals(frame)),
            columns,
            scales=contents.mm_per_unit[rows] if has_scales else None,
        )
        out.writelines(piece.encode() for piece in write_landmarks(specimens, kind))


def write_slicer(contents: Contents, frame: str, out: IO[bytes]) -> None:
    """A markups file for each placement, as SlicerMorph takes them, and a table of who each one is."""
    with zips.open_zip(out) as zipped:
        for rows in contents.blocks():
            points = contents.points(frame, rows).round(contents.decimals(frame))
            for name, source, each in zip(contents.specimens[rows], contents.records.source[rows], points, strict=True):
                descriptions = [ESTIMATE_NOTE * bool(is_estimate) for is_estimate in contents.estimates[source]]
                one = Specimens([name], contents.protocol.names, each[None], descriptions=descriptions)
                zips.add(
                    zipped, f"markups/{name}.mrk.json", (piece.encode() for piece in write_landmarks(one, "slicer"))
                )
        zips.add(zipped, "placements.csv", Flat(contents, NO_NUMBERS).csv())
        zips.add(zipped, "README.txt", ["\n".join([*about(contents), ""]).encode()])

"""The numbers that a table can hold for each placement: coordinates, measurements and asymmetry scores."""

from collections.abc import Callable

import numpy as np

from analytics.arrays import FloatArray
from analytics.asymmetry.procrustes_anova import halves, with_mirror_images
from analytics.cohort import plural
from analytics.geometry.procrustes import centroid_size, consensus_of
from analytics.measurements import measure
from analytics.population.scores import mean_square
from facedb.exports.allow_list import Column
from facedb.exports.contents import Contents, distinct
from facedb.exports.orders import slug
from facedb.exports.tables import FRAME_WORDS, Numbers, axes
from facedb.queries.analyses_cohort import unpaired
from facedb.queries.records import Rows

UNITS = {"°": "deg", "mm²": "mm2", "": "ratio"}


def numbers_of(contents: Contents, table: str, frame: str) -> Numbers:
    if table == "wide":
        return coordinates(contents, frame)
    return measurements(contents) if table == "measurements" else asymmetry(contents)


def _estimated(contents: Contents) -> set[str]:
    marks = np.any(contents.estimates[np.unique(contents.records.source)], axis=0)
    return {name for name, is_estimate in zip(contents.protocol.names, marks, strict=True) if is_estimate}


def _marked(words: str, is_estimate: bool) -> str:
    return f"Estimate where has_estimates is 1: {words}" if is_estimate else words


def coordinates(contents: Contents, frame: str) -> Numbers:
    estimated, columns, estimates = _estimated(contents), [], set()
    for landmark in contents.protocol.landmarks:
        for axis, words in axes(contents, frame):
            description = _marked(f"{landmark.label}: {words}, {FRAME_WORDS[frame]}", landmark.name in estimated)
            columns.append(Column(f"{landmark.name}_{axis}", "number", description))
            estimates |= {columns[-1].name} if landmark.name in estimated else set()
    last: list[Callable[[Rows], FloatArray]] = []
    if frame == "procrustes":
        columns.append(Column(f"centroid_size_{contents.unit('head')}", "number", "The size that the fit took out"))
        last = [contents.superimposed.centroid_sizes]
    elif frame == "raw" and not contents.is_mesh:
        columns.append(Column("mm_per_px", "number", "The image's scale, where it has one"))
        last = [contents.mm_per_unit.__getitem__]

    def values(rows: Rows) -> FloatArray:
        points = contents.points(frame, rows).round(contents.decimals(frame))
        return np.column_stack([points.reshape(len(points), -1), *(each(rows) for each in last)])

    return Numbers(columns, values, 8 if last else contents.decimals(frame), frozenset(estimates))


def measurements(contents: Contents) -> Numbers:
    """Lengths are in millimetres, and empty for an image without a scale."""
    protocol, estimated = contents.protocol, _estimated(contents)
    listed = protocol.measurements_in_use
    units = [UNITS.get(unit := each.unit("mm"), unit) for each in listed]
    names = distinct(
        (f"{slug(each.name, '_').lower() or 'measurement'}_{unit}" for each, unit in zip(listed, units, strict=True)),
        taken=[column.name for column in contents.columns],
    )
    are_estimates = [not estimated.isdisjoint(each.landmarks) for each in listed]
    columns = [
        Column(name, "number", _marked(f"{each.name} ({each.kind} of {', '.join(each.landmarks)})", is_estimate))
        for name, each, is_estimate in zip(names, listed, are_estimates, strict=True)
    ]

    def values(rows: Rows) -> FloatArray:
        points = contents.records.points(rows)
        found = measure(listed, points, protocol.names, contents.mm_per_unit[rows], protocol.pair_positions)
        return np.where(np.isfinite(found), found, np.nan)

    return Numbers(columns, values, 6, frozenset(np.array(names, dtype=object)[are_estimates]))


def asymmetry(contents: Contents) -> Numbers:
    """Each landmark's displacement from its symmetric position, as the Procrustes ANOVA has it, at the face's size."""
    protocol, unit = contents.protocol, contents.unit("head")
    upright, twin = contents.superimposed, np.array(protocol.mirror_order)
    landmarks = upright.landmarks & upright.landmarks[twin] & ~np.isin(np.arange(len(twin)), unpaired(protocol))
    names = [name for name, is_taken in zip(protocol.names, landmarks, strict=True) if is_taken]
    pairs = [(names.index(left), names.index(right)) for left, right in protocol.pairs if left in names]
    shown = [index for index in range(len(names)) if index not in {right for _, right in pairs}]
    consensus = consensus_of(lambda: (with_mirror_images(points, pairs) for _, points in upright.complete(landmarks)))
    values = np.full((len(contents), 2 + len(shown)), np.nan)
    for rows, points in upright.complete(landmarks):
        shape = halves(consensus.place(with_mirror_images(points, pairs)).coordinates)[1]
        shifts = shape * centroid_size(points)[:, None, None]
        overall = [np.sqrt(mean_square(shifts)), 2 * np.linalg.norm(shape, axis=(1, 2))]
        values[rows] = np.column_stack([*overall, np.linalg.norm(shifts[:, shown], axis=2)])
    if n_lacking := int((~upright.have(landmarks)).sum()):
        contents.notes.append(f"Without asymmetry scores: {plural(n_lacking, 'placement')} with gaps or doubts.")
    columns = [
        Column(f"asymmetry_rms_{unit}", "number", "RMS displacement of the landmarks from symmetry, error included"),
        Column("asymmetry_procrustes", "number", "Procrustes distance between the face and its mirror image"),
        *(
            Column(
                f"asymmetry_{names[i]}_{unit}", "number", f"Displacement of {names[i]}, and of any twin, from symmetry"
            )
            for i in shown
        ),
    ]
    return Numbers(columns, lambda chosen: values[chosen], 6)

"""The thin-plate spline from one shape to another."""

import numpy as np

from analytics import results as r
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import FloatArray
from analytics.cohort import Cohort
from analytics.errors import NotEstimable
from analytics.figures.shapes import grid, labels_of
from analytics.geometry.procrustes import align, centre, centroid_size, generalised_mean
from analytics.geometry.splines import Spline, estimate_missing
from analytics.morphometrics import choices as c
from analytics.morphometrics import output as o
from analytics.morphometrics.features import describe
from analytics.morphometrics.loading import landmarks
from analytics.morphometrics.shapes import USUAL_GROUPS, Shapes, grouped

START = Parameter(
    "start",
    "From",
    "A group or a subject. By default the controls, else the first.",
    is_prominent=True,
    blank="The controls",
)
END = Parameter("end", "To", "Another group or subject.", is_prominent=True, blank="Group or subject")
ENLARGE = Parameter(
    "enlarge", "Enlarge", "How many times the grid exaggerates; 0 for enough to see.", 0.0, bounds=(0, 50)
)


@part("spline", "Thin-plate spline", START, END, c.GROUPS, c.SOURCE, ENLARGE)
def spline(cohort: Cohort, options: Options) -> r.Section:
    if not cohort.landmarks:
        raise NotEstimable("A spline needs a table of landmarks.")
    shapes, warped = landmarks(cohort, options).at_least(2, "A spline"), None
    subjects = {*o.identities(shapes)["subject"], *labels_of(shapes)}
    has_groups = options["compare"] or any(map(shapes.varies, USUAL_GROUPS))
    if has_groups and (options["compare"] or not {options["start"], options["end"]} & subjects):
        shapes, names, (start, end) = _group_means(shapes, options)
    else:
        shapes = landmarks(cohort, options, as_placed=True)
        rows, points = _subjects(shapes, options), shapes.points
        points = estimate_missing(points, generalised_mean(points))
        names, (start, end) = [cohort.scans.labels[shapes.scans[row]] for row in rows], points[rows]
        if len(others := np.setdiff1d(np.arange(len(shapes)), rows)):
            moved = Spline(start).warp(align(points[others], start).reshape(-1, start.shape[1]), end)
            note = "Each was first turned and shifted onto the start. They are in the frame of the end."
            series = o.identities(shapes.take(others))
            warped = o.by_site(
                "warped", "The other subjects, warped", shapes, moved.reshape(-1, *start.shape), series, note
            )
    bending = Spline(start)
    first = align(start, shapes.upright)
    second = align(end, first, scale=True)
    change = second - first
    affine = centre(first) @ np.linalg.lstsq(centre(first), change)[0]
    share = float((affine**2).sum() / max((change**2).sum(), 1e-300))
    energy = float(bending.bending_energy(end))
    unit_energy = float(Spline(start / centroid_size(start)).bending_energy(end / centroid_size(end)))
    enlarge = options["enlarge"] or int(np.clip(0.05 * np.ptp(first) / max(np.abs(change).max(), 1e-12), 1, 10))
    times = f", {enlarge:g} times enlarged" * (enlarge != 1)
    return o.section(
        f"Bending {names[0]} into {names[1]} takes an energy of {unit_energy:.4g} at unit centroid size. Stretch and "
        f"shear of the whole, which take none, make up {share:.0%} of the change in shape.",
        shapes,
        r.Figure(
            "grid",
            f"From {names[0]} to {names[1]}{times}",
            grid(first, first + enlarge * change, shapes.names),
            "The grid is square on the first shape."
            + " It is seen from the front and the side." * (len(cohort.axes) == 3),
        ),
        r.table(
            "bending_energy",
            "Bending energy",
            r.text("start", "From", names[:1]),
            r.text("end", "To", names[1:]),
            r.precise("energy", "At their own sizes", [energy]),
            r.precise("energy_at_unit_size", "At unit centroid size", [unit_energy]),
            r.percent("affine_share", "Affine share", [share]),
        ),
        warped,
        o.sheet(
            "bending_matrix", "Bending energy matrix", {"landmark": shapes.names}, shapes.names, bending.bending_matrix
        ),
        methods=f"A thin-plate spline with the kernel {'-r' if len(cohort.axes) == 3 else 'r² log r²'} interpolated "
        "the landmarks exactly.",
    )


def _group_means(shapes: Shapes, options: Options) -> tuple[Shapes, list[str], FloatArray]:
    grouping = grouped(shapes, options, smallest=2)
    chosen = list(grouping.two(options["start"], options["end"]))
    members = grouping.group[:, None] == chosen
    means = describe(grouping.shapes, {"fit": "partial"}).weighted(members / members.sum(axis=0))
    names = [f"{grouping.levels[index]} (mean of {grouping.counts[index]:,})" for index in chosen]
    return grouping.shapes, names, means


def _subjects(shapes: Shapes, options: Options) -> list[int]:
    subjects, labels = o.identities(shapes)["subject"], labels_of(shapes)
    named: list[int | None] = []
    for name in (options["start"], options["end"]):
        rows = [row for row in range(len(shapes)) if name in (subjects[row], labels[row])]
        if name and len(rows) != 1:
            hint = f" Say which, as in '{labels[rows[0]]}'." if rows else ""
            raise NotEstimable(f"There are {len(rows) or 'no'} usable subjects named '{name}'.{hint}")
        named.append(rows[0] if name else None)
    rest = (row for row in range(len(shapes)) if row not in named)
    return [next(rest) if row is None else row for row in named]


ANALYSIS = Analysis(
    "tps",
    "Deformation grid",
    "How must one group's or subject's landmarks be bent to become another's?",
    (spline,),
    takes="shapes",
    tab=116,
    in_report=False,
    topic="shape",
)

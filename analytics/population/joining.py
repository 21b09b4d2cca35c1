"""Make one cohort of two tables, so that they can be compared."""

from dataclasses import replace

import numpy as np

from analytics.cohort import Cohort, Scans, in_words
from analytics.errors import BadParameter

FACTOR = "table"


def joined(first: Cohort, second: Cohort, names: tuple[str, str]) -> Cohort:
    """Return a cohort whose factor "table" has these names. Landmarks match by name; no subject is in both tables."""
    both, shared = (first, second), [name for name in first.landmarks if name in second.landmarks]
    if len(shared) < 3:
        raise BadParameter(f"{names[0]} and {names[1]} have fewer than 3 landmark names in common.")
    if (first.unit, first.axes) != (second.unit, second.axes):
        kinds = [f"{name} is {len(each.axes)}D, in {each.unit}" for name, each in zip(names, both, strict=True)]
        raise BadParameter(f"{kinds[0]}, but {kinds[1]}. They must agree.")
    alone = sorted(set(first.landmarks) ^ set(second.landmarks))
    sources, sizes = list(dict.fromkeys(first.sources + second.sources)), [len(each.scans.subject) for each in both]
    factors = {
        name: np.concatenate(
            [each.scans.factors.get(name, np.full(n, "")) for each, n in zip(both, sizes, strict=True)]
        )
        for name in {**first.scans.factors, **second.scans.factors}
    }
    subject = np.append(first.scans.subject, second.scans.subject + first.scans.subject.max() + 1)
    points = np.full((len(first) + len(second), *first.points.shape[1:]), np.nan)
    kept = [first.landmarks.index(name) for name in shared]
    points[:, kept] = np.concatenate([each.points[:, [each.landmarks.index(name) for name in shared]] for each in both])
    flags = (each.scans.lacks_first_visit for each in both)
    lacking = [np.zeros(n, dtype=bool) if each is None else each for each, n in zip(flags, sizes, strict=True)]
    return replace(
        first,
        scans=Scans(
            subject,
            first.scans.labels + second.scans.labels,
            factors=factors | {FACTOR: np.repeat(names, sizes)},
            lacks_first_visit=np.concatenate(lacking),
        ),
        sources=tuple(sources),
        scan=np.append(first.scan, second.scan + sizes[0]),
        source=np.concatenate([np.array([sources.index(s) for s in each.sources])[each.source] for each in both]),
        points=points,
        placed_on=None,
        dropped=(
            *first.dropped,
            *second.dropped,
            *[f"Landmarks in one table only: {in_words(alone, 40)}."] * bool(alone),
        ),
        cautions=tuple(dict.fromkeys(first.cautions + second.cautions)),
        is_simulated=first.is_simulated or second.is_simulated,
    )

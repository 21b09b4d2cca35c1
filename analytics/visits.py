"""The order in time of a subject's visits, from their dates, ages and labels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

# By the alphabet, "post" would come before "pre".
FIRST_VISIT = re.compile(r"pre|before|base|initial|screen|onset")
BEFORE = re.compile(r"(?<![a-z])(pre|before|prior)")
DAYS = {"d": 1, "w": 7, "m": 365.25 / 12, "y": 365.25}
NUMBER = r"(?P<n>\d+(?:\.\d+)?)"
UNIT = r"(?<![a-z])(?P<unit>d|days?|w|wks?|weeks?|m|mos?|mths?|months?|y|yrs?|years?)(?![a-z])"
DURATIONS = (re.compile(f"{UNIT}[ _-]*{NUMBER}"), re.compile(f"{NUMBER}[ _-]*{UNIT}"))


class Place(NamedTuple):
    """rank: among the subject's visits, from 0. unsure: the lower ranks that nothing shows to be earlier."""

    rank: int = 0
    unsure: Sequence[int] = ()


def places_in_time(labels: Sequence[str], dates: Sequence[Any], ages: Sequence[Any]) -> tuple[Place, ...]:
    """Return the place of each of one subject's visits. An unknown date or age is None.

    Any two visits go by their dates if both have one, else by their ages, else by their labels, unless that would
    contradict what better evidence has settled. Where nothing tells, they stay in the order given.
    """
    return _places(tuple(labels), _ranked(dates), _ranked(ages))


def _ranked(values: Sequence[Any]) -> tuple[int | None, ...]:
    ranks = {value: rank for rank, value in enumerate(sorted(set(values) - {None}))}
    return tuple(map(ranks.get, values))


@lru_cache(maxsize=4096)  # a study's subjects mostly have the same labels, in the same order
def _places(labels: tuple[str, ...], dates: tuple[int | None, ...], ages: tuple[int | None, ...]) -> tuple[Place, ...]:
    earlier: list[set[int]] = [set() for _ in labels]
    for keys in (dates, ages, *_label_keys([label.casefold() for label in labels])):
        known = sorted((key, visit) for visit, key in enumerate(keys) if key is not None)
        for position, (key, visit) in enumerate(known):
            for lower, other in reversed(known[:position]):
                if lower < key and other not in earlier[visit] and visit not in earlier[other]:
                    for each in (earlier[visit], *(own for own in earlier if visit in own)):
                        each.update(earlier[other], [other])
    ranks: dict[int, int] = {}
    while len(ranks) < len(labels):
        ranks[next(i for i, own in enumerate(earlier) if i not in ranks and ranks.keys() >= own)] = len(ranks)
    return tuple(
        Place(ranks[visit], tuple(sorted(set(range(ranks[visit])) - {ranks[other] for other in own})))
        for visit, own in enumerate(earlier)
    )


def _label_keys(labels: list[str]) -> Iterator[Sequence[Any]]:
    """Yield each way to sort labels, with None for those of which it says nothing."""
    days = [_days(label) for label in labels]
    yield [not (FIRST_VISIT.match(label) or (time or 0) < 0) for label, time in zip(labels, days, strict=True)]
    yield days
    alike: dict[tuple[str, ...], list[Any]] = defaultdict(lambda: [None] * len(labels))
    for visit, label in enumerate(labels):
        parts = re.split(NUMBER, label)
        alike[tuple(words.strip(" _-s") for words in parts[::2])][visit] = [float(number) for number in parts[1::2]]
    yield from alike.values()


def _days(label: str) -> float | None:
    """The time that a label such as "week 3", "1 year 6 months" or "2 days before" names."""
    if not (found := max((list(pattern.finditer(label)) for pattern in DURATIONS), key=len)):
        return None
    days = round(sum(float(each["n"]) * DAYS[each["unit"][0]] for each in found), 6)
    return -days if BEFORE.search(label) else days

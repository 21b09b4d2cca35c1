"""The eight expressions of a set, and the names that people give them."""

import re
from collections.abc import Iterable

import numpy as np

from analytics.arrays import BoolArray

EXPRESSIONS = {
    "rest": "Rest",
    "brow_raise": "Brow raise",
    "gentle_closure": "Gentle eye closure",
    "tight_closure": "Tight eye closure",
    "small_smile": "Small smile",
    "large_smile": "Large smile",
    "pucker": "Pucker",
    "eee": "“Eee”",
}
SLOT = {key: index for index, key in enumerate(EXPRESSIONS)}
_OTHER_NAMES = {
    "rest": "neutral repose resting",
    "brow_raise": "brow brows eyebrow eyebrows eyebrowraise browelevation raisedbrows",
    "gentle_closure": "gentle gentleeyeclosure eyeclosuregentle softclosure",
    "tight_closure": "tight tighteyeclosure eyeclosuretight forcedclosure fulleyeclosure",
    "small_smile": "small smilesmall softsmile gentlesmile slightsmile closedsmile",
    "large_smile": "large smile smiling smilelarge bigsmile fullsmile opensmile",
    "pucker": "lippucker kiss ooo",
    "eee": "ee eeee lowerteeth",
}
# Without separators, so that "Brow raise", "brow-raise" and "BrowRaise" are one name.
SPELLINGS = {name: key for key, names in _OTHER_NAMES.items() for name in (key.replace("_", ""), *names.split())}


def expression_named(text: str) -> str | None:
    return SPELLINGS.get(re.sub(r"[\W_]", "", text.casefold()))


def are_at_rest(expressions: Iterable[str]) -> BoolArray:
    """Which of these are rest, under any of its names."""
    names, code = np.unique(np.asarray(expressions, dtype=str), return_inverse=True)
    return np.array([expression_named(name) == "rest" for name in names.tolist()], dtype=bool)[code]


def split_name(stem: str) -> tuple[str, str | None]:
    """Split a file's name, such as "P7 brow raise", into what comes before its expression and that expression."""
    for word in re.finditer(r"[^\W\d_]+", stem):
        if found := expression_named(stem[word.start() :]):
            return stem[: word.start()].rstrip(" _-.("), found
    return stem, None

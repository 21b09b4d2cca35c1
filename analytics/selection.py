"""Apply the filters that every analysis shares, and list what they can be set to."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analytics import groups
from analytics.arrays import BoolArray, IntArray
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.geometry.common_frame import to_common_frame
from analytics.inference import count

MAX_LEVELS = 30
ANNOTATORS = "annotators"
"""As a source or a reference: the independent annotators together."""
CENTROID_SIZE = "size"
"""As a covariate in an analysis of shape."""


def select(cohort: Cohort, options: Mapping[str, Any]) -> Cohort:
    """Return the placements that the filters choose."""
    if not len(cohort):
        raise NotEstimable("There are no annotations to analyse yet.")
    if options.get("omit"):
        cohort = _omit(cohort, options["omit"], options.get("by", ""))
    if options.get("annotator"):
        chosen = [cohort.find_source(key) for key in options["annotator"]]
        cohort = cohort.select(~cohort.is_person | np.isin(cohort.source, chosen), because="by other annotators")
    factor, _, level = options["subgroup"].partition("=")
    for name, wanted in (("visit" if options["visit"] else "", options["visit"]), (factor, level)):
        if name:
            if name not in cohort.scans.factors:
                raise NotEstimable(f"Nothing is recorded about '{name}'.")
            keep = (cohort.scans.factors[name] == wanted)[cohort.scan]
            if not keep.any():
                raise NotEstimable(f"No scan in the selection has {name} '{wanted}'.")
            cohort = cohort.select(keep, because=f"whose {name} is not {wanted}")
            cohort = cohort.lacking_first_visit(None) if name in ("visit", "expression") else cohort
    return cohort


def _omit(cohort: Cohort, names: Sequence[str], by: str) -> Cohort:
    """A name is a pseudonym or, as in the tables of outliers, one scan's label."""
    scans = cohort.scans
    labels, pseudonyms = np.array(scans.labels), np.array(scans.pseudonyms or scans.labels)
    named = np.zeros(len(labels), dtype=bool)
    for name in names:
        found = (labels == name) | (pseudonyms == name)
        if not found.any():
            raise NotEstimable(f"There is no subject '{name}' to leave out.")
        if groups.n_distinct(scans.subject[found]) > 1:
            choices = in_words([f"'{label}'" for label in labels[found]], joint="or")
            raise NotEstimable(f"'{name}' is a pseudonym at several centres. Write {choices}.")
        named |= found
    omitted, whose = named[cohort.scan], ""
    if by:
        source = cohort.find_source(by)
        omitted, whose = omitted & (cohort.source == source), f"by {cohort.sources[source].label} "
    if omitted.all():
        raise NotEstimable("That leaves out every subject.")
    return cohort.select(~omitted, because=f"{whose}on {in_words(list(names), most=40)}, on request")


def prepare(cohort: Cohort, options: Mapping[str, Any]) -> Cohort:
    """Return the selected placements in the common frame."""
    if not (cohort := select(cohort, options)).landmarks or len(cohort.axes) == 1:  # a score has no frame
        return cohort
    return to_common_frame(placed_landmarks(cohort, options), each_placement=options["fit"] == "partial-procrustes")


def placed_landmarks(cohort: Cohort, options: Mapping[str, Any]) -> Cohort:
    """Return the cohort without the landmarks that are to be left out, or that nobody placed."""
    if unknown := sorted(set(options["without"]) - set(cohort.landmarks)):
        raise NotEstimable(f"There is no landmark '{unknown[0]}' to leave out.")
    cohort = _keep_landmarks(cohort, ~np.isin(cohort.landmarks, options["without"]), "Landmarks left out on request")
    return _keep_landmarks(cohort, count(cohort.points[..., 0]) > 0, "Landmarks that nobody placed")


def _keep_landmarks(cohort: Cohort, keep: BoolArray, why: str) -> Cohort:
    if keep.all():
        return cohort
    if not keep.any():
        raise NotEstimable("The selection has no placed landmarks.")
    position = np.cumsum(keep) - 1
    names = np.array(cohort.landmarks)
    # Without its twin, a landmark would pass for one on the midline.
    pairs = tuple((int(position[a]) if keep[a] else -1, int(position[b]) if keep[b] else -1) for a, b in cohort.pairs)
    return replace(
        cohort,
        points=cohort.points[:, keep],
        asked=None if cohort.asked is None else cohort.asked[:, keep],
        landmarks=tuple(names[keep].tolist()),
        pairs=tuple(pair for pair in pairs if min(pair) >= 0),
        unpaired=(
            *(int(position[index]) for index in cohort.unpaired if keep[index]),
            *(max(pair) for pair in pairs if min(pair) < 0 <= max(pair)),
        ),
        template=cohort.template and replace(cohort.template, points=cohort.template.points[keep]),
        dropped=(*cohort.dropped, f"{why}: {in_words(names[~keep].tolist(), most=40)}."),
    )


def guessed_order(cohort: Cohort, options: Mapping[str, Any]) -> list[str]:
    """Return a caution where the first visit of some subjects, or their last, may be another."""
    is_guessed = cohort.scans.is_order_guessed
    if is_guessed is None or options.get("visit") or not is_guessed[cohort.scan].any():
        return []
    whose = named_subjects(cohort, cohort.scan[is_guessed[cohort.scan]])
    return [
        f"No date, age or label tells the order of the visits of {whose}. It rests on the order of upload alone, or in "
        "a table on the alphabet. Give those visits dates or ages."
    ]


def named_subjects(cohort: Cohort, scans: IntArray) -> str:
    """Count the subjects of some scans, and name the first few."""
    firsts = scans[groups.codes(cohort.scans.subject[scans])[1]]
    names = cohort.scans.pseudonyms or cohort.scans.labels
    return f"{plural(len(firsts), 'subject')} ({in_words([names[scan] for scan in firsts.tolist()])})"


def levels(cohort: Cohort, factor: str) -> list[str]:
    """Return the values that a factor takes in the cohort; none if there are too many to form groups."""
    found = [level for level in np.unique(cohort.scans.factors[factor][np.unique(cohort.scan)]).tolist() if level]
    return found if len(found) <= MAX_LEVELS and factor != "family" else []


def varying(cohort: Cohort) -> dict[str, list[str]]:
    """Return the factors that sort the cohort into groups, with their levels."""
    return {name: found for name in cohort.scans.factors if len(found := levels(cohort, name)) > 1}


def covariate(cohort: Cohort, *names: str) -> NDArray[Any]:
    """Return the first of these that is recorded, for each scan: texts with "" for unknown, or numbers with NaN."""
    known = {**cohort.scans.factors, **cohort.scans.numbers}
    for name in names:
        if name in known:
            return known[name]
    there = f" There is: {in_words(list(known), MAX_LEVELS)}." * bool(known)
    raise NotEstimable(f"Nothing is recorded about '{names[0]}'.{there}")


def is_known(values: NDArray[Any]) -> BoolArray:
    return np.asarray(np.isfinite(values) if values.dtype.kind == "f" else values != "")


def families(cohort: Cohort, scans: IntArray) -> IntArray:
    """Return a code for each scan's family, or -1. A family is named within its centre, as a subject is."""
    recorded = {**cohort.scans.factors, **cohort.scans.numbers}
    if "family" not in recorded:
        return np.full(len(scans), -1)
    keys = (np.unique(recorded[key][scans], return_inverse=True)[1] for key in ("centre", "family") if key in recorded)
    return np.where(is_known(recorded["family"][scans]), groups.codes(*keys)[0], -1)


def unrelated(cohort: Cohort, scans: IntArray) -> IntArray:
    """Return codes from 0 that are shared by the scans which are not independent: a family's, or else a subject's."""
    family = families(cohort, scans)
    return groups.codes(np.where(family >= 0, family, cohort.scans.subject[scans] + len(scans)))[0]


def check_spelling(name: str, names: Sequence[str]) -> None:
    counts = Counter(map(str.casefold, names))
    if twice := [each for each in names if counts[each.casefold()] > 1]:
        raise NotEstimable(f"The {name} is spelt both {in_words(twice)}. Use one spelling.")


def offers(cohort: Cohort) -> dict[str, list[tuple[str, str]]]:
    """Return the (value, label) pairs that a form offers for each `Parameter.offers`."""
    sources = sorted((cohort.sources[index] for index in cohort.sources_of()), key=lambda source: source.label)
    together = [(ANNOTATORS, "Annotators")] if any(source.kind == "person" for source in sources) else []
    factors = varying(cohort)
    lacking = cohort.scans.lacks_first_visit
    # Where only a follow-up has points, it is the one visit, and must still be asked for.
    is_asked = "visit" in cohort.scans.factors and lacking is not None and lacking.any()
    visits = levels(cohort, "visit") if is_asked else factors.get("visit", [])
    numbers = [*cohort.scans.numbers, *[CENTROID_SIZE] * (cohort.unit != "px")]
    measurements = [each.name for each in cohort.measurements]
    return {
        "sources": together + [(source.key, source.label) for source in sources],
        "annotators": [(source.key, source.label) for source in sources if source.kind == "person"],
        "visits": [(level, level) for level in visits],
        "subgroups": [(f"{n}={level}", f"{n}: {level}") for n in factors if n != "visit" for level in factors[n]],
        "covariates": [(name, name) for name in (*factors, *cohort.scans.numbers, *measurements)],
        "comparisons": [(name, name) for name in (*factors, *cohort.scans.numbers)],
        "factors": [(name, name) for name in factors],
        "numbers": [(name, name) for name in numbers],
        "traits": [(name, name) for name in (*factors, *numbers)],
        "blocks": [(name, name) for name in (*cohort.landmarks, *factors, *numbers)],
        "halves": [(name, name) for name in factors] + [("side", "side")] * bool(cohort.pairs),
        "levels": [(level, level) for found in factors.values() for level in found],
        "models": [(source.key, source.label) for source in sources if source.kind == "model"],
        "landmarks": [(name, name) for name in cohort.landmarks],
        "variables": [(variable.name, variable.name) for variable in cohort.variables],
    }

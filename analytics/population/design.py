"""Which scans an analysis of a population takes, which of them it mirrors, and what it compares."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from analytics import groups
from analytics.analysis import Options, Parameter
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.palsy.expressions import are_at_rest
from analytics.population.confounding import CENTRE, Overlap, confounding
from analytics.population.linear import Model
from analytics.selection import MAX_LEVELS, check_spelling, covariate, is_known, named_subjects, unrelated

PERMUTATIONS = Parameter("permutations", "Permutations", "For the tests.", 999, bounds=(99, 99_999))
SEED = Parameter("seed", "Seed", "For whatever is drawn at random.", 0, bounds=(0, 2**31))
SIDES = Parameter(
    "sides",
    "Sides",
    "As affected and healthy, subjects affected on the right are mirrored, so that opposite sides do not cancel.",
    "anatomical",
    (("anatomical", "Left and right"), ("affected", "Affected and healthy")),
)
SIZE = Parameter(
    "size",
    "Size",
    "Remove it to compare shapes alone, as between children and adults.",
    "kept",
    (("kept", "Kept"), ("removed", "Removed")),
)
COMPARE = Parameter(
    "compare", "Compare by", "By default diagnosis, else sex, centre, visit or age.", offers="comparisons"
)
BASELINE = Parameter(
    "baseline", "Baseline", "By default the controls, the first visit, or the largest group.", offers="levels"
)
GROUP = Parameter("group", "Group", "Compare only this group with the baseline.", offers="levels")
ADJUST = Parameter("adjust", "Adjust for", "Covariates, such as age and sex.", (), offers="comparisons")
CENTRES = Parameter(
    "centres",
    "Centres",
    "Where the groups come from the centres in different shares, a centre's habits would pass for an effect.",
    "adjusted",
    (("adjusted", "Adjusted for, where the shares differ"), ("ignored", "Ignored")),
)

USUAL = ("diagnosis", "sex", "centre", "visit", "age", "age_years")
CONTROLS = frozenset({"control", "controls", "healthy", "normal", "none", "unaffected", "typical"})
LEFT, RIGHT, NEITHER = ("left", "l"), ("right", "r"), ("", "both", "bilateral", "none")


@dataclass(frozen=True)
class Chosen:
    """Scans in ascending order, which of them to mirror, and how many were dropped for each reason."""

    scans: IntArray
    mirrored: BoolArray
    dropped: tuple[tuple[str, int], ...] = ()
    is_recoded: bool = False

    @classmethod
    def of(cls, scans: IntArray) -> "Chosen":
        return cls(scans, np.zeros(len(scans), dtype=bool))

    def where(self, keep: BoolArray, because: str) -> "Chosen":
        dropped = (*self.dropped, (because, int((~keep).sum())))
        return replace(self, scans=self.scans[keep], mirrored=self.mirrored[keep], dropped=dropped)

    def first_of(self, *keys: IntArray) -> "Chosen":
        first = groups.codes(*(key[self.scans] for key in keys))[1]
        return self.where(np.isin(np.arange(len(self.scans)), first), "among subjects' later scans")

    @property
    def words(self) -> list[str]:
        return [f"{plural(n, 'scan')} {because}" for because, n in self.dropped if n]

    @property
    def methods(self) -> str:
        return self.is_recoded * (
            " Sides were recoded as affected and healthy, by mirroring the subjects who are affected on the right. In "
            "any group without an affected side, the same share of subjects was mirrored at random."
        )


@dataclass(frozen=True)
class Design:
    """levels: the baseline first; empty where a number is compared. level: each scan's position among them."""

    chosen: Chosen
    name: str
    levels: list[str]
    level: IntArray
    model: Model
    covariates: tuple[str, ...]
    alerts: tuple[str, ...]

    @property
    def contrasts(self) -> list[str]:
        return [f"{level} − {self.levels[0]}" for level in self.levels[1:]] or [f"per unit of {self.name}"]

    @property
    def title(self) -> str:
        return self.name + f", adjusted for {in_words(list(self.covariates))}" * bool(self.covariates)

    @property
    def sizes(self) -> str:
        counted = [f"{level} (n = {n:,})" for level, n in zip(self.levels, np.bincount(self.level), strict=False)]
        return in_words(counted, MAX_LEVELS) or plural(self.model.n_subjects, "subject")

    def methods(self, options: Options) -> str:
        within = ", with each subject as their own control" * self.model.is_paired
        kin = " Relatives were flipped together." * bool(self.model.blocks.max() + 1 < self.model.n_subjects)
        return (
            f"Linear models gave the effect of {self.title}{within}. It was tested by {options['permutations']:,} "
            f"random sign flips of subjects' scores (seed {options['seed']}), which allows groups to vary unequally."
            f"{kin}{self.chosen.methods}"
        )


def kin_methods(family: IntArray) -> str:
    """For the mean of a population, given each subject's family."""
    words = " Relatives were taken together in the permutations, and in cluster-robust (CR2) intervals."
    return words * (groups.n_distinct(family) < len(family))


def at_rest(cohort: Cohort, scans: IntArray) -> Chosen:
    """A smile is not comparable with a face at rest. It is used only where nobody is at rest."""
    expression = cohort.scans.factors.get("expression")
    if expression is None or not (resting := are_at_rest(expression[scans])).any():
        return Chosen.of(scans)
    return Chosen.of(scans).where(resting, "not at rest")


def at_first_visit(cohort: Cohort, *keys: IntArray) -> BoolArray:
    """Which scans are of their subject's first visit with a scan, at rest if there is one, among those selected.

    keys: for each scan, further groups within which to find a first visit.
    """
    factors, scans = cohort.scans.factors, np.unique(cohort.scan)
    lacking = cohort.scans.lacks_first_visit
    has_first = np.ones(len(cohort.scans.subject), dtype=bool) if lacking is None else ~lacking
    if "visit" not in factors:
        return has_first
    if "expression" in factors:
        scans = scans[np.argsort(~are_at_rest(factors["expression"][scans]), kind="stable")]
    group = groups.codes(cohort.scans.subject, *keys)[0]
    firsts, first = scans[groups.codes(group[scans])[1]], np.zeros(len(group), dtype=int)
    first[group[firsts]] = firsts
    return np.asarray(has_first & (factors["visit"] == factors["visit"][first[group]]))


def first_scans(cohort: Cohort, chosen: Chosen, *keys: IntArray) -> Chosen:
    """Keep a scan for each subject, and each of the keys. A follow-up never stands in for an unusable first visit."""
    chosen = chosen.first_of(cohort.scans.subject, *keys)
    if (is_first := at_first_visit(cohort, *keys)[chosen.scans]).all():
        return chosen
    if not is_first.any():
        raise NotEstimable("No subject has a usable scan at their first visit. Choose a visit, or another source.")
    whose = named_subjects(cohort, chosen.scans[~is_first])
    return chosen.where(is_first, f"from later visits of {whose} with no usable scan at their first")


def one_each(cohort: Cohort, scans: IntArray, options: Options) -> Chosen:
    """Return the first of each subject's scans."""
    chosen = first_scans(cohort, at_rest(cohort, scans))
    return _recode(cohort, chosen, np.zeros(len(chosen.scans), dtype=int), options)


def design(cohort: Cohort, scans: IntArray, options: Options, *, smallest: int = 3, two: bool = False) -> Design:
    """Set up the comparison that the options ask for, on some scans.

    smallest: groups with fewer subjects are dropped. two: compare exactly two groups.
    """
    if options["compare"]:
        return _design(cohort, scans, options["compare"], options, smallest, two)
    factors, first_reason = cohort.scans.factors, None
    named = {options["baseline"], options["group"]} - {""}
    names = [name for name in dict.fromkeys((*USUAL, *factors)) if name in factors and named <= set(factors[name])]
    names = names if named else [name for name in USUAL if name in factors or name in cohort.scans.numbers]
    for name in names:
        values = covariate(cohort, name)[scans]
        if name not in options.get("adjust", ()) and len(np.unique(values[is_known(values)])) > 1:
            try:
                return _design(cohort, scans, name, options, smallest, two)
            except NotEstimable as reason:
                first_reason = first_reason or reason
    if named and not names:
        raise NotEstimable(f"Nothing that is recorded has the groups {in_words(sorted(named))}.")
    raise first_reason or NotEstimable(
        "There is nothing to compare: the subjects do not differ in any recorded diagnosis, sex, centre, visit or age."
    )


def cancelling(cohort: Cohort, chosen: Chosen) -> list[str]:
    """Return an alert where subjects affected on opposite sides are pooled as left and right."""
    side = _affected_side(cohort, chosen)
    n_left, n_right = (int(np.isin(side, words).sum()) for words in (LEFT, RIGHT))
    alert = (
        f"The affected side is left in {plural(n_left, 'scan')} and right in {n_right:,}, so their asymmetries cancel "
        "in the mean. To add them up, set the sides to affected and healthy."
    )
    return [alert] * bool(n_left and n_right and not chosen.is_recoded)


def as_affected(cohort: Cohort) -> Cohort:
    """Return the cohort with the words for its sides changed. Its points stay as they are."""
    names = list(cohort.landmarks)
    for left, right in cohort.pairs:
        stem = names[left][:-2] if names[left].casefold().endswith("_l") else names[left]
        names[left], names[right] = f"{stem}_affected", f"{stem}_healthy"
    sideways = ("to the healthy side", "to the affected side")
    frame = cohort.frame and replace(cohort.frame, directions=(sideways, *cohort.frame.directions[1:]))
    return replace(cohort, landmarks=tuple(names), frame=frame)


def _design(cohort: Cohort, scans: IntArray, name: str, options: Options, smallest: int, two: bool) -> Design:
    values, subject = covariate(cohort, name), cohort.scans.subject
    covariates = {each: covariate(cohort, each) for each in options.get("adjust", ()) if each != name}
    cohort = cohort.lacking_first_visit(None) if name == "visit" else cohort
    chosen = Chosen.of(scans) if name == "expression" else at_rest(cohort, scans)
    for each, column in {name: values, **covariates}.items():
        chosen = chosen.where((known := is_known(column))[chosen.scans], f"whose {each} is unknown")
        # What is recorded only at follow-up makes that the first visit.
        cohort = cohort.select(known[cohort.scan])
    if not len(chosen.scans):
        raise NotEstimable(f"No scan has a known {in_words([name, *covariates])}.")
    levels: list[str] = []
    level, is_paired = np.zeros(len(values), dtype=int), False
    if name in cohort.scans.factors:
        chosen, levels, level, is_paired = _groups(cohort, chosen, name, options, smallest, two)
    elif two:
        raise NotEstimable(f"This method compares two groups, and {name} is a number.")
    else:
        chosen = first_scans(cohort, chosen)
        chosen = _recode(cohort, chosen, level[chosen.scans], options)
        if len(chosen.scans) < 2 * smallest:
            raise NotEstimable(f"An effect of {name} needs {2 * smallest} subjects; there are {len(chosen.scans)}.")
    rows = chosen.scans
    terms = np.eye(len(levels))[level[rows], 1:] if levels else values[rows, None] - values[rows].mean()
    outcome, adjusted = level[rows] if levels else values[rows], {k: column[rows] for k, column in covariates.items()}
    if options.get("centres") == "adjusted" and not is_paired:
        overlap = Overlap.with_centre(cohort, rows, name, outcome)
        if overlap.is_clear and not overlap.is_whole:
            adjusted[CENTRE] = cohort.scans.factors[CENTRE][rows]
    columns = [np.ones((len(rows), 1)), *(_columns(each, column) for each, column in adjusted.items())]
    model = Model(
        terms, np.column_stack(columns), groups.codes(subject[rows])[0] if is_paired else None, unrelated(cohort, rows)
    )
    alerts = () if is_paired else confounding(cohort, rows, name, outcome, adjusted)
    return Design(chosen, name, levels, level[rows], model, tuple(adjusted), alerts)


def _groups(
    cohort: Cohort, chosen: Chosen, name: str, options: Options, smallest: int, two: bool
) -> tuple[Chosen, list[str], IntArray, bool]:
    """Return the scans, the groups with the baseline first, every scan's group, and whether subjects are in several."""
    subject, values = cohort.scans.subject, cohort.scans.factors[name]
    if name == "expression" and len(np.unique(values[resting := are_at_rest(values)])) > 1:
        values = np.where(resting, "rest", values)
    texts, code = np.unique(values, return_inverse=True)
    names: list[str] = texts.tolist()
    present = [names[index] for index in np.unique(code[chosen.scans])]
    if len(present) > MAX_LEVELS and not options["group"]:
        raise NotEstimable(f"There are {len(present)} groups by {name}; at most {MAX_LEVELS} can be compared at once.")
    check_spelling(name, present)
    for wanted in (options["baseline"], options["group"]):
        if wanted and wanted not in present:
            raise NotEstimable(f"No usable scan has {name} '{wanted}'. There are: {in_words(present, MAX_LEVELS)}.")

    def n_groups_each(some: Chosen) -> IntArray:
        return np.bincount(subject[some.scans])[subject[some.scans]]

    def sizes(some: Chosen) -> IntArray:
        return np.bincount(code[some.scans], minlength=len(names))

    several = first_scans(cohort, chosen, code)
    # A few subjects who changed centre or device do not make a paired study; a follow-up that few attended is one.
    n_again = groups.n_distinct(subject[several.scans][n_groups_each(several) > 1])
    is_paired = n_again >= (
        smallest if name in ("visit", "expression") else groups.n_distinct(subject[chosen.scans]) / 2
    )
    chosen = several if is_paired else first_scans(cohort, chosen)
    chosen = _recode(cohort, chosen, code[chosen.scans] * (not is_paired), options)

    candidates = np.argsort(-sizes(chosen), kind="stable")[: np.count_nonzero(sizes(chosen))].tolist()
    if is_paired:
        first = sizes(chosen.first_of(subject))
        candidates.sort(key=lambda index: -first[index])
    candidates.sort(key=lambda index: names[index].casefold() not in CONTROLS)
    candidates.sort(key=lambda index: (names[index] != options["baseline"], names[index] == options["group"]))
    baseline, others = candidates[:1], candidates[1:]
    others = [index for index in others if options["group"] in ("", names[index])][: 1 if two else None]
    chosen = chosen.where(np.isin(code[chosen.scans], baseline + others), f"of another {name}")
    while True:
        n_before = len(chosen.scans)
        if is_paired:
            chosen = chosen.where(n_groups_each(chosen) > 1, f"of subjects with only one {name}")
        chosen = chosen.where(sizes(chosen)[code[chosen.scans]] >= smallest, f"in groups of under {smallest}")
        if len(chosen.scans) == n_before:
            break
    kept = [index for index in baseline + sorted(others) if sizes(chosen)[index]]
    named = {options["baseline"], options["group"]} - {""}
    if len(kept) < 2 or not named <= {names[index] for index in kept}:
        counts = [f"{each} has {sizes(several)[names.index(each)]}" for each in present]
        raise NotEstimable(
            f"A comparison by {name} needs two groups of {smallest} usable subjects; {in_words(counts)} in all."
        )
    position = np.zeros(len(names), dtype=int)
    position[kept] = np.arange(len(kept))
    return chosen, [names[index] for index in kept], position[code], is_paired


def _recode(cohort: Cohort, chosen: Chosen, group: IntArray, options: Options) -> Chosen:
    """Put every affected side on the left. A group in which nobody has one stays, as controls."""
    if options["sides"] != "affected":
        return chosen
    side = _affected_side(cohort, chosen)
    if strange := sorted(set(side.tolist()) - {*LEFT, *RIGHT, *NEITHER}):
        raise NotEstimable(f"An affected side is left, right, both or none, and not '{strange[0][:40]}'.")
    one_sided, mirrored = np.isin(side, LEFT + RIGHT), np.isin(side, RIGHT)
    if not one_sided.any():
        raise NotEstimable("No subject has left or right recorded as their affected side (column affected_side).")
    is_control, rng = ~np.isin(group, group[one_sided]), np.random.default_rng(options["seed"])
    # Everyone shares the population's own lean. It drops out only if controls are mirrored as often as patients.
    share = mirrored[one_sided].mean()
    for each in np.unique(group[is_control]):
        members = np.flatnonzero(group == each)
        mirrored[rng.permutation(members)[: round(share * len(members))]] = True
    return replace(chosen, mirrored=mirrored, is_recoded=True).where(
        one_sided | is_control, "with no one affected side"
    )


def _affected_side(cohort: Cohort, chosen: Chosen) -> NDArray[np.str_]:
    recorded = cohort.scans.factors.get("affected side", cohort.scans.factors.get("affected_side"))
    return np.full(len(chosen.scans), "") if recorded is None else np.char.lower(recorded[chosen.scans])


def _columns(name: str, values: NDArray) -> FloatArray:
    if values.dtype.kind == "f":
        return np.asarray(values[:, None] - values.mean())
    levels, code = np.unique(values, return_inverse=True)
    if len(levels) > MAX_LEVELS and name != CENTRE:
        raise NotEstimable(f"The covariate {name} has {len(levels)} different texts; at most {MAX_LEVELS} are allowed.")
    return np.eye(len(levels))[code, 1:]

"""Bias by annotator, centre and device, and drift over time, said in plain words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.cohort import Cohort, Variable, in_words, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.inference import TTest
from analytics.lazy import special
from analytics.reliability import bias
from analytics.reliability.bias import MIN_DAYS, MIN_SUBJECTS, Ratings
from analytics.selection import levels

TOLERANCE = Parameter("tolerance", "Smallest bias to report", "A bias below this is not raised, however certain.", 0.5)
ALPHA = 0.05
# An annotator belongs to the centre that has this share of their scans.
HOME_SHARE = 0.8


@dataclass(frozen=True)
class Family:
    """One kind of bias. `sentence` takes a group's position and what it does, such as 'n 2.0 mm lower'.

    left_out: groups that are not among `names`, having nothing to be compared by.
    astray: (n_groups, n_variables), how far each lies from a common yardstick.
    """

    names: list[str]
    test: bias.Test
    sentence: Callable[[int, str], str]
    note: str
    left_out: Sequence[str] = ()
    astray: FloatArray | float = 0


@dataclass(frozen=True)
class Work:
    """The independent annotators' placements, and each one's mean on each scan."""

    cohort: Cohort
    variables: list[Variable]
    people: list[str]
    placements: Ratings
    cells: Ratings

    def by_scan(self, cells: BoolArray) -> FloatArray:
        return groups.means(self.cells.values[cells], self.cells.scan[cells], len(self.cohort.scans.subject))

    def machine(self) -> list[tuple[str, FloatArray]]:
        """Return the name and the points on each scan of the model or tool with the most scans, if there is one."""
        cohort, found = self.cohort, []
        for index in cohort.sources_of("model", "tool")[:1]:
            rows = (cohort.source == index) & cohort.is_trusted
            values = cohort.ratings[rows, : len(self.variables)]
            found.append(
                (cohort.sources[index].label, groups.means(values, cohort.scan[rows], len(cohort.scans.subject)))
            )
        return found


@part("bias", "Bias and drift", TOLERANCE)
def bias_and_drift(cohort: Cohort, options: Options) -> r.Section:
    work = _work(cohort)
    biased = np.zeros((len(work.people), len(work.variables)), dtype=bool)
    builders: dict[str, Callable[[], Family]] = {
        "annotator": partial(_annotators, work),
        "centre": partial(_centres, work),
        "device": partial(_devices, work),
        "drift": partial(_drift, work, biased),
    }
    families, firsts, reasons = {}, {}, []
    for kind, build in builders.items():
        try:
            family = build()
            first = bias.trusting_all(family.test, len(family.names), len(work.variables))
            if np.isnan(first.p).all():
                raise NotEstimable(f"It takes {MIN_SUBJECTS} subjects on each side of a comparison.")
            families[kind], firsts[kind] = family, first
        except NotEstimable as reason:
            reasons.append(f"{_heading(kind)} is not estimable. {reason}")
    if not families:
        raise NotEstimable(" ".join(reasons))
    n_tests = sum(int(inference.count(first.p.ravel())) for first in firsts.values())
    tolerance = options["tolerance"] if cohort.landmarks else 0

    def alarming(test: TTest) -> BoolArray:
        return (test.p * n_tests < ALPHA) & (np.abs(test.estimate) > max(tolerance - 1e-9, 1e-9))

    alerts, tables, figures = [], [], []
    for kind, family in families.items():
        first = bias.trusting_all(family.test, *biased.shape) if kind == "drift" and biased.any() else firsts[kind]
        test, offender = bias.attribute(family.test, first, alarming, family.astray)
        if kind == "annotator":
            biased[:] = offender
        alerts += [family.sentence(i, _habit(work, test, offender, i)) for i, row in enumerate(offender) if row.any()]
        tables.append(_table(work, kind, family, test, offender, n_tests))
        figures.append(_figure(work, kind, family, test))
    kinds = in_words([kind for kind in families if kind != "drift"])
    checked = in_words([text for text in ("drift" * ("drift" in families), kinds and f"bias by {kinds}") if text])
    unit = f" {cohort.unit}" if cohort.landmarks else ""
    found = f"{plural(len(alerts), 'finding')} to act on." if alerts else "nothing stands out."
    offsets = [first for kind, first in firsts.items() if kind != "drift"]
    if not alerts and cohort.landmarks and (missed := _may_be_missed(offsets, n_tests)) > tolerance:
        found += f" Where the subjects are fewest, a bias of up to about {missed:.1f}{unit} could have been missed."
    if untested := [words for kind, family in families.items() if (words := _untested(kind, family, firsts[kind]))]:
        found += f" Not tested, with too little to compare: {'; '.join(untested)}."
    return r.Section(
        answer=f"Checked {checked}: {found}",
        alerts=alerts,
        tables=tables,
        figures=figures,
        used=" ".join([f"Used {cohort.describe(cohort.is_person)}, in {plural(n_tests, 'test')}.", *reasons]),
        methods="Systematic offsets were sought by t-tests on one value for each subject: of each annotator from the "
        "others on the same scans, of each centre and device from the rest against a common yardstick, and of each "
        "annotator's linear trend over time, as far as the design allowed. An offset was reported if it was at least "
        f"{tolerance:g}{unit} and significant at 5% after Bonferroni's correction for all {n_tests:,} tests. Offenders "
        "were removed from the comparison one at a time, the largest first.",
    )


def _untested(kind: str, family: Family, test: TTest) -> str:
    names = [*(name for name, p in zip(family.names, test.p, strict=True) if np.isnan(p).all()), *family.left_out]
    if kind == "drift":
        return f"drift of {in_words(names)}" * bool(names)
    return in_words([_named(kind, name) for name in names])


def _named(kind: str, name: str) -> str:
    return name if name.lower().startswith(kind) else f"{kind} {name}"


def _may_be_missed(tests: list[TTest], n_tests: int) -> float:
    """Return the offset that raises an alarm four times in five, for the typical variable of the weakest group."""
    sizes = [0.0]
    for test in tests:
        for se, df, is_tested in zip(test.se, test.df, ~np.isnan(test.p), strict=True):
            if is_tested.any():
                typical_df = np.median(df[is_tested])
                critical = special.stdtrit(typical_df, 1 - ALPHA / n_tests / 2)
                sizes.append(float(np.median(se[is_tested]) * special.nctdtrinc(typical_df, 0.2, critical)))
    return max(sizes)


def _work(cohort: Cohort) -> Work:
    rows = cohort.is_person
    if not rows.any():
        raise NotEstimable("There are no placements by independent annotators.")
    # A bias in a distance or an angle follows from one in its landmarks, so it is not raised twice.
    variables = [each for each in cohort.variables if each.landmark is not None] or cohort.variables
    annotator, first = groups.codes(cohort.source[rows])
    placements = Ratings(cohort.ratings[rows, : len(variables)], cohort.scan[rows], annotator, cohort.subject[rows])
    people = [cohort.sources[index].label for index in cohort.source[rows][first]]
    return Work(cohort, variables, people, placements, placements.by_cell())


def _annotators(work: Work) -> Family:
    cells = work.cells
    a, b = (cells.annotator[rows] for rows in groups.matches(cells.scan, cells.scan))
    shares = np.zeros((len(work.people),) * 2, dtype=bool)
    shares[a[a != b], b[a != b]] = True
    if not shares.any():
        raise NotEstimable("No scan has two annotators.")

    def sentence(index: int, habit: str) -> str:
        partners = np.flatnonzero(shares[index])
        others = work.people[partners[0]] if len(partners) == 1 else "the other annotators"
        undecided = " With only these two to compare, the data cannot say who is right."
        alone = len(partners) == 1 and shares[partners[0]].sum() == 1
        return f"Compared with {others}, {work.people[index]} places {habit}.{undecided * bool(alone)}"

    note = "Each annotator less the mean of the others on the same scans, without those who are biased themselves."
    return Family(work.people, bias.annotator_test(cells), sentence, note)


def _centres(work: Work) -> Family:
    """Faces differ between centres, so each is measured against someone or something that works at all of them."""
    names, centre = _groups(work, "centre")
    cells, where = work.cells, centre[work.cells.scan]
    counts = np.zeros((len(work.people), len(names) + 1))
    np.add.at(counts, (cells.annotator, where), 1)
    at_home = (counts >= HOME_SHARE * counts.sum(axis=1, keepdims=True))[cells.annotator, where]
    travels = ~np.isin(cells.annotator, cells.annotator[at_home])
    local = work.by_scan(at_home | ~np.isin(where, where[at_home]))
    choices: list[tuple[str, FloatArray]] = [(name, local - points) for name, points in work.machine()]
    if travels.any():
        choices.insert(0, ("the annotators who work across centres", work.by_scan(at_home) - work.by_scan(travels)))
    if not choices:
        raise NotEstimable("It takes a model, or an annotator who works at several centres, as a common yardstick.")
    return _against_yardstick(work, "centre", names, centre, choices)


def _devices(work: Work) -> Family:
    names, device = _groups(work, "device")
    if not (machine := work.machine()):
        raise NotEstimable("It takes a model or a tool as a common yardstick.")
    centres = work.cohort.scans.factors.get("centre", np.zeros(len(device)))
    used = np.unique(work.cells.scan[device[work.cells.scan] >= 0])
    n_together = len(set(zip(centres[used].tolist(), device[used].tolist(), strict=True)))
    if n_together == len(np.unique(centres[used])) > 1:
        raise NotEstimable("Each centre has one device, so a device's bias cannot be told from its centres'.")
    offsets = work.by_scan(work.cells.scan >= 0) - machine[0][1]
    return _against_yardstick(work, "device", names, device, [(machine[0][0], offsets)])


def _groups(work: Work, factor: str) -> tuple[list[str], IntArray]:
    """Return the factor's levels, and each scan's position among them or -1."""
    names = levels(work.cohort, factor) if factor in work.cohort.scans.factors else []
    if len(names) < 2:
        raise NotEstimable(f"The selection does not have 2 {factor}s.")
    texts = work.cohort.scans.factors[factor]
    return names, np.where(np.isin(texts, names), np.searchsorted(names, texts), -1)


def _against_yardstick(
    work: Work, factor: str, names: list[str], group: IntArray, choices: list[tuple[str, FloatArray]]
) -> Family:
    def known(offsets: FloatArray) -> BoolArray:
        return ~np.isnan(offsets).all(axis=1) & (group >= 0)

    yardstick, offsets = max(choices, key=lambda each: (np.bincount(group[known(each[1])]) >= MIN_SUBJECTS).sum())
    scans = known(offsets)
    if groups.n_distinct(group[scans]) < 2:
        raise NotEstimable(f"It takes 2 {factor}s with scans that {yardstick} and other annotators have both placed.")
    code, first = groups.codes(group[scans])
    every, names = names, [names[index] for index in group[scans][first]]

    def sentence(index: int, habit: str) -> str:
        named = [_named(factor, name) for name in names]
        others = named[1 - index] if len(names) == 2 else f"the other {factor}s"
        who = "At" if factor == "centre" else "On scans from"
        found = f"{who} {named[index]}, annotators place {habit}, compared with {others}. The yardstick is {yardstick}."
        undecided = f" Of the two, {named[index]} is further from it, and so is wrong only if the yardstick is right."
        return found + undecided * (len(names) == 2)

    note = f"Each {factor}'s offset from {yardstick}, less the other {factor}s' offset from the same."
    test = bias.group_test(offsets[scans], code, work.cohort.scans.subject[scans])
    left_out = [name for name in every if name not in names]
    return Family(names, test, sentence, note, left_out, np.abs(groups.means(offsets[scans], code)))


def _drift(work: Work, biased: BoolArray) -> Family:
    """`biased` is filled in later: a biased colleague who joins halfway would make the others seem to drift."""
    cohort, placements, cells = work.cohort, work.placements, work.cells
    day = np.full(1, np.nan) if cohort.placed_on is None else cohort.placed_on[cohort.is_person]
    if not np.nanmax(day, initial=-np.inf) - np.nanmin(day, initial=np.inf) >= MIN_DAYS:
        raise NotEstimable(f"It takes placements with dates that span {MIN_DAYS} days.")
    cell = groups.codes(placements.annotator, placements.scan)[0]
    machine, by_machine = work.machine(), np.zeros(len(work.people), dtype=bool)
    if machine:
        n_shared = _n_subjects(work, np.bincount(cells.scan)[cells.scan] > 1)
        n_modelled = _n_subjects(work, inference.count(machine[0][1].T)[cells.scan] > 0)
        by_machine[:] = (n_modelled > n_shared) & (n_shared < np.maximum(n_modelled / 2, MIN_SUBJECTS))
    yardsticks = [machine[0][0] if each else "the other annotators" for each in by_machine]
    rows = by_machine[placements.annotator]

    def offsets(trusted: BoolArray, columns: IntArray) -> FloatArray:
        yardstick = bias.others_mean(cells, trusted & ~biased[:, columns], columns)[cell]
        if machine:
            yardstick[rows] = machine[0][1][:, columns][placements.scan[rows]]
        return placements.values[:, columns] - yardstick

    def sentence(index: int, habit: str) -> str:
        drifted = (
            f"Against {yardsticks[index]}, {work.people[index]} has drifted, and now places {habit} than at first."
        )
        is_pair = len(work.people) == 2 and not by_machine[index]
        return drifted + " With only two annotators, it may be the other who drifted." * is_pair

    usual = machine[0][0] if by_machine.all() else "the other annotators"
    note = f"The change in each annotator's offset from {usual}, from their first day to their last."
    if apart := [name for name, each in zip(work.people, yardsticks, strict=True) if each != usual]:
        note += f" For {in_words(apart)}, with few shared scans, it is from {machine[0][0]}."
    return Family(work.people, bias.drift_test(offsets, placements, day), sentence, note)


def _n_subjects(work: Work, among: BoolArray) -> IntArray:
    """Count each annotator's subjects in some cells."""
    annotator = work.cells.annotator[among]
    return np.bincount(annotator[groups.codes(annotator, work.cells.subject[among])[1]], minlength=len(work.people))


def _habit(work: Work, test: TTest, offender: BoolArray, index: int) -> str:
    cohort, phrases = work.cohort, []
    for column in sorted(np.flatnonzero(offender[index]), key=lambda column: -abs(test.estimate[index, column])):
        variable, shift = work.variables[column], test.estimate[index, column]
        name, words = variable.name, ("lower", "higher")
        if variable.landmark is not None and variable.axis is not None and cohort.frame:
            name, words = cohort.label(variable.landmark), cohort.frame.directions[variable.axis]
        phrases.append(" ".join(f"{name} {abs(shift):.1f} {variable.unit} {words[int(shift > 0)]}".split()))
    return in_words(phrases, most=5)


def _heading(kind: str) -> str:
    return "Drift" if kind == "drift" else f"Bias by {kind}"


def _table(work: Work, kind: str, family: Family, test: TTest, offender: BoolArray, n_tests: int) -> r.Table:
    rows, columns = np.nonzero(~np.isnan(test.p))
    order = np.argsort(np.where(offender[rows, columns], 0, 1), kind="stable")
    at = rows[order], columns[order]
    return r.table(
        f"{kind}_bias" if kind != "drift" else kind,
        _heading(kind),
        r.text("who", "Annotator" if kind == "drift" else kind.capitalize(), [family.names[row] for row in at[0]]),
        r.text("variable", "Variable", [work.variables[column].name for column in at[1]]),
        r.count("n_subjects", "Subjects", test.n[at]),
        r.estimate("offset", ", ".join(filter(None, ["Offset", work.variables[0].unit])), test.interval[at]),
        *r.p_values(test.p[at], n_tests),
        r.text("alarm", "Needs attention", np.where(offender[at], "yes", "")),
        note=family.note,
        detail=True,
    )


def _figure(work: Work, kind: str, family: Family, test: TTest) -> r.Figure:
    known = ~np.isnan(test.p)
    rows, columns = np.flatnonzero(known.any(axis=1)), np.flatnonzero(known.any(axis=0))
    values = np.where(known, test.estimate, np.nan)[np.ix_(rows, columns)]
    labels = [family.names[row] for row in rows], [work.variables[column].name for column in columns]
    plot = charts.heatmap(values, *labels, work.variables[0].unit, max(float(np.nanmax(np.abs(values))), 1))
    return r.Figure(f"{kind}_offsets", _heading(kind), plot, family.note)


ANALYSIS = Analysis(
    "bias",
    "Bias and drift",
    "Does an annotator, a centre or a device place points differently, or change over time?",
    (bias_and_drift,),
    "ratings",
    tab=50,
)

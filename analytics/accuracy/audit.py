"""The bias audit of Guarin et al. (2020): is a model worse for some people, and does another model close the gap?"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from analytics import inference
from analytics import results as r
from analytics.accuracy.choice import PARAMETERS, choose
from analytics.accuracy.comparisons import kruskal_wallis, paired
from analytics.accuracy.covariates import covariates, subject_groups
from analytics.accuracy.errors import outer_eye_width
from analytics.analyses.comparison import paired_table
from analytics.analysis import Options, part
from analytics.arrays import lengths
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.geometry.anatomy import mirror
from analytics.inference import Interval
from analytics.selection import levels, varying

ALPHA, PAPER_ALPHA = 0.05, 0.01
FEW_SUBJECTS = 5


def _findings(cohort: Cohort, options: Options) -> r.Section:
    by_diagnosis = "diagnosis" in cohort.scans.factors and len(levels(cohort, "diagnosis")) > 1
    section = covariates.compute(cohort, {**options, "against": "diagnosis" if by_diagnosis else ""})
    # Of a single landmark, or a score, the test for each landmark would repeat the overall one.
    tables = [table for table in section.tables if table.key != "against" or len(cohort.landmarks) > 1]
    return replace(section, tables=tables)


def _rows(section: r.Section, *keys: str) -> list[r.Row]:
    return [row for table in section.tables if table.key in keys for row in table.rows]


def _extremes(section: r.Section, covariate: str) -> list[r.Row]:
    """The best and the worst subgroup; none for a number, or where fewer than two have an error.

    A mean leaves failures out, so where there are any the subgroups are ranked as they were tested.
    """
    rows = [row for row in _rows(section, "subgroups") if row["covariate"] == covariate]
    key = "median_tested" if any(row["n_failed"] for row in rows) else "mean_error"
    own = sorted((row for row in rows if row[key] is not None), key=lambda row: (row[key], row["n_failed"]))
    return [own[0], own[-1]] if len(own) > 1 else []


def _quoted(row: r.Row, unit: str) -> str:
    said = [] if row["mean_error"] is None else [f"{row['mean_error']:.2f} {unit}"]
    said += [plural(row["n_failed"], "failed point")] * bool(row["n_failed"])
    return f"{' with '.join(said)} for {row['subgroup']}"


def _biased_landmarks(section: r.Section) -> list[str]:
    """Those whose error differs by diagnosis. A palsy moves a few points, which the mean of them all can hide."""
    if not any(test["variable"] == "diagnosis" for test in _rows(section, "subgroup_tests")):
        return []
    found = sorted(filter(_is_found, _rows(section, "against")), key=lambda test: test["p"])
    return [test["variable"] for test in found]


def _by_rms(cohort: Cohort, options: Options) -> list[r.Table]:
    """Root mean squares by diagnosis, which a few points that are far out do move: of the error, and of its asymmetry.

    A model that expects symmetry errs on one side only, and an outline that is vague on both sides can hide that.
    """
    found = levels(cohort, "diagnosis") if "diagnosis" in cohort.scans.factors else []
    if len(found) < 2 or len(cohort.landmarks) < 2:
        return []
    errors = choose(cohort, options).errors()
    # A failed point counts as the largest error seen, as in the other tests.
    tested = {"rms": ("Root mean square error", errors.penalised(), "This is the test of Guarin et al. (2020).")}
    if cohort.pairs:
        left, right = np.array(cohort.pairs).T
        lopsided = lengths(errors.offset[:, left] - mirror(errors.offset[:, right]))
        note = "How far the model misses the difference between each left landmark and its mirrored twin."
        tested["asymmetry"] = ("Error in asymmetry", lopsided, note)
    width = outer_eye_width(errors.reference, cohort.landmarks)
    unit, factor = (cohort.unit, 1.0) if width is None else ("% of the outer eye width", 100 / width)
    group, tables = subject_groups(cohort, errors, "diagnosis", found), []
    for key, (title, distances, note) in tested.items():
        values = errors.by_subject(factor * np.sqrt(inference.mean(distances.T**2)))
        samples = [values[group == index] for index in range(len(found))]
        with suppress(NotEstimable):
            columns = (
                r.text("diagnosis", "Diagnosis", found),
                r.count("n_subjects", "Subjects", [inference.count(each) for each in samples]),
                r.mean_sd("rms", f"RMS, {unit}", [*map(inference.mean, samples)], [*map(inference.sd, samples)]),
                r.p_value(
                    "p", "Kruskal-Wallis p", [kruskal_wallis(values[group >= 0], group[group >= 0]).p] * len(found)
                ),
            )
            note += f" The level is {PAPER_ALPHA}."
            tables.append(r.table(f"{key}_by_diagnosis", f"{title} by diagnosis", *columns, note=note))
    return tables


def _rms_findings(tables: list[r.Table]) -> list[str]:
    findings = []
    for table in (table for table in tables if table.rows[0]["p"] < PAPER_ALPHA):
        rows = sorted((row for row in table.rows if row["rms"] is not None), key=lambda row: -row["rms"])
        ends = " and ".join(f"{row['rms']:.2f} for {row['diagnosis']}" for row in (rows[0], rows[-1]))
        what = table.title.removesuffix(" by diagnosis").lower()
        findings.append(f"Its {what} depends on diagnosis: {ends} ({table.columns[2].label}).")
    return findings


def _is_found(test: r.Row) -> bool:
    return test["p_corrected"] is not None and test["p_corrected"] < ALPHA


def _label(row: r.Row) -> str:
    return f"{row['covariate']}: {row['subgroup']} (n = {row['n_subjects']})"


@part("audit", "Bias audit", *PARAMETERS)
def audit(cohort: Cohort, options: Options) -> r.Section:
    section, unit = _findings(cohort, options), cohort.unit
    tests, subgroups, alerts = _rows(section, "subgroup_tests", "covariate_tests"), _rows(section, "subgroups"), []
    for name in (test["variable"] for test in tests if _is_found(test)):
        means = [_quoted(row, unit) for row in _extremes(section, name)[::-1]]
        alerts.append(f"The model is biased by {name}" + (f": its error is {' and '.join(means)}." if means else "."))
    alerts += _rms_findings(rms := _by_rms(cohort, options))
    answer = section.answer.replace("Error", "The mean error", 1)
    if landmarks := _biased_landmarks(section):
        answer += f" The error differs by diagnosis at {plural(len(landmarks), 'landmark')}: {in_words(landmarks)}."
    tested = [test["variable"] for test in tests if test["p"] is not None]
    if untested := [name for name in dict.fromkeys([*cohort.scans.factors, "age"]) if name not in tested]:
        answer += f" These subjects are too few or too alike to audit {in_words(untested, joint='or')}."
    if few := [f"{row['covariate']} {row['subgroup']}" for row in subgroups if row["n_subjects"] < FEW_SUBJECTS]:
        answer += f" A bias could be missed where there are fewer than {FEW_SUBJECTS} subjects: {in_words(few)}."
    figures = []
    if subgroups:
        series = {f"Mean error ({unit}), with 95% CI": {"Error": r.estimates_in(subgroups, "mean_error")}}
        plot = charts.intervals([_label(row) for row in subgroups], series, rules=[0])
        figures.append(r.Figure("error_by_subgroup", "Error in each subgroup", plot))
    tables = [*section.tables[:1], *rms, *section.tables[1:]]
    return replace(section, answer=answer, alerts=alerts, tables=tables, figures=[*figures, *section.figures])


@part("paired_subgroups", "In each subgroup", *PARAMETERS)
def paired_subgroups(cohort: Cohort, options: Options) -> r.Section:
    first, second = (source.label for source in cohort.sources[:2])
    subgroups = [(name, level) for name, found in varying(cohort).items() for level in found]
    if not subgroups:
        raise NotEstimable("No covariate varies among these subjects.")
    pairs = []
    for name, level in subgroups:
        choice = choose(cohort.select((cohort.scans.factors[name] == level)[cohort.scan]), options)
        pairs.append(paired(choice.errors_of(0), choice.errors_of(1)))
    names, level_names = zip(*subgroups, strict=True)
    table = paired_table(
        "paired_by_subgroup",
        f"{first} less {second}",
        [r.text("covariate", "Covariate", names), r.text("subgroup", "Subgroup", level_names)],
        [inference.mean((a - b).T) for a, b in pairs],
        cohort.unit,
    )
    sentences = []
    for sign, word in ((-1, "more"), (1, "less")):
        rows = [row for row in table.rows if _is_found(row) and row["rank_biserial"] * sign > 0]
        if rows:
            where = in_words([f"{row['covariate']} {row['subgroup']}" for row in rows])
            sentences.append(f"{first} is {word} accurate than {second} for {where}.")
    series = {
        label: Interval.stack([inference.mean_test(inference.mean(pair[index].T)).interval for pair in pairs])
        for index, label in enumerate((first, second))
    }
    panels = {f"Mean error ({cohort.unit}), with 95% CI": series}
    plot = charts.intervals([_label(row) for row in table.rows], panels, rules=[0])
    return r.Section(
        answer=" ".join(sentences) or "In no single subgroup do the two clearly differ.",
        tables=[table],
        figures=[r.Figure("paired_by_subgroup", "Error in each subgroup", plot)],
        methods="Within each subgroup the models were compared in the same way, with Bonferroni's correction.",
    )


@part("audits", "Bias of each version", *PARAMETERS)
def audit_both(cohort: Cohort, options: Options) -> r.Section:
    rows: list[dict[str, Any]] = []
    sentences, methods = [], ""
    for source in cohort.sources[:2]:
        section = _findings(cohort, {**options, "source": source.key})
        tests, methods = _rows(section, "subgroup_tests", "covariate_tests"), section.methods
        for test in tests:
            ends = _extremes(section, test["variable"])
            key = "median_tested" if any(end["n_failed"] for end in ends) else "mean_error"
            gap, worst = (ends[1][key] - ends[0][key], ends[1]["subgroup"]) if ends else (np.nan, "")
            rows.append(test | {"source": source.label, "gap": gap, "worst": worst})
        biases = [
            row["variable"] + (f" (a gap of {row['gap']:.2f} {cohort.unit})" if row["worst"] else "")
            for row in rows[len(rows) - len(tests) :]
            if _is_found(row)
        ]
        verdict = f"is biased by {in_words(biases)}" if biases else "shows no clear bias in its mean error"
        sentences.append(f"{source.label} {verdict}.")
        sentences += _rms_findings(_by_rms(cohort, {**options, "source": source.key}))
        if landmarks := _biased_landmarks(section):
            sentences.append(f"Its error differs by diagnosis at {plural(len(landmarks), 'landmark')}.")
    order = list(dict.fromkeys(row["variable"] for row in rows))
    rows.sort(key=lambda row: order.index(row["variable"]))

    def column(key: str) -> list[object]:
        return [row[key] for row in rows]

    table = r.table(
        "audits",
        "Does the error depend on who was scanned?",
        r.text("covariate", "Covariate", column("variable")),
        r.text("source", "Version", column("source")),
        r.count("n_subjects", "Subjects", column("n_subjects")),
        r.text("worst", "Worst subgroup", column("worst")),
        r.number("gap", f"Worst less best, {cohort.unit}", column("gap")),
        r.p_value("p", "p", column("p")),
        r.p_value("p_corrected", "Corrected p", column("p_corrected")),
        r.reasons(map(str, column("not_estimable"))),
    )
    return r.Section(answer=" ".join(sentences), tables=[table], methods=methods)

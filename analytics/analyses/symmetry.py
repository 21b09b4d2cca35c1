"""Directional and fluctuating asymmetry of a population, apart from measurement error."""

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.accuracy.choice import SOURCE
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import BoolArray
from analytics.asymmetry.procrustes_anova import fluctuating_variance, procrustes_anova
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.figures.face import covariances, on_face
from analytics.geometry.procrustes import centroid_size
from analytics.population import design as d
from analytics.population.sample import pool
from analytics.population.scores import measurement_error, scores
from analytics.selection import unrelated

NORM = Parameter(
    "norm",
    "Reference cohort",
    "Whom the percentiles are among, such as diagnosis=control or age=20..40. By default, everyone.",
    (),
    offers="subgroups",
)
FEWEST_IN_REFERENCE, N_LISTED = 10, 10


@part("symmetry", "Directional and fluctuating asymmetry", SOURCE, d.SIDES, d.PERMUTATIONS, d.SEED)
def symmetry(cohort: Cohort, options: Options) -> r.Section:
    found = pool(cohort, options["source"])
    chosen = d.one_each(cohort, found.scans, options)
    sample, landmarks, name, unit = found.sample(chosen), found.landmarks, found.source_name, cohort.unit
    cohort = d.as_affected(cohort) if chosen.is_recoded else cohort
    assert cohort.frame
    anova = procrustes_anova(sample.points, sample.pairs, sample.scan, upright=sample.upright)
    asymmetry = np.where(np.abs(anova.asymmetric) < 1e-10, 0, anova.asymmetric) * centroid_size(sample.points).mean()
    individual, shown = sample.scan, sample.shown
    subjects = groups.means(asymmetry, individual)
    family = unrelated(cohort, chosen.scans)
    p = anova.permutation_p(
        n_permutations=options["permutations"], seed=options["seed"], rater=sample.source, family=family
    )
    p_side = p[1]

    directional = inference.mean_test(np.where(sample.can_be_asymmetric, subjects[:, shown], np.nan), family)
    corrected = inference.bonferroni(directional.p)
    shift = subjects.mean(axis=0)
    sizes = np.linalg.norm(shift, axis=1)
    fluctuating, error = fluctuating_variance(asymmetry, individual)
    names, letters = [cohort.landmarks[index] for index in landmarks[shown]], list(enumerate(cohort.axes))
    titles = [f"{a}, {cohort.frame.directions[i][1]} ({unit})" for i, a in letters]
    has_error, has_relatives = bool(anova.df[3]), groups.n_distinct(family) < len(family)
    effects = ["Individual", "Side (directional)", "Individual by side (fluctuating)", "Measurement error"][
        : 3 + has_error
    ]
    kept = slice(len(effects))
    tables = [
        r.table(
            "procrustes_anova",
            "Procrustes ANOVA",
            r.text("effect", "Effect", effects),
            r.number("ss", "SS", anova.ss[kept], 6),
            r.count("df", "df", anova.df[kept]),
            r.number("ms", "MS", anova.ms[kept], 8),
            r.number("f", "F", anova.f[kept]),
            r.p_value("p", "Parametric p", np.where(has_relatives, np.nan, anova.p[kept])),
            r.p_value("p_permutation", "Permutation p", p[kept]),
            r.percent("share", "Share of SS", groups.ratio(anova.ss, anova.ss.sum())[kept]),
            note="Shapes have unit centroid size. The parametric tests assume that all landmarks vary equally and "
            "independently, which faces do not: report the permutation tests."
            + " No parametric p is given here, since it would count relatives as independent."
            * has_relatives,
        ),
        r.table(
            "asymmetry",
            "Displacement of each landmark from its symmetric position",
            r.text("landmark", "Landmark", names),
            r.count("n_subjects", "Subjects", [len(subjects)] * len(names)),
            *(r.estimate(f"directional_{a}", titles[i], directional.interval[:, i]) for i, a in letters),
            r.text(
                "significant", "Significant", [", ".join(a for i, a in letters if row[i] < 0.05) for row in corrected]
            ),
            r.number("fluctuating", f"Fluctuating, RMS {unit}", np.sqrt(fluctuating[shown])),
            *([r.number("error", f"Error, RMS {unit}", np.sqrt(error[shown]))] if has_error else []),
            note="One landmark stands for each pair, and the sides differ by twice its displacement. Directional "
            "asymmetry is tested by t-tests with Bonferroni's correction.",
        ),
    ]

    spread = np.full((len(subjects), len(cohort.landmarks), len(cohort.axes)), np.nan)
    spread[:, landmarks] = subjects
    face, enlarged = on_face(cohort, inference.mean(spread), covariances(spread), ("Directional", "95% of subjects"))
    panels = {titles[i]: {"Directional": directional.interval[:, i]} for i, _ in letters}
    largest = shown[sizes[shown].argmax()]
    answer = f"There is no clear directional asymmetry (permutation p = {p_side:.3f}). "
    if p_side <= 0.05:
        answer = (
            f"The population has directional asymmetry (permutation p = {p_side:.3f}), largest at "
            f"{cohort.label(landmarks[largest])}, {sizes[largest]:.2f} {unit}. "
        )
    answer += f"Fluctuating asymmetry displaces a landmark by {np.sqrt(fluctuating.mean()):.2f} {unit} (RMS)"
    answer += (
        f", after taking out a measurement error of {np.sqrt(error.mean()):.2f} {unit}."
        if has_error
        else ". That includes measurement error, which is not estimable without repeated placements."
    )
    size = f"enlarged {enlarged} times" if enlarged > 1 else "to scale"
    return r.Section(
        answer=answer,
        alerts=d.cancelling(cohort, chosen),
        tables=tables,
        figures=[
            r.Figure("asymmetry_on_face", "Asymmetry on the face", face, f"Displacements and ellipses are {size}."),
            r.Figure("directional", "Directional asymmetry, with 95% CI", charts.intervals(names, panels, rules=[0])),
        ],
        used=sample.used,
        methods=f"Object symmetry was analysed on the landmarks of {name}, with one scan for each subject. The "
        "configurations and their mirrored, relabelled copies entered one partial Procrustes fit at unit centroid "
        "size, with projection onto the tangent space. A Procrustes ANOVA separated individual variation, directional "
        f"asymmetry{', fluctuating asymmetry and measurement error' if has_error else ' and fluctuating asymmetry'}. "
        f"Each test used {options['permutations']:,} permutations (seed {options['seed']}): reflections of subjects "
        "for directional asymmetry"
        f"{', and exchanges of replicates between subjects for fluctuating asymmetry' * has_error}. "
        f"Displacements are given at the mean centroid size.{d.kin_methods(family)}{chosen.methods}",
    )


@part("scores", "Each subject's asymmetry", NORM)
def subject_scores(cohort: Cohort, options: Options) -> r.Section:
    found = pool(cohort, options["source"])
    chosen, unit = d.at_rest(cohort, found.scans), cohort.unit
    subject, members = (
        cohort.scans.subject[chosen.scans],
        np.flatnonzero(_members(cohort, options["norm"])[chosen.scans]),
    )
    reference = members[groups.codes(subject[members])[1]]
    among = " and ".join(options["norm"]) or "the whole selection"
    if len(reference) < (fewest := FEWEST_IN_REFERENCE if options["norm"] else 2):
        raise NotEstimable(f"A reference cohort needs {fewest} subjects; {among} has {len(reference)}.")
    sample = found.sample(chosen)
    in_reference = np.isin(subject, subject[reference])
    error = measurement_error(sample.replicates, sample.scan, in_reference.astype(int))
    own = scores(sample.asymmetry, error.of_scan, subject, reference)
    has_error, has_rank = error.is_known, len(reference) >= FEWEST_IN_REFERENCE
    order = np.lexsort((-own.fluctuating.round(9), -own.corrected.round(9)))
    largest = np.linalg.norm(own.deviation[:, sample.shown], axis=2).round(9).argmax(axis=1)
    names = np.array(cohort.landmarks)[found.landmarks[sample.shown]]

    def listed(key: str, title: str, rows: np.ndarray, note: str = "") -> r.Table:
        return r.table(
            key,
            title,
            r.scan_link(cohort.scans, chosen.scans[rows]),
            r.number("total", f"Total, RMS {unit}", own.total[rows]),
            r.number("fluctuating", "Less directional", own.fluctuating[rows]),
            *[r.number("corrected", "Less error too", own.corrected[rows])] * has_error,
            *[r.estimate("percentile", "Percentile", own.percentile[rows], 0)] * has_rank,
            r.text("in_reference", "In the reference", np.where(in_reference[rows], "yes", "no")),
            r.text("landmark", "Largest at", names[largest[rows]]),
            note=note,
            detail=not note,
        )

    note = (
        "A score is the RMS displacement of the landmarks from symmetry. The reference cohort's directional asymmetry "
        "is taken out, and then measurement error if there are replicates. The percentile is of that last score, and "
        "its interval shows only that the reference is a sample."
    )
    median, high = np.percentile(own.corrected[reference], [50, 95])
    answer = f"In {among} ({plural(len(reference), 'subject')}), the median score is {median:.2f} {unit}"
    answer += f" and the 95th percentile {high:.2f} {unit}." if has_rank else "; that is too few for percentiles."
    figures = []
    if len(outside := np.flatnonzero(~in_reference)):
        answer += f" Of the other subjects' {plural(len(outside), 'scan')}, "
        answer += f"{(own.corrected[outside] > high).sum():,} lie above that."
        samples = {"Reference": own.corrected[reference], "Others": own.corrected[outside]}
        figures = [r.Figure("scores", "Scores beside the reference", charts.boxes(samples, "", f"Score, RMS {unit}"))]
    return r.Section(
        answer=answer,
        tables=[
            listed("most_asymmetric", "The most asymmetric scans", order[:N_LISTED], note),
            listed("scores", "Every scan's score", np.arange(len(order))),
        ],
        figures=figures,
        used=sample.used,
        methods="Each scan was scored by its root mean square displacement from the directional asymmetry of the "
        f"reference cohort ({among}){', less the variance of measurement error' * has_error}, and ranked among that "
        "cohort's other subjects.",
    )


def _members(cohort: Cohort, conditions: tuple[str, ...]) -> BoolArray:
    """Return which scans meet the conditions: any of those on one name, and so for every name."""
    met: dict[str, BoolArray] = {}
    factors, numbers = cohort.scans.factors, cohort.scans.numbers
    for condition in conditions:
        name, _, wanted = (each.strip() for each in condition.partition("="))
        if name in factors:
            if not (meets := factors[name] == wanted).any():
                levels = in_words(sorted(set(factors[name].tolist()) - {""}), 30)
                raise NotEstimable(f"No scan has {name} '{wanted}'. There are: {levels}.")
        elif name in numbers:
            try:
                low, high = map(float, wanted.split(".."))
            except ValueError:
                raise NotEstimable(f"Give {name} as a range, such as {name}=20..40.") from None
            meets = (numbers[name] >= low) & (numbers[name] <= high)
        else:
            raise NotEstimable(f"Nothing is recorded about '{name}'.")
        met[name] = met.get(name, meets) | meets
    return np.asarray(np.all([np.ones(len(cohort.scans.subject), dtype=bool), *met.values()], axis=0))


ANALYSIS = Analysis(
    "symmetry",
    "Asymmetry",
    "Does the population lean one way, and how much do individuals differ from their mirror images?",
    (symmetry, subject_scores),
    tab=60,
    topic="asymmetry",
)

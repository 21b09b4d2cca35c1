"""Directional and fluctuating asymmetry of a population, apart from measurement error."""

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.accuracy.choice import SOURCE
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import BoolArray, IntArray
from analytics.asymmetry.procrustes_anova import directional_p, fluctuating_variance, procrustes_anova
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.figures.face import covariances, on_face
from analytics.geometry.anatomy import swapped_order
from analytics.geometry.procrustes import centroid_size
from analytics.selection import ANNOTATORS

PERMUTATIONS = Parameter(
    "permutations", "Permutations", "For the test of directional asymmetry.", 999, bounds=(99, 99_999)
)
SEED = Parameter("seed", "Seed", "For the permutations.", 0, bounds=(0, 2**31))
# A landmark that more placements than this lack is dropped, so that the placements need not be.
MOST_GAPS = 0.2
N_LISTED = 15


@part("symmetry", "Directional and fluctuating asymmetry", SOURCE, PERMUTATIONS, SEED)
def symmetry(cohort: Cohort, options: Options) -> r.Section:
    name, own = _source(cohort, options["source"])
    rows, landmarks, used = _complete(cohort, own)
    position, unit = {int(old): new for new, old in enumerate(landmarks)}, cohort.unit
    pairs = [(position[left], position[right]) for left, right in cohort.pairs if left in position]
    points, subject = cohort.points[np.ix_(rows, landmarks)], groups.codes(cohort.subject[rows])[0]
    cell, first = groups.codes(subject, cohort.source[rows])
    individual = subject
    # One annotator's repeats share that annotator's reading of the face, which would pass for fluctuating asymmetry.
    if len(first) < len(rows) and 2 * (np.bincount(subject[first]) > 1).sum() >= subject.max() + 1:
        points, individual = groups.means(points, cell), subject[first]
        used += " The replicates are the annotators, each as the mean of their own repeats."
    if not cohort.frame:
        raise NotEstimable("There are no landmarks.")
    anova = procrustes_anova(points, pairs, individual, upright=cohort.frame.mean[landmarks])
    asymmetry = anova.asymmetric * centroid_size(points).mean()
    asymmetry[np.abs(asymmetry) < 1e-9 * np.abs(points).max()] = 0
    subjects = groups.means(asymmetry, individual)
    p_side = directional_p(subjects, n_permutations=options["permutations"], seed=options["seed"])

    # A pair's right landmark mirrors its left, and a midline landmark can only move sideways.
    shown = np.setdiff1d(np.arange(len(landmarks)), [right for _, right in pairs])
    free = np.isin(shown, [left for left, _ in pairs])[:, None] | (np.arange(len(cohort.axes)) == 0)
    directional = inference.mean_test(np.where(free, subjects[:, shown], np.nan))
    corrected = inference.bonferroni(directional.p)
    shift = subjects.mean(axis=0)
    sizes = np.linalg.norm(shift, axis=1)
    fluctuating, error = fluctuating_variance(asymmetry, individual)
    names, letters = [cohort.landmarks[index] for index in landmarks[shown]], list(enumerate(cohort.axes))
    titles = [f"{a}, {cohort.frame.directions[i][1]} ({unit})" for i, a in letters]
    has_error = bool(anova.df[3])
    effects = ["Individual", "Side (directional)", "Individual by side (fluctuating)", "Measurement error"][
        : 3 + has_error
    ]
    kept = slice(len(effects))
    scores = np.sqrt(((subjects - shift) ** 2).sum(axis=2))
    listed = np.argsort(-(scores**2).mean(axis=1).round(9), kind="stable")[:N_LISTED]
    tables = [
        r.table(
            "procrustes_anova",
            "Procrustes ANOVA",
            r.text("effect", "Effect", effects),
            r.number("ss", "SS", anova.ss[kept], 6),
            r.count("df", "df", anova.df[kept]),
            r.number("ms", "MS", anova.ms[kept], 8),
            r.number("f", "F", anova.f[kept]),
            r.p_value("p", "Parametric p", anova.p[kept]),
            r.p_value("p_permutation", "Permutation p", [np.nan, p_side, np.nan, np.nan][kept]),
            r.percent("share", "Share of SS", groups.ratio(anova.ss, anova.ss.sum())[kept]),
            note="Shapes have unit centroid size. The parametric tests assume that all landmarks vary equally and "
            "independently, which faces do not: for side, report the permutation test.",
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
            note="A pair is given by its left landmark: left and right differ by twice its displacement. Directional "
            "asymmetry is tested by t-tests with Bonferroni's correction.",
        ),
        r.table(
            "most_asymmetric",
            "Most asymmetric subjects, beyond the directional asymmetry",
            r.scan_link(cohort.scans, cohort.scan[rows][groups.codes(subject)[1]][listed]),
            r.number("score", f"RMS displacement, {unit}", np.sqrt((scores[listed] ** 2).mean(axis=1))),
            r.text("landmark", "Largest at", [names[index] for index in scores[np.ix_(listed, shown)].argmax(axis=1)]),
            detail=True,
        ),
    ]

    spread = np.full((len(subjects), len(cohort.landmarks), len(cohort.axes)), np.nan)
    spread[:, landmarks] = subjects
    face, enlarged = on_face(cohort, inference.mean(spread), covariances(spread), ("Directional", "95% of subjects"))
    panels = {titles[i]: {"Directional": directional.interval[:, i]} for i, _ in letters}
    largest = shown[sizes[shown].argmax()]
    answer = f"There is no clear directional asymmetry (permutation p = {p_side:.3f}). "
    if p_side < 0.05:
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
        tables=tables,
        figures=[
            r.Figure("asymmetry_on_face", "Asymmetry on the face", face, f"Displacements and ellipses are {size}."),
            r.Figure("directional", "Directional asymmetry, with 95% CI", charts.intervals(names, panels, rules=[0])),
        ],
        used=f"Used {cohort.describe(rows)}, by {name}.{used}",
        methods=f"Object symmetry was analysed on the landmarks of {name}, with one scan for each subject. The "
        "configurations and their mirrored, relabelled copies entered one partial Procrustes fit at unit centroid "
        "size, with projection onto the tangent space. A Procrustes ANOVA separated individual variation, directional "
        f"asymmetry{', fluctuating asymmetry and measurement error' if has_error else ' and fluctuating asymmetry'}. "
        f"Directional asymmetry was tested by {options['permutations']:,} random reflections of subjects (seed "
        f"{options['seed']}). Displacements are given at the mean centroid size.",
    )


def _source(cohort: Cohort, key: str) -> tuple[str, BoolArray]:
    """By default, whoever covers the most subjects. Annotators win a tie, since their repeats show the error."""
    people = cohort.sources_of("person")
    candidates = [(cohort.sources[people[0]].label if len(people) == 1 else "the annotators", cohort.is_person)]
    if key != ANNOTATORS:
        chosen = [cohort.find_source(key)] if key else cohort.sources_of("model", "tool", "consensus", "assisted")
        candidates = candidates * (not key) + [(cohort.sources[i].label, cohort.source == i) for i in chosen]
    placed = ~np.isnan(cohort.points[..., 0]).all(axis=1)
    return max(candidates, key=lambda each: groups.n_distinct(cohort.subject[each[1] & placed & cohort.is_trusted]))


def _complete(cohort: Cohort, own: BoolArray) -> tuple[IntArray, IntArray, str]:
    """Return the placements and the landmarks of a complete sample, and what was dropped to get it."""
    n_doubted, own = int((own & ~cohort.is_trusted).sum()), own & cohort.is_trusted
    gaps = np.isnan(cohort.points[own][..., 0])
    if not cohort.pairs or gaps.all():
        raise NotEstimable("Asymmetry needs placements with pairs of landmarks, whose names end in _l and _r.")
    rare = gaps[~gaps.all(axis=1)].mean(axis=0) > MOST_GAPS
    rare |= rare[swapped_order(len(rare), cohort.pairs)] | np.isin(np.arange(len(rare)), cohort.unpaired)
    whole = np.flatnonzero(own)[~gaps[:, ~rare].any(axis=1)]
    subject, first = groups.codes(cohort.subject[whole])
    first_scan = np.full(len(first), len(cohort.scans.subject))
    np.minimum.at(first_scan, subject, cohort.scan[whole])
    rows = whole[cohort.scan[whole] == first_scan[subject]]
    counts = {
        "that the model doubted": n_doubted,
        "with gaps": int(own.sum()) - len(whole),
        "on subjects' later scans": len(whole) - len(rows),
    }
    dropped = [f"{plural(n, 'placement')} {why}" for why, n in counts.items() if n]
    if rare.any():
        dropped.append(
            f"the landmarks {in_words(np.array(cohort.landmarks)[rare].tolist(), 40)}, often missing or without a twin"
        )
    return rows, np.flatnonzero(~rare), f" Dropped {'; '.join(dropped)}." if dropped else ""


ANALYSIS = Analysis(
    "symmetry",
    "Asymmetry",
    "Does the population lean one way, and how much do individuals differ from their mirror images?",
    (symmetry,),
    tab=60,
)

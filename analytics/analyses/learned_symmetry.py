"""Learn the annotators' symmetry rating from the dense fits, test it on unseen subjects, and score every scan."""

from contextlib import suppress

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.accuracy.comparisons import rho_or_nan
from analytics.analyses.maps import MODEL
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import FloatArray, IntArray
from analytics.attachments import LEARNED, Attachment
from analytics.cohort import Cohort, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.population.design import SEED

FEWEST, N_FOLDS, MAX_FACES = 20, 5, 20_000
LEAST_GAIN = 0.0  # over guessing the average, at the lower end of its interval
SCORER = Parameter(
    "scorer",
    "Stored networks",
    "An earlier run, whose networks score the scans on the same scale as before. Without one, new ones are trained.",
    offers="scorer",
    is_prominent=True,
    blank="None: train new ones",
)


def _maps(cohort: Cohort, source_key: str) -> tuple[IntArray, FloatArray]:
    from analytics.asymmetry.learned import contour_map  # imports torch

    surfaces = cohort.surfaces
    fitting = [
        source for source in cohort.sources_of("model") if surfaces and any(s == source for _, s in surfaces.fits)
    ]
    if not surfaces or not fitting:
        raise NotEstimable("This needs 3D scans that a model has fitted.")
    source = cohort.find_source(source_key) if source_key else fitting[0]
    wanted = np.unique(cohort.scan[(cohort.source == source) & cohort.is_trusted])
    if len(wanted) > MAX_FACES:
        raise NotEstimable(f"This takes at most {plural(MAX_FACES, 'face')}. Choose a centre, visit or subgroup.")
    maps = {}
    for n_done, scan in enumerate(wanted):
        surfaces.progress(n_done, 2 * len(wanted))
        with suppress(KeyError, NotEstimable):
            maps[scan] = contour_map(*surfaces.fits[scan, source](), surfaces.triangles)
    if not maps:
        raise NotEstimable("None of these scans has a dense fit that the model trusts.")
    return np.array(list(maps), dtype=int), np.array(list(maps.values()))


def _sheet(cohort: Cohort, scans: IntArray, score: FloatArray) -> Attachment:
    who = {
        "subject": np.array(cohort.scans.pseudonyms or cohort.scans.labels)[scans].tolist(),
        "scan": np.array(cohort.scans.keys or cohort.scans.labels)[scans].tolist(),
        **{
            name: cohort.scans.factors[name][scans].tolist()
            for name in ("centre", "visit")
            if name in cohort.scans.factors
        },
    }
    ratings = cohort.scans.numbers.get("symmetry", np.full(len(cohort.scans.subject), np.nan))[scans]
    values = np.column_stack([score, ratings]).round(3)
    return Attachment.of_sheet("symmetry-scores.csv", "The score of every scan", who, ["score", "rating"], values)


def _applied(cohort: Cohort, options: Options) -> r.Section:
    from analytics.asymmetry.learned import load_scorers

    scorers, (scans, maps) = load_scorers(cohort.stored), _maps(cohort, options["source"])
    score = np.mean([scorer.predict(maps) for scorer in scorers], axis=0)
    return r.Section(
        answer=f"The stored networks scored {plural(len(scans), 'scan')}, from {score.min():.1f} to {score.max():.1f}, "
        f"with a median of {np.median(score):.1f}. They may have seen some of these subjects, so no error is given "
        "here: the run that trained them has it.",
        attachments=[_sheet(cohort, scans, score)],
        methods=f"Each scan's score is the mean of {len(scorers)} stored convolutional networks' scores for the "
        "frontal contour map of its dense fit. Nothing was fitted to these subjects.",
    )


@part("learned_symmetry", "Learned symmetry score", SCORER, MODEL, SEED)
def learned(cohort: Cohort, options: Options) -> r.Section:
    if cohort.stored:
        return _applied(cohort, options)
    if "symmetry" not in cohort.scans.numbers:
        raise NotEstimable("No scan has a symmetry rating. A coordinator can open a rating session with that scale.")
    from analytics.asymmetry.learned import SymmetryScorer, save_scorers

    scans, maps = _maps(cohort, options["source"])
    ratings, subject = cohort.scans.numbers["symmetry"][scans], cohort.scans.subject[scans]
    is_rated = ~np.isnan(ratings)
    taught = is_rated & (True if cohort.trainable is None else cohort.trainable[scans])
    people = np.random.default_rng(options["seed"]).permutation(np.unique(subject[taught]))
    if len(people) < FEWEST or not np.ptp(ratings[taught]):
        raise NotEstimable(
            f"This needs ratings that vary, on {FEWEST} subjects who consent to training. There are {len(people)}."
        )
    # Every scan of a subject is scored only by networks that saw none of them.
    scores, guesses = np.full((2, N_FOLDS, len(scans)), np.nan)
    scorers = []
    assert cohort.surfaces
    for fold in range(N_FOLDS):
        cohort.surfaces.progress(N_FOLDS + fold, 2 * N_FOLDS)
        seen = np.isin(subject, np.delete(people, np.s_[fold::N_FOLDS]))
        scorer = SymmetryScorer.fit(maps[seen & taught], ratings[seen & taught], seed=options["seed"] + fold)
        scores[fold, ~seen], guesses[fold, ~seen] = scorer.predict(maps[~seen]), scorer.mean
        scorers.append(scorer)
    score, guess = inference.mean(scores), inference.mean(guesses)

    rows = np.flatnonzero(is_rated)
    errors = groups.means(
        np.abs(np.column_stack([score, guess]) - ratings[:, None])[rows], groups.codes(subject[rows])[0]
    )
    error = inference.mean_test(np.column_stack([errors, errors[:, 1] - errors[:, 0]])).interval
    is_useful = bool(error.lower[2] > LEAST_GAIN)
    once = rows[groups.positions(subject[rows]) == 0]
    rho = rho_or_nan(score[once], ratings[once])[None]
    figure = charts.scatter(ratings[rows], score[rows], "Annotators' mean rating", "Learned score")
    return r.Section(
        answer=f"On subjects that it has not seen, the score is {r.phrase(error[0], 'points', 2)} from the annotators' "
        f"mean rating. Always guessing the average is {error.estimate[1]:.2f} off.",
        alerts=["The score is not clearly better than guessing the average. Do not use it."] * (not is_useful),
        figures=[r.Figure("learned_symmetry", "Score against rating, on unseen subjects", figure)],
        tables=[
            r.table(
                "learned_symmetry",
                "Mean absolute error, in points of the scale",
                r.text("method", "Method", ["Learned score", "Guessing the average", "Gain"]),
                r.count("n_subjects", "Subjects", [len(errors)] * 3),
                r.estimate("error", "Error", error),
            ),
            r.table(
                "learned_symmetry_rank",
                "Rank correlation with the rating",
                r.count("n_subjects", "Subjects", [len(once)]),
                r.estimate("rho", "Rho", rho),
            ),
        ],
        attachments=[
            _sheet(cohort, scans, score),
            *[Attachment(LEARNED["scorer"], "The trained networks", save_scorers(scorers))] * is_useful,
        ],
        used=f"It learned from {plural(int(taught.sum()), 'rated scan')} of {plural(len(people), 'subject')} who "
        f"consent to training, and scored {plural(len(scans), 'scan')}.",
        methods="A convolutional network was trained on frontal contour maps of the dense fits to predict the mean of "
        f"the annotators' first symmetry ratings, in {N_FOLDS} folds by subject. Each scan was scored only by networks "
        "that had seen no scan of its subject.",
    )


ANALYSIS = Analysis(
    "learned-symmetry",
    "Learned symmetry",
    "Can a network give the symmetry rating that your annotators would?",
    (learned,),
    takes="surfaces",
    tab=68,
    topic="asymmetry",
    in_report=False,
)

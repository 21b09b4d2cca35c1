"""Score every scan with a symmetry scorer that was trained on annotators' ratings."""

from collections import Counter
from contextlib import suppress

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.analyses.maps import MODEL
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.arrays import FloatArray, IntArray
from analytics.attachments import Attachment
from analytics.cohort import Cohort, Scorer, plural
from analytics.errors import NotEstimable
from analytics.figures import charts
from analytics.inference import Interval

MAX_FACES = 20_000
UNPROVEN = "No evaluation has shown this scorer to be better than giving everyone the same score."
SCORER = Parameter(
    "scorer",
    "Scorer",
    "A model version of the engine Learned symmetry score.",
    offers="scorers",
    is_prominent=True,
    blank="The one in use",
)


def _scores(cohort: Cohort, scorer: Scorer, source_key: str) -> tuple[IntArray, FloatArray]:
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
    scores = {}
    for n_done, scan in enumerate(wanted):
        surfaces.progress(n_done, len(wanted))
        with suppress(KeyError, NotEstimable):
            scores[scan] = scorer.score(*surfaces.as_fitted[scan, source]())
    if not scores:
        raise NotEstimable("None of these scans has a dense fit that the model trusts.")
    return np.array(list(scores), dtype=int), np.array(list(scores.values()))


def _sheet(cohort: Cohort, scorer: Scorer, scans: IntArray, scores: FloatArray) -> Attachment:
    known = cohort.scans
    texts = {"subject": known.pseudonyms or known.labels, "scan": known.keys or known.labels}
    who = {name: np.array(column)[scans].tolist() for name, column in texts.items()}
    who |= {name: known.factors[name][scans].tolist() for name in ("centre", "visit") if name in known.factors}
    who["scorer"] = [scorer.label] * len(scans)
    values = np.column_stack([scores, np.full(len(scans), scorer.radius95), scorer.has_seen[scans]]).round(3)
    names = ["score", "radius95", "seen_in_training"]
    return Attachment.of_sheet("symmetry-scores.csv", "The score of each scan", who, names, values)


@part("learned_symmetry", "Learned symmetry score", SCORER, MODEL)
def learned(cohort: Cohort, options: Options) -> r.Section:
    if (scorer := cohort.scorer) is None:
        raise NotEstimable(
            "No scorer is in use. A coordinator can have 3D scans rated for symmetry in a session, freeze a dataset of "
            "them, and train and promote a scorer under Models."
        )
    scans, scores = _scores(cohort, scorer, options["source"])
    subject, visit = cohort.scans.subject[scans], cohort.scans.factors.get("visit", np.zeros(0, str))
    rows = {"All": np.ones(len(scans), dtype=bool)}
    if len(visit) and len(labels := dict.fromkeys(visit[scans].tolist())) > 1:
        rows = {f"Visit {label}": visit[scans] == label for label in labels} | rows
    samples = {name: groups.means_of_each(scores[own], subject[own]) for name, own in rows.items()}
    means = [inference.mean_test(sample) for sample in samples.values()]
    n_seen = groups.n_distinct(subject[scorer.has_seen[scans]])
    alerts = [f"{UNPROVEN} Do not rely on its scores."] * (not scorer.is_proven)
    if len(lacking := np.setdiff1d(cohort.scan, scans)):
        by_visit = Counter(visit[lacking].tolist() if len(visit) else ())
        alerts.append(
            f"Without a score, for want of a trusted fit of both sides: {plural(len(lacking), 'scan')}"
            + "".join(f", {n:,} at visit {label}" for label, n in by_visit.items())
            + ". Very asymmetric faces may be among them, which would raise the means. Review them."
        )
    return r.Section(
        alerts=alerts,
        answer=f"The mean score is {r.phrase(means[-1].interval, 'points')}, on a scale from 1 (very asymmetric) to 5. "
        f"{scorer.label} expects to come within {scorer.radius95:.1f} points of the annotators on 95 scans in 100. Its "
        "card has its measured error.",
        figures=[r.Figure("learned_symmetry", "The subjects' scores", charts.boxes(samples, "", "Score (points)"))],
        tables=[
            r.table(
                "learned_symmetry",
                "Mean score, in points of the scale",
                r.text("scans", "Scans", samples),
                r.count("n_subjects", "Subjects", [mean.n for mean in means]),
                r.estimate("score", "Score", Interval.stack([mean.interval for mean in means])),
            )
        ],
        attachments=[_sheet(cohort, scorer, scans, scores)],
        used=f"It scored {plural(len(scans), 'scan')}."
        + f" It learned from {plural(n_seen, 'subject')} among them, whose scores lean to their ratings."
        * bool(n_seen),
        methods=f"Convolutional networks ({scorer.label}) that had been trained on annotators' symmetry ratings scored "
        "the frontal contour map of each scan's dense fit. Scores were averaged within each subject.",
    )


ANALYSIS = Analysis(
    "learned-symmetry",
    "Learned symmetry",
    "Which symmetry rating would your annotators give each scan?",
    (learned,),
    takes="surfaces",
    tab=68,
    topic="asymmetry",
    in_report=False,
)

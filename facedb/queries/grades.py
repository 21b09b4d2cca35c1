"""Clinical grades: what an annotator is shown to give them, and how pages and analyses read them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from django.db.models import Exists, QuerySet
from django.urls import reverse

from analytics.analyses.palsy import side_alerts
from analytics.cohort import Cohort, Scans, Source
from analytics.grading import SCALES, SCORE_LABELS
from analytics.lazy import pd
from analytics.palsy.expressions import EXPRESSIONS, expression_named
from facedb.access.datasets import require_open
from facedb.access.grades import IN_ORDER, is_of_rejects, shown_to_grader, usable_ratings
from facedb.access.sessions import blind_scans
from facedb.errors import Refused
from facedb.models import Centre, Dataset, Quality, Rating, Scan, ScanKind, Study, Subject, User, Visit
from facedb.models.sessions import Assignment
from facedb.queries.analyses_cohort import Loaded
from facedb.queries.annotate_tasks import coarse_frame, rest_of_queue
from facedb.queries.datasets import misfiled_scans
from facedb.queries.palsy_cohort import load_palsy_cohort
from facedb.queries.records import DETAILS, frame_of, positions
from facedb.queries.visits import SOLE, is_order_guessed, ranks_in_time

DESCRIBED = ("subject", "centre", "visit", "sex", "diagnosis")
SCALE_OF = {name: key for key, scale in SCALES.items() for name in scale.scores}


def views_of(assignment: Assignment) -> list[Scan]:
    """The case's scan or, for a scale of visits, the newest photograph of each expression, and then the clips."""
    case = assignment.case
    if not case.session.scales[0].of_visit:
        return [case.scan]
    scans = case.scan.visit.scans.exclude(preview_sha256="").exclude(quality=Quality.REJECTED).order_by("created_at")
    newest = {expression_named(scan.expression): scan for scan in scans.filter(kind=ScanKind.FRONTAL_PHOTO)}
    return [*([newest[key] for key in EXPRESSIONS if key in newest] or [case.scan]), *scans.filter(kind=ScanKind.VIDEO)]


def grading_task(assignment: Assignment) -> dict[str, Any]:
    """All that the annotator learns. It holds no measure, no side and nobody's grade."""
    session = assignment.case.session
    return {
        "id": assignment.pk,
        "session_name": session.name,
        "mode": session.mode,
        "views": [
            {
                "kind": scan.kind,
                "label": "Clip"
                if scan.kind == ScanKind.VIDEO
                else EXPRESSIONS.get(expression_named(scan.expression) or "", ""),
                "url": f"{reverse('api-assignment-scan', args=[assignment.pk])}?view={index}",
            }
            for index, scan in enumerate(views_of(assignment))
        ],
        "frame": coarse_frame(assignment),
        "scales": [
            {"key": scale.key, "label": scale.label, "groups": [asdict(group) for group in scale.groups]}
            for scale in session.scales
        ],
        "answers": (assignment.draft or {}).get("answers", {}),
        "n_left": rest_of_queue(assignment).count() + 1,
    }


def grades_of_subject(user: User, subject: Subject, visits: Sequence[Visit]) -> list[dict[str, Any]]:
    """A row for each score that anyone gave, with every annotator's first grade at each of the visits."""
    given: dict[str, dict[Any, dict[str, float | None]]] = defaultdict(lambda: defaultdict(dict))
    ratings = usable_ratings(user).filter(visit__subject=subject, scan=None).select_related("source")
    for rating in ratings.order_by(*IN_ORDER):
        given[rating.scale_name][rating.visit_id].setdefault(rating.source.name, rating.value)
    return [
        {"label": label, "cells": [given[name][visit.pk].items() for visit in visits]}
        for name, label in SCORE_LABELS.items()
        if name in given
    ]


def load_grades(user: User, study: Study, centres: Sequence[Centre], dataset: Dataset | None = None) -> Loaded:
    """A placement for each annotator's answer to each scale. A dataset has those given before it was frozen."""
    if dataset:
        require_open(user, dataset)
    if dataset and misfiled_scans(dataset):
        # Grades are found through the visit that a scan is filed under today.
        raise Refused("A scan of this dataset has been refiled, so its grades no longer match it. Freeze it again.")
    ratings = usable_ratings(user, dataset.created_at if dataset else None)
    ratings = ratings.filter(visit__subject__centre__in=centres, scale_name__in=SCALE_OF)
    if dataset:
        of_visits = ratings.filter(scan=None, visit__in=dataset.scans.values("scan__visit"))
        # What the dataset holds was not yet rejected when it was frozen.
        held = shown_to_grader(Scan.objects.filter(pk__in=dataset.scans.values("scan")))
        of_visits = of_visits.filter(~is_of_rejects() | Exists(held))
        ratings = of_visits | ratings.filter(scan__in=dataset.scans.values("scan"))
    is_blind = blind_scans(user).filter(visit__subject__centre__in=centres).exists()
    dropped = ("The visits that you annotate blind, until their session closes.",) * is_blind
    if not len(rows := _rows(ratings, centres, dataset)):
        return Loaded(replace(Cohort.empty(), dropped=dropped, is_simulated=study.is_simulated), {})

    targets, people = rows.drop_duplicates("target"), rows.drop_duplicates("source")
    values = rows.pivot_table("value", "answer", "scale_name").reindex(rows["answer"].unique())
    answers = rows.drop_duplicates("answer")
    has_sets = targets["scan"].isna().any() and (not dataset or dataset.scan_kind == ScanKind.FRONTAL_PHOTO)
    measured = load_palsy_cohort(user, study, centres, dataset).cohort if has_sets else Cohort.empty()
    cohort = Cohort(
        scans=Scans(
            subject=pd.factorize(targets["subject_id"])[0],
            labels=(targets["subject"] + " visit " + targets["visit"]).tolist(),
            keys=targets["target"].tolist(),
            factors={name: targets[name].to_numpy(dtype=str) for name in DESCRIBED if name != "subject"},
            numbers=_measures(measured, targets),
            pseudonyms=targets["subject"].tolist(),
            is_order_guessed=targets["is_order_guessed"].to_numpy(),
        ),
        sources=tuple(Source(key, name) for key, name in people[["source", "source__name"]].to_numpy()),
        scan=positions(answers["target"], targets["target"]),
        source=positions(answers["source"], people["source"]),
        points=np.zeros((len(answers), 0, 2)),
        values={str(name): values[name].to_numpy(dtype=float) for name in values},
        dropped=dropped,
        cautions=tuple(side_alerts(measured)) if len(measured) else (),
        is_simulated=study.is_simulated,
        noun="grade",
    )
    return Loaded(cohort, {"n_grades": len(answers)})


def _rows(ratings: QuerySet[Rating], centres: Sequence[Centre], dataset: Dataset | None) -> pd.DataFrame:
    """In each subject's order of time, and then in the order in which they were given."""
    ids = ("assignment", "source", "scan", "visit_id", "visit__subject")
    named = {DETAILS[name]: name for name in DESCRIBED}
    rows = frame_of(ratings.order_by(*IN_ORDER), ids=ids, values=("source__name", "scale_name", "value", *named))
    rows = rows.rename(columns=named | {"visit__subject": "subject_id"}).dropna(subset="assignment")
    if dataset:
        frozen = {visit.hex: details for visit, details in dataset.scans.values_list("scan__visit", "details")}
        for name in DESCRIBED:
            rows[name] = [frozen[visit].get(name, "") for visit in rows["visit_id"]]
    places = ranks_in_time(centres, dataset)
    rows["rank"] = [places.get(key, SOLE).rank for key in zip(rows["subject_id"], rows["visit"], strict=True)]
    rows["is_order_guessed"] = is_order_guessed(places, rows["subject_id"], rows["visit"])
    rows["target"] = rows["scan"].fillna(rows["visit_id"])
    rows["answer"] = list(map("{} {}".format, rows["assignment"], rows["scale_name"].map(SCALE_OF)))
    return rows.astype({"value": float}).sort_values(["centre", "subject", "rank"], kind="stable")


def _measures(measured: Cohort, targets: pd.DataFrame) -> dict[str, Any]:
    if not len(measured):
        return {}
    scans = measured.scans
    keys = [
        np.array(each)[measured.scan] for each in (scans.factors["centre"], scans.pseudonyms, scans.factors["visit"])
    ]
    table = pd.DataFrame(dict(measured.values), index=pd.MultiIndex.from_arrays(keys))
    table = table[~table.index.duplicated()].reindex(pd.MultiIndex.from_frame(targets[["centre", "subject", "visit"]]))
    return {name: table[name].to_numpy(dtype=float) for name in table.columns if name == "overall" or ".ratio" in name}

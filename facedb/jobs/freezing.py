"""Freeze a cohort, or a dataset's successor, that is too large to wait for."""

import json
from contextlib import AbstractContextManager

from facedb.actions.datasets import freeze, freeze_successor
from facedb.jobs.runner import Attempt
from facedb.models import Dataset
from facedb.queries.cohort_criteria import Criteria, Splitting


def handle(attempt: Attempt) -> None:
    study, asked, by = attempt.job.study, attempt.job.parameters, attempt.job.created_by
    assert by

    def commit(dataset: Dataset) -> AbstractContextManager[None]:
        return attempt.finish(f"Frozen as {dataset.name}.")

    if "succeeds" in asked:
        freeze_successor(study.datasets.get(pk=asked["succeeds"]), asked["name"], by=by, commit=commit)
    else:
        criteria, splitting = Criteria(**json.loads(asked["query"])), Splitting(**asked["splitting"])
        freeze(study, asked["name"], criteria, splitting, by=by, commit=commit)

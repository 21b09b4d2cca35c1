"""Freeze a cohort, or what a withdrawal has left of a dataset."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from django.db import IntegrityError, connection, transaction
from django.db.models import Model, QuerySet
from django.db.models.fields.json import KT

from analytics.arrays import IntArray
from analytics.lazy import pd
from analytics.splits import split
from facedb import __version__, access, audit
from facedb.access.analyses import mappable_fits
from facedb.access.datasets import lapse, lapsed_scans, visible_datasets
from facedb.actions.validation import check_fields
from facedb.errors import Refused
from facedb.jobs import queue
from facedb.models import (
    Annotation,
    Centre,
    Dataset,
    DatasetMember,
    DatasetScan,
    DenseFit,
    Job,
    ModelVersion,
    Role,
    Study,
    User,
)
from facedb.queries.briefs import exceeds
from facedb.queries.cohort_criteria import SPLITS, Criteria, Splitting
from facedb.queries.cohort_flow import Step, select, variable
from facedb.queries.datasets import checksums, digest, frozen_records, known_of_scans
from facedb.queries.records import BLOBS, Records, frame_of, released
from facedb.queries.visits import RANK, SOLE, UNSURE, ranks_in_time

# Freezing among up to this many annotations takes a second or so, and is not worth a place in the queue.
SMALL = 5_000
Commit = Callable[[Dataset], AbstractContextManager[None]]


def _at_once(dataset: Dataset) -> AbstractContextManager[None]:
    return transaction.atomic()


def request_freeze(study: Study, name: str, criteria: Criteria, splitting: Splitting, *, by: User) -> Dataset | Job:
    """Return the dataset where the study is small, and otherwise the job that freezes it."""
    if not exceeds(Annotation.objects.filter(protocol_version__study=study), SMALL):
        return freeze(study, name, criteria, splitting, by=by)
    access.require(access.studies_where(by, Role.COORDINATOR, Role.STATISTICIAN), study)
    # As text: PostgreSQL would reorder the criteria, and with them the exclusions.
    query = json.dumps(criteria.to_dict())
    asked = {"name": _named(study, name, by).name, "query": query, "splitting": splitting.to_dict()}
    centres = access.data_centres(by).filter(study=study)
    return queue.enqueue("freezing", "Freeze a dataset", asked, study=study, centres=centres, by=by)


def request_successor(dataset: Dataset, name: str = "", *, by: User) -> Dataset | Job:
    if dataset.n_placements <= SMALL:
        return freeze_successor(dataset, name, by=by)
    asked = {"name": _successor(dataset, name, by).name, "succeeds": str(dataset.pk)}
    return queue.enqueue(
        "freezing", "Freeze a successor", asked, study=dataset.study, centres=dataset.centres.all(), by=by
    )


def freeze(
    study: Study,
    name: str,
    criteria: Criteria | None = None,
    splitting: Splitting | None = None,
    *,
    by: User,
    commit: Commit = _at_once,
) -> Dataset:
    """Make a dataset of what meets the criteria now. Reading takes long, so only the writing is a transaction."""
    access.require(access.studies_where(by, Role.COORDINATOR, Role.STATISTICIAN), study)
    criteria, splitting = criteria or Criteria(), splitting or Splitting()
    dataset = _named(study, name, by, query=criteria.to_dict(), splitting=splitting.to_dict())
    chosen = select(by, study, criteria, blobs=BLOBS)
    if not len(chosen.records):
        emptied = next(step for step in chosen.steps if not step.n_scans)
        raise Refused(f"This cohort is empty, so there is nothing to freeze. {emptied.reason or 'It has no scans'}.")
    scans = chosen.records.scans.assign(split=_splits(released(chosen.records), splitting, by))
    fits = mappable_fits(by).filter(scan__visit__subject__centre__in=chosen.centres, scan__kind=criteria.kind)
    # A cohort of a named model takes that model's fits. One of people's points takes every model's.
    if named := study.sources.filter(pk__in=criteria.sources).exclude(model_version=None):
        fits = fits.filter(model_version__in=named.values("model_version"))
    return _store(dataset, replace(chosen.records, scans=scans), fits, chosen.centres, chosen.steps, commit)


def freeze_successor(dataset: Dataset, name: str = "", *, by: User, commit: Commit = _at_once) -> Dataset:
    """Make a dataset of the same rows and splits, less the subjects who withdrew or were erased."""
    successor = _successor(dataset, name, by)
    records = frozen_records(dataset, BLOBS)
    lapsed = records.scans["id"].isin(frame_of(lapsed_scans(dataset), ids=("scan",))["scan"]).to_numpy()
    if not len(records := records.keep(~lapsed[records.scan])):
        raise Refused("Nobody is left in this dataset. Freeze a new one from the live data.")
    steps = [Step(**step) for step in dataset.provenance["flow"]]
    steps.append(Step.after("Withdrew or was erased after freezing", records, records.is_used))
    return _store(successor, records, dataset.dense_fits.all(), list(dataset.centres.all()), steps, commit)


def _successor(dataset: Dataset, name: str, by: User) -> Dataset:
    access.require(visible_datasets(by), dataset)
    if not lapse(dataset):
        raise Refused("Nobody in this dataset has withdrawn or been erased, so it needs no successor.")
    name = name or f"{dataset.name[:180]} (successor {dataset.successors.count() + 1})"
    return _named(dataset.study, name, by, query=dataset.query, splitting=dataset.splitting, succeeds=dataset)


def _named(study: Study, name: str, by: User, **fields: Any) -> Dataset:
    dataset = Dataset(study=study, name=name.strip(), created_by=by, **fields)
    if not dataset.name or not dataset.name.isprintable() or len(dataset.name) > 200:
        raise Refused("A dataset needs a name, on one line and of up to 200 characters.")
    if study.datasets.filter(name__iexact=dataset.name).exists():
        raise Refused(f"The name {dataset.name} is taken. A name always means the same data, so choose another.")
    return dataset


def _splits(records: Records, splitting: Splitting, by: User) -> np.ndarray:
    """Return each scan's split."""
    first = np.unique(records.subject_of_scan, return_index=True)[1]
    subjects = records.scans.iloc[first]
    stratum = np.zeros(len(first), dtype=int)
    for name in splitting.stratify:
        values = variable(records, name).iloc[first]
        if values.dtype.kind == "f" and values.nunique() > 4:
            values = (4 * values.rank(pct=True)).apply(np.ceil)
        stratum = pd.factorize(stratum * (len(first) + 1) + pd.factorize(values)[0] + 1)[0]
    names = [_family_key(name) for name in subjects["family"]]
    family = pd.factorize(np.array([name or index for index, name in enumerate(names)], dtype=object))[0]
    settled = None
    if splitting.like:
        earlier = visible_datasets(by).filter(study=records.version.study_id, pk=splitting.like).first()
        if earlier is None:
            raise Refused("The dataset whose splits are to be kept is not among those that you may see.")
        settled = _settled(subjects["subject_id"].tolist(), names, earlier)
    dealt = split(family, stratum, splitting.shares, seed=splitting.seed, settled=settled)
    return np.array(SPLITS, dtype=object)[dealt[records.subject_of_scan]]


def _family_key(name: str | None) -> str:
    """A family's name counts across centres and letter case: keeping strangers together costs nothing."""
    return (name or "").strip().casefold()


def _settled(subjects: Sequence[str], families: Sequence[str], earlier: Dataset) -> IntArray:
    """Return the earliest split of each subject or a relative, in a dataset and all whose splits it kept; or -1."""
    chain = [earlier]
    while before := chain[-1].succeeds_id or chain[-1].splitting.get("like"):
        chain.append(Dataset.objects.get(pk=before))
    scans = DatasetScan.objects.filter(dataset__in=chain).annotate(family=KT("details__family"))
    # The family as it is now counts too: it may have been recorded only when a relative enrolled.
    rows = frame_of(scans, ids=["subject"], texts=["family"], values=["subject__family", "split"])
    was: dict[tuple[str, str], int] = {}
    for subject, then, now, name in rows.drop_duplicates().to_numpy():
        for key in (("subject", subject), *(("family", each) for each in map(_family_key, (then, now)) if each)):
            was[key] = min(SPLITS.index(name), was.get(key, len(SPLITS)))
    keys = ((("subject", subject), ("family", family)) for subject, family in zip(subjects, families, strict=True))
    return np.array([min((was[key] for key in own if key in was), default=-1) for own in keys])


def _store(
    dataset: Dataset,
    records: Records,
    dense: QuerySet[DenseFit],
    centres: Sequence[Centre],
    steps: Sequence[Step],
    commit: Commit,
) -> Dataset:
    fits = frame_of(dense, ids=("id", "scan", "model_version"), values=("sha256",))
    fits = fits[fits["scan"].isin(records.scans["id"])]
    has_placed = np.isin(np.arange(len(records.sources)), records.source)
    sources = records.sources[has_placed | records.sources["model_version"].isin(fits["model_version"])]
    models = ModelVersion.objects.filter(pk__in=sources["model_version"].dropna().tolist()).order_by("created_at")
    parts = checksums(records, fits["sha256"])
    dataset.protocol_version, dataset.sha256 = records.version, digest([parts, dataset.query["mean"]])
    dataset.n_subjects, dataset.n_scans = steps[-1].n_subjects, steps[-1].n_scans
    dataset.n_placements = int(records.is_used.sum())
    dataset.provenance = {
        "software": f"FaceDB {__version__}",
        "study": dataset.study.name,
        "is_simulated": dataset.study.is_simulated,
        "protocol": str(records.version),
        "sources": sources.to_dict("records"),
        "models": [{"id": str(each.pk), "name": str(each), "weights_sha256": each.weights_sha256} for each in models],
        # Pairs, since PostgreSQL does not keep the order of an object's keys.
        "covariates": [[n, "number" if t.kind == "f" else "text"] for n, t in records.covariates.dtypes.items()],
        "flow": [asdict(step) for step in steps],
        "checksums": parts,
    }
    check_fields(dataset)
    scans, members = _scan_rows(records, centres), _member_rows(records)
    with commit(dataset):
        try:
            dataset.save(force_insert=True)
        except IntegrityError as error:
            raise Refused(f"The name {dataset.name} was taken a moment ago. Choose another.") from error
        dataset.centres.set(centres)
        _insert(DatasetScan, dataset, scans)
        _insert(DatasetMember, dataset, members)
        _insert(Dataset.dense_fits.through, dataset, fits[["id"]].rename(columns={"id": "densefit_id"}))
        audit.record("dataset.frozen", dataset, by=dataset.created_by, reason=dataset.sha256)
    return dataset


def _scan_rows(records: Records, centres: Sequence[Centre]) -> pd.DataFrame:
    rows = records.scans[["id", "subject_id", "scale_id", "split"]].rename(columns={"id": "scan_id"})
    ranks, stored = ranks_in_time(centres), []
    for subject, (details, covariates) in zip(rows["subject_id"], known_of_scans(records), strict=True):
        place = ranks.get((subject, details["visit"]), SOLE)
        order = {name: value for name, value in zip((RANK, UNSURE), place, strict=True) if value}
        stored.append([json.dumps(details | order), json.dumps(covariates)])
    rows[["details", "covariates"]] = stored
    return rows


def _member_rows(records: Records) -> pd.DataFrame:
    rows = records.placements[["id", "state", "day"]].rename(columns={"id": "annotation_id"})
    scan_ids, source_ids = records.scans["id"].to_numpy(), records.sources["id"].to_numpy()
    return rows.assign(scan_id=scan_ids[records.scan], source_id=source_ids[records.source])


def _insert(model: type[Model], dataset: Dataset, rows: pd.DataFrame) -> None:
    """Ids go as hex and JSON as text, which both databases take. `bulk_create` holds the lock far longer."""
    rows = rows.assign(dataset_id=dataset.pk.hex).astype(object)
    names, places = ", ".join(map(connection.ops.quote_name, rows.columns)), ", ".join(["%s"] * rows.shape[1])
    with connection.cursor() as cursor:
        values = rows.where(rows.notna(), None).to_numpy().tolist()
        cursor.executemany(f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({places})", values)

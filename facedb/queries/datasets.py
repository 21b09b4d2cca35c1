"""Read a dataset as it was frozen."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import TextField
from django.db.models.functions import Cast

from analytics.lazy import pd
from facedb.access.datasets import require_open
from facedb.models import Dataset, DatasetScan, Refiling, User
from facedb.queries.records import (
    BLOBS,
    DETAILS,
    LACKS_FIRST,
    Records,
    averaged,
    frame_of,
    positions,
    protocols_of,
    typed,
)

CHUNK = 5_000


def open_records(user: User, dataset: Dataset, blobs: Sequence[str] = ("points", "statuses")) -> Records:
    """Return what analyses and exports take. Raises `Refused` with the notice where the dataset is closed."""
    require_open(user, dataset)
    return as_asked(dataset, frozen_records(dataset, blobs))


def as_asked(dataset: Dataset, records: Records) -> Records:
    return averaged(records) if dataset.query["mean"] and len(records) else records


def frozen_records(dataset: Dataset, blobs: Sequence[str]) -> Records:
    """Return the rows as they are stored. The caller checks access."""
    scans = frame_of(
        dataset.scans.order_by("pk"), ids=("scan", "subject_id", "scale_id"), values=("scale__mm_per_unit", "split")
    )
    scans = scans.rename(columns={"scan": "id", "scale__mm_per_unit": "mm_per_unit"}).astype({"mm_per_unit": float})
    details = _columns(dataset, "details", {name: name == "age_years" for name in DETAILS} | {LACKS_FIRST: True})
    details[LACKS_FIRST] = details[LACKS_FIRST] == 1
    kinds = {name: kind == "number" for name, kind in dataset.provenance["covariates"]}
    sources = pd.DataFrame(dataset.provenance["sources"], columns=["id", "name", "kind", "model_version"], dtype=object)
    protocols = protocols_of(dataset.study)
    own = ("repeat", "frame", *blobs)
    rows = frame_of(
        dataset.members.order_by("pk"),
        ids=("annotation", "scan", "source", "annotation__protocol_version"),
        texts=("annotation__assisted_by",),
        values=("state", "day", *(f"annotation__{name}" for name in own)),
    )
    placements = pd.DataFrame(
        {
            "id": rows["annotation"],
            "scan": positions(rows["scan"], scans["id"]),
            "source": positions(rows["source"], sources["id"]),
            "protocol": positions(rows["annotation__protocol_version"], list(protocols)),
            "state": rows["state"],
            "assisted": rows["annotation__assisted_by"].notna(),
            "day": rows["day"].astype(float),
            **{name: rows[f"annotation__{name}"] for name in own},
        }
    )
    placements = placements.fillna({"repeat": 1, "frame": 0}).astype({"repeat": int, "frame": int})
    covariates = _columns(dataset, "covariates", kinds).reindex(scans.index)
    return Records(
        dataset.protocol_version, [*protocols.values()], scans.join(details), covariates, sources, placements
    )


def frozen_fits(dataset: Dataset) -> list[tuple[UUID, UUID, str, float]]:
    """Return the scan, model version, stored file and scale of each dense fit. The caller checks access."""
    scales = dict(dataset.scans.values_list("scan", "scale__mm_per_unit"))
    fits = dataset.dense_fits.order_by("pk").values_list("scan", "model_version", "sha256")
    return [(scan, model, sha256, scales[scan]) for scan, model, sha256 in fits]


def _columns(dataset: Dataset, field: str, is_number: dict[str, bool]) -> pd.DataFrame:
    columns: dict[str, list[Any]] = {name: [] for name in is_number}
    stored = dataset.scans.order_by("pk").values_list(Cast(field, TextField()), flat=True).iterator(CHUNK)
    while columns and (chunk := json.loads(f"[{','.join(islice(stored, CHUNK))}]")):
        for name, values in columns.items():
            # Equal texts become one object, or a large dataset would hold a million of them.
            same: dict[Any, Any] = {}
            found = [row.get(name) for row in chunk]
            values.extend(map(same.setdefault, found, found))
    return pd.DataFrame({name: typed(values, is_number=is_number[name]) for name, values in columns.items()})


def known_of_scans(records: Records) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield each scan's details and covariates as they are stored: without what is unknown."""
    own = list(records.covariates.columns)
    columns = [*(records.scans[name].tolist() for name in DETAILS), *(records.covariates[n].tolist() for n in own)]
    for row, is_lacking in zip(zip(*columns, strict=True), records.scans[LACKS_FIRST].tolist(), strict=True):
        details, covariates = (
            {name: value for name, value in zip(names, values, strict=False) if value == value and value != ""}
            for names, values in ((DETAILS, row), (own, row[len(DETAILS) :]))
        )
        yield details | {LACKS_FIRST: True} if is_lacking else details, covariates


def checksums(records: Records, fits: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of each part of records that were read with all their BLOBS. fits: their files' own."""
    scan_ids, rows = records.scans["id"].to_numpy(), records.placements
    coordinates, covariates = hashlib.sha256(), hashlib.sha256()
    blobs = [rows[name].where(rows[name].notna(), b"").tolist() for name in BLOBS]
    for parts in zip(*blobs, strict=True):
        coordinates.update(b"|".join(parts))
    coordinates.update(records.scans["mm_per_unit"].fillna(0).to_numpy(dtype="<f8").tobytes())
    for known in known_of_scans(records):
        covariates.update(json.dumps(known, sort_keys=True).encode())
    who: list[Any] = [
        scan_ids[records.scan],
        records.sources["id"].to_numpy()[records.source],
        rows["id"].fillna(""),
        rows["state"],
    ]
    return {
        "members": digest([each.tolist() for each in who]),
        "coordinates": coordinates.hexdigest(),
        "covariates": covariates.hexdigest(),
        "dense_fits": digest(sorted(fits)),
        "splits": digest(records.scans["split"].tolist()),
        "protocol": digest([[each.name, each.definition] for each in records.protocol.landmarks]),
    }


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def altered_parts(dataset: Dataset) -> list[str]:
    """Work out the checksums again from the database, and return the parts whose checksum differs."""
    now = checksums(frozen_records(dataset, BLOBS), dataset.dense_fits.values_list("sha256", flat=True))
    return [part for part, frozen in dataset.provenance["checksums"].items() if now[part] != frozen]


def misfiled_scans(*datasets: Dataset) -> dict[UUID, list[UUID]]:
    """By dataset, those that have been refiled, and are now under another subject or visit than it says."""
    rows = DatasetScan.objects.filter(dataset__in=datasets, scan__in=Refiling.objects.values("scan"))
    filed = rows.values_list("dataset", "scan", "subject", "details", "scan__visit__subject", "scan__visit__label")
    found: dict[UUID, list[UUID]] = {}
    for dataset, scan, was, details, subject, label in filed:
        if (was, details["visit"]) != (subject, label):
            found.setdefault(dataset, []).append(scan)
    return found

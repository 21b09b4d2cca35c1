"""Turn a study's usable annotations, or a dataset, into the arrays that analyses take."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

import numpy as np

from analytics.arrays import BoolArray
from analytics.cohort import Cohort, Scans, Source, plural
from analytics.lazy import pd
from facedb import access
from facedb.access.sessions import blind_scans
from facedb.models import Centre, Dataset, MemberState, ScanKind, Study, User
from facedb.queries.datasets import open_records
from facedb.queries.lineage import seen_subjects
from facedb.queries.protocols import current_protocol
from facedb.queries.records import LACKS_FIRST, Records, released
from facedb.queries.records_live import CENTRE, live_records
from facedb.queries.visits import is_order_guessed, ranks_in_time
from landmarking.cohorts import template_of, usual_unit, without_unscaled
from landmarking.placed import assisted_label
from landmarking.protocols import Protocol

STORED = "stored"
FACTORS = (
    "centre", "visit", "device", "expression", "sex", "ancestry", "diagnosis", "affected_side", "family", "zygosity",
)  # fmt: skip


@dataclass(frozen=True)
class Loaded:
    cohort: Cohort
    inputs: dict[str, Any]


def load_cohort(
    user: User,
    study: Study,
    centres: Sequence[Centre],
    scan_kind: str,
    unit: str = "",
    *,
    subjects: Sequence[UUID] | None = None,
    track: str = "",
) -> Loaded:
    """Return what this user may analyse, on the landmarks of the protocol in force.

    unit: for images, "mm" takes the scans that have a scale and "px" takes all; "" is mm if most have a scale.
        "stored" leaves any scan's points in its own unit, and adds its "mm_per_unit" and "subject" to the covariates.
        It is for measurements, which do not tell what was left out.
    """
    version = current_protocol(study, scan_kind, track)
    dropped = [] if unit == STORED else _left_out(user, centres, scan_kind, track)
    if version is None or not len(records := live_records(user, version, centres, subjects=subjects, frame=0)):
        return Loaded(replace(Cohort.empty(), dropped=tuple(dropped), is_simulated=study.is_simulated), {})
    return cohort_of(records, unit, dropped=dropped)


def _left_out(user: User, centres: Sequence[Centre], scan_kind: str, track: str) -> list[str]:
    chosen: dict[str, Any] = {"scan__kind": scan_kind, CENTRE: centres, "frame": 0, "protocol_version__track": track}
    n_unusable = access.visible_annotations(user).filter(access.is_current(), **chosen).count()
    n_unusable -= access.usable_annotations(user, with_doubted=True).filter(**chosen).count()
    notes = []
    if n_unusable > 0:
        notes.append(f"{plural(n_unusable, 'placement')} without consent to analysis, or on rejected scans.")
    if blind_scans(user).filter(kind=scan_kind, visit__subject__centre__in=centres).exists():
        notes.append("Everything on the scans that you annotate blind, until their session closes.")
    return notes


def load_dataset(user: User, dataset: Dataset, unit: str = "") -> Loaded:
    """Return a dataset as it was frozen. Raises `Refused` with the notice where it is closed to this user."""
    records = open_records(user, dataset)
    records = records.keep((records.placements["frame"] == 0).to_numpy())
    guessed = is_order_guessed(ranks_in_time((), dataset), records.scans["subject_id"], records.scans["visit"])
    loaded = cohort_of(replace(records, scans=records.scans.assign(is_order_guessed=guessed)), unit)
    return Loaded(loaded.cohort, loaded.inputs | {"dataset": dataset.name, "dataset_sha256": dataset.sha256})


def cohort_of(records: Records, unit: str = "", *, dropped: Sequence[str] = ()) -> Loaded:
    rows, scans, protocol, scan = records.placements, records.scans, records.protocol, records.scan
    scale = scans["mm_per_unit"].to_numpy(dtype=float)
    if unit != STORED:
        is_mesh = records.version.scan_kind == ScanKind.MESH
        unit = "mm" if is_mesh else unit or usual_unit(scale)
    ids = rows["id"].dropna()
    inputs = {
        "n_annotations": len(ids),
        "n_scans": len(scans),
        "protocol": str(records.version),
        "unit": unit,
        "sha256": hashlib.sha256(" ".join([*sorted(ids), *sorted(scans["scale_id"].dropna())]).encode()).hexdigest(),
    }
    points, names, made_under = records.points(), protocol.names, rows["protocol"].to_numpy()
    if unit == "mm":
        points *= scale[scan, None, None]
    redefined = [bool(set(protocol.changed_since(each)) & set(each.names)) for each in records.protocols]
    if n_redefined := int(np.array(redefined)[made_under[made_under >= 0]].sum()):
        lost = f"Points of {plural(n_redefined, 'placement')} that an earlier protocol version defined differently."
        dropped = [*dropped, lost]
    kinds = set(records.sources["kind"].to_numpy()[records.source])
    estimates = max((protocol.estimates(records.version.scan_kind, kind) for kind in kinds), default=())
    cohort = Cohort(
        estimates=estimates,
        trained_on={} if unit == STORED else trained_on(records),
        scans=_scans(released(records)),
        sources=_sources(records.sources),
        scan=scan,
        source=records.source + len(records.sources) * rows["assisted"].to_numpy(dtype=bool),
        points=points,
        asked=records.unchanged[made_under] | (made_under < 0)[:, None],
        landmarks=names,
        pairs=tuple(protocol.pair_positions),
        unpaired=unpaired(protocol),
        unit=unit,
        labels={landmark.name: landmark.label for landmark in protocol.landmarks},
        measurements=protocol.measurements_in_use,
        doubted=(rows["state"] == MemberState.DOUBTED).to_numpy(),
        placed_on=rows["day"].to_numpy(dtype=float),
        template=template_of(protocol, names, with_face=unit != STORED),
        dropped=tuple(dropped),
        is_simulated=records.version.study.is_simulated,
    )
    if unit == STORED:
        factors = {**cohort.scans.factors, "subject": scans["subject"].to_numpy(dtype=str)}
        numbers = {**cohort.scans.numbers, "mm_per_unit": scale}
        cohort = replace(cohort, scans=replace(cohort.scans, factors=factors, numbers=numbers))
    if unit == "mm":
        cohort = without_unscaled(cohort, scale[scan])
    return Loaded(cohort, inputs)


def trained_on(records: Records) -> dict[str, BoolArray]:
    """By the id of each source that is a model, the scans of the subjects whom it has seen."""
    subjects, found = [UUID(key) for key in records.scans["subject_id"]], {}
    keys = records.sources["id"].to_numpy()[np.unique(records.source)].tolist()
    for source in records.version.study.sources.filter(pk__in=keys).select_related("model_version"):
        if source.model_version:
            seen = seen_subjects(source.model_version, set(subjects))
            found[str(source.pk)] = np.array([subject in seen for subject in subjects])
    return found


def _sources(sources: pd.DataFrame) -> tuple[Source, ...]:
    """Every source, and then every source again as its assisted work."""
    own = [Source(str(UUID(key)), name, kind) for key, name, kind in sources[["id", "name", "kind"]].to_numpy()]
    twins = (
        Source(f"{each.key}-assisted", assisted_label(each.label), "assisted", each.kind == "consensus") for each in own
    )
    return (*own, *twins)


def unpaired(protocol: Protocol) -> tuple[int, ...]:
    """The landmarks that have no twin and yet lie off the template's midline."""
    paired = {name for pair in protocol.pairs for name in pair}
    return tuple(
        index
        for index, (name, place) in enumerate(zip(protocol.names, protocol.template, strict=True))
        if protocol.pairs and name not in paired and (abs(place[0]) > 3 or name.endswith(("_l", "_r")))
    )


def _scans(records: Records) -> Scans:
    scans = records.scans
    factors = {name.replace("_", " "): scans[name].to_numpy(dtype=str) for name in FACTORS}
    factors |= {"split": scans["split"].to_numpy(dtype=str)} if any(scans["split"]) else {}
    numbers = {"age": scans["age_years"].to_numpy(dtype=float)}
    for name, values in records.covariates.items():
        if values.dtype.kind == "f":
            numbers[str(name)] = values.to_numpy(dtype=float)
        else:
            factors[str(name)] = values.to_numpy(dtype=str)
    parts = [scans["subject"].tolist()]
    for name, pattern in (("centre", "({})"), ("visit", "visit {}"), ("expression", "{}")):
        if len(np.unique(factors[name])) > 1:
            parts.append([pattern.format(value) for value in factors[name].tolist()])
    return Scans(
        subject=records.subject_of_scan,
        labels=[" ".join(words) for words in zip(*parts, strict=True)],
        keys=[str(UUID(key)) for key in scans["id"]],
        factors=factors,
        numbers={name: values for name, values in numbers.items() if np.isfinite(values).any()},
        pseudonyms=parts[0],
        is_order_guessed=scans["is_order_guessed"].to_numpy() if "is_order_guessed" in scans else None,
        lacks_first_visit=scans[LACKS_FIRST].to_numpy(dtype=bool),
    )

"""What a model learns from and is scored against: one set of reference points for each scan of a dataset."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np

from analytics.arrays import BoolArray
from analytics.lazy import pd
from facedb.access.datasets import require_open
from facedb.access.grades import IN_ORDER, usable_ratings
from facedb.access.records import void_transfers
from facedb.access.sessions import blind_scans
from facedb.errors import Refused
from facedb.models import Annotation, Dataset, MemberState, PointStatus, Quality, Scan, SourceKind, User
from facedb.models.annotations import pack
from facedb.queries.datasets import frozen_records
from facedb.queries.lineage import training_subjects
from facedb.queries.model_versions import LEAST_LANDMARKS, part_of
from facedb.queries.records import Records, averaged, frame_of, positions, released
from landmarking.protocols import Protocol

# A scan's reference is the mean of its placements of the first of these kinds that it has.
REFERENCES = (SourceKind.TRANSFER, SourceKind.CONSENSUS, SourceKind.PERSON)
DESCRIBED = ("diagnosis", "centre", "sex", "ancestry")
MAX_LEVELS = 30
LEAST_PLACED = 5  # training subjects for each landmark


def placed_records(user: User, dataset: Dataset, *, rated: bool = False) -> Records:
    """Return the dataset's placements on still scans that a model can be run on, without any model's own.

    rated: the symmetry ratings that its scans had when it was frozen, as placements of the protocol `RATING`.
    """
    require_open(user, dataset)
    records = _ratings(user, dataset) if rated else frozen_records(dataset, ("points", "statuses", "iris_radii"))
    kinds = records.sources["kind"].to_numpy()[records.source]
    # Another tool's points are a reference only where someone froze a dataset of nothing better.
    by_people = np.isin(kinds, [kind.value for kind in REFERENCES])
    usable = by_people if by_people.any() else kinds == SourceKind.TOOL.value
    if not usable.any():
        raise Refused(
            f"{dataset} holds only a model's own points, which cannot teach or test a landmarking model. Freeze a "
            "dataset of annotators' points."
        )
    # A scan that has since been rejected, or moved to another subject, is no longer what the dataset says it is.
    stored = dataset.scans.exclude(scan__sha256="").exclude(scan__quality=Quality.REJECTED)
    rows = frame_of(stored, ids=("scan", "subject_id", "scan__visit__subject"))
    has_file = records.scans["id"].isin(rows["scan"][rows["subject_id"] == rows["scan__visit__subject"]]).to_numpy()
    usable &= has_file[records.scan] & (records.placements["frame"] == 0).to_numpy() & records.is_placed.any(axis=1)
    disowned = frame_of(void_transfers(), ids=("annotation",))
    usable &= ~records.placements["id"].isin(disowned["annotation"]).to_numpy()
    if not usable.any():
        raise Refused(f"{dataset} holds only coordinates. A model needs the scans that they were placed on.")
    return released(records.keep(usable))


def _ratings(user: User, dataset: Dataset) -> Records:
    if blind_scans(user).filter(visit__in=dataset.scans.values("scan__visit")).exists():
        raise Refused(f"You annotate visits of {dataset} blind, so their ratings are hidden until that session closes.")
    frozen, version = frozen_records(dataset, ()), dataset.protocol_version.for_ratings()
    given = usable_ratings(user, dataset.created_at).filter(
        scale_name="symmetry", scan__in=dataset.scans.values("scan")
    )
    rows = frame_of(given.order_by(*IN_ORDER), ids=("id", "scan", "source"), values=("source__name", "value"))
    if not len(rows):
        raise Refused(
            f"No scan of {dataset} had a symmetry rating when it was frozen. Open a rating session with that scale, "
            "and then freeze a dataset."
        )
    sources = rows.drop_duplicates("source").sort_values("source__name")
    sources = pd.DataFrame({"id": sources["source"].tolist(), "name": sources["source__name"].tolist()}, dtype=object)
    placements = pd.DataFrame(
        {
            "id": rows["id"],
            "scan": positions(rows["scan"], frozen.scans["id"]),
            "source": positions(rows["source"], sources["id"]),
            "repeat": rows.groupby(["scan", "source"]).cumcount() + 1,
            "points": [pack(np.array([value])) for value in rows["value"]],
            "statuses": bytes([PointStatus.PLACED]),
            **{"protocol": 0, "frame": 0, "state": MemberState.USED, "assisted": False},
            **{"day": np.nan, "iris_radii": None},
        }
    )
    return replace(
        frozen,
        version=version,
        protocols=[version.protocol],
        sources=sources.assign(kind=SourceKind.PERSON.value, model_version=None),
        placements=placements.sort_values(["scan", "source", "repeat"], ignore_index=True),
    )


def reference_words(records: Records) -> str:
    return "a symmetry rating" if records.protocol.is_rating else "reference points"


def reference_of(records: Records) -> Records:
    """Return one placement for each scan, in the order of the scans."""
    ranks = np.array([REFERENCES.index(kind) if kind in REFERENCES else 9 for kind in records.sources["kind"]])
    rank, best = ranks[records.source], np.full(len(records.scans), 9)
    np.minimum.at(best, records.scan, rank)
    # Of ratings only the first count, as in the covariate that is exported.
    counts = (records.placements["repeat"] == 1).to_numpy() | (not records.protocol.is_rating)
    is_consensus = rank == REFERENCES.index(SourceKind.CONSENSUS)
    chosen = (rank == best[records.scan]) & counts & ~_is_overruled(records, is_consensus)
    reference = averaged(records.keep(chosen))
    # What is disputed is missing from a consensus. Those are the hardest points, and a model must not be spared them.
    gaps: Any = np.zeros((len(records.scans), len(records.protocol.names)), dtype=bool)
    gaps[records.scan[chosen & is_consensus]] = records.statuses()[chosen & is_consensus] == PointStatus.MISSING
    by_people = (rank == REFERENCES.index(SourceKind.PERSON)) & gaps.any(axis=1)[records.scan]
    if not by_people.any():
        return reference
    filler, scans = averaged(records.keep(by_people)), np.unique(records.scan[by_people])
    points, radii, statuses = reference.points(), reference.circle_radii(), reference.statuses()
    for values, others in ((points, filler.points()), (radii, filler.circle_radii()), (statuses, filler.statuses())):
        values[scans] = np.where(gaps[scans].T, others.T, values[scans].T).T
    circles = [landmark.has_radius for landmark in records.protocol.landmarks]
    blobs: dict[str, Any] = {
        "points": [*map(pack, points)],
        "iris_radii": [pack(each[circles]) or None for each in radii],
        "statuses": [each.tobytes() for each in statuses],
    }
    return replace(reference, placements=reference.placements.assign(**blobs))


def _is_overruled(records: Records, is_consensus: BoolArray) -> BoolArray:
    """Each consensus or correction is the last word on its scan, so of several only the newest stands."""
    is_tied = is_consensus & (np.bincount(records.scan, is_consensus)[records.scan] > 1)
    ids = [UUID(key) for key in records.placements["id"][is_tied]]
    made = Annotation.objects.only("created_at").in_bulk(ids)
    times, newest = np.zeros(len(records)), np.zeros(len(records.scans))
    times[is_tied] = [made[key].created_at.timestamp() for key in ids]
    np.maximum.at(newest, records.scan, times)
    return np.asarray(is_tied & (times < newest[records.scan]))


def keep_scans(records: Records, scans: BoolArray) -> Records:
    return records.keep(scans[records.scan])


def scans_of(records: Records) -> list[Scan]:
    """The rows of the records' scans, in their order."""
    rows = Scan.objects.in_bulk(keys := [UUID(key) for key in records.scans["id"]])
    return [rows[key] for key in keys]


def subgroups(records: Records) -> list[str]:
    """What a training can be narrowed to, such as diagnosis=healthy."""
    names = [*DESCRIBED, "device", "expression", "affected_side", *records.covariates]
    levels = {name: set(records.variables[name]) for name in names if records.variables[name].dtype.kind != "f"}
    varying = {name: found for name, found in levels.items() if 1 < len(found) <= MAX_LEVELS}
    return [f"{name}={level}" for name, found in varying.items() for level in sorted(found) if level]


@dataclass(frozen=True)
class Lessons:
    """The scans that a training may use now, with a placement each, and how many subjects each reason left out."""

    records: Records
    left_out: dict[str, int]

    @property
    def subject_ids(self) -> set[UUID]:
        return {UUID(key) for key in self.records.scans["subject_id"]}

    @cached_property
    def protocol(self) -> Protocol:
        """The part of the dataset's that can be learned. Imported points often lack some landmarks, such as irises."""
        records, whole = self.records, self.records.protocol
        is_circle = np.array([landmark.has_radius for landmark in whole.landmarks])
        placed = np.isfinite(records.points()[..., 0]) & (np.isfinite(records.circle_radii()) | ~is_circle)
        is_train = (records.scans["split"] == "train").to_numpy(dtype=bool)
        subjects = records.scans["subject_id"][is_train].to_numpy()
        n_subjects = pd.DataFrame(placed[is_train]).groupby(subjects).any().sum().to_numpy()
        enough = n_subjects >= min(LEAST_PLACED, len(set(subjects)))
        # Engines learn from mirror images too, where a landmark without its twin would pass for its own.
        return part_of(whole, set(np.array(whole.names)[enough & enough[whole.mirror_order]].tolist()))

    def counts(self) -> dict[str, Any]:
        """For the card. Lists of pairs, since PostgreSQL does not keep the order of an object's keys."""
        scans = self.records.scans
        subjects, ages = scans.drop_duplicates("subject_id"), scans["age_years"].dropna()
        return {
            "n_subjects": len(subjects),
            "n_scans": len(scans),
            "n_assisted": int(self.records.placements["assisted"].sum()),
            "by": [[name, Counter(subjects[name]).most_common(MAX_LEVELS)] for name in DESCRIBED],
            "ages": np.percentile(ages, [0, 50, 100]).tolist() if len(ages) else None,
            "unlearned": [name for name in self.records.protocol.names if name not in self.protocol.names],
            "left_out": [[reason, n] for reason, n in self.left_out.items() if n],
        }


def lessons(dataset: Dataset, records: Records, subgroup: str = "", *, among: set[UUID] | None = None) -> Lessons:
    """Take, of the dataset's `placed_records`, the training and validation splits of those who consent to training.

    among: only these subjects.
    """
    scans = records.scans
    consenting = frame_of(training_subjects().filter(centre__study=dataset.study_id), ids=("id",))["id"]
    steps = {"are kept for testing": scans["split"] != "test"}
    if subgroup:
        name, _, level = subgroup.partition("=")
        if name not in records.variables or not (inside := records.variables[name] == level).any():
            raise Refused(f"No scan of {dataset} has {subgroup[:100]}. Name a subgroup such as diagnosis=healthy.")
        steps["are outside the subgroup"] = inside
    steps["have not consented to training"] = scans["subject_id"].isin(consenting)
    if among is not None:
        steps["consented after the training began"] = scans["subject_id"].isin([key.hex for key in among])
    kept, n_subjects = np.ones(len(scans), dtype=bool), scans["subject_id"].nunique()
    left_out = {f"have no scan with both a file and {reference_words(records)}": dataset.n_subjects - n_subjects}
    for reason, allowed in steps.items():
        kept &= allowed.to_numpy(dtype=bool)
        left_out[reason] = n_subjects - (n_subjects := scans["subject_id"][kept].nunique())
    if not kept.any():
        raise Refused(f"Nobody in {dataset} can be trained on. {why_left_out(left_out)}")
    taught = Lessons(reference_of(keep_scans(records, kept)), left_out)
    if len(taught.protocol.landmarks) < LEAST_LANDMARKS and not records.protocol.is_rating:
        raise Refused(f"Fewer than {LEAST_LANDMARKS} landmarks are placed on {LEAST_PLACED} training subjects or more.")
    return taught


def why_left_out(left_out: dict[str, int]) -> str:
    reasons = [f"{n:,} who {reason}" for reason, n in left_out.items() if n]
    return f"That leaves out {'; '.join(reasons)}." if reasons else ""

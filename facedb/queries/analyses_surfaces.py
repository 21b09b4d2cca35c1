"""Give a cohort its scans' dense fits."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from analytics.arrays import BoolArray, FloatArray
from analytics.cohort import Fit
from facedb.access.analyses import mappable_fits
from facedb.models import Dataset, Study, User
from facedb.queries.analyses_cohort import Loaded
from facedb.queries.datasets import frozen_fits
from facedb.queries.scans import open_fit


def with_surfaces(
    loaded: Loaded, user: User, study: Study, progress: Callable[[int, int], None], dataset: Dataset | None = None
) -> Loaded:
    from landmarking.surfaces import surfaces_of  # slow to import, and only this kind of job needs it

    cohort = loaded.cohort
    scans = {key: index for index, key in enumerate(cohort.scans.keys or ())}
    positions = {source.key: index for index, source in enumerate(cohort.sources)}
    sources = {model: positions.get(str(key)) for model, key in study.sources.values_list("model_version", "pk")}
    if dataset:
        rows = frozen_fits(dataset)
    else:
        live = mappable_fits(user).filter(scan__visit__subject__centre__study=study, scan__scale__isnull=False)
        rows = list(live.values_list("scan", "model_version", "sha256", "scan__scale__mm_per_unit"))
    fits: dict[tuple[int, int], Fit] = {}
    digests = []
    for scan, model, sha256, mm in rows:
        if (position := scans.get(str(scan))) is not None and (source := sources[model]) is not None:
            fits[position, source] = partial(_read, sha256, mm)
            digests.append(sha256)
    inputs = {"n_fits": len(fits), "fits_sha256": hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest()}
    return Loaded(replace(cohort, surfaces=surfaces_of(fits, progress)), loaded.inputs | inputs)


def _read(sha256: str, mm_per_unit: float) -> tuple[FloatArray, BoolArray]:
    with open_fit(sha256) as stored:
        return stored["points"].astype(float) * mm_per_unit, stored["seen"]

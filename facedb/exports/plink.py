"""Phenotype and covariate files that PLINK 1.9 and PLINK 2 both read, with a row for each subject."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pandas as pd

from analytics import groups
from analytics.arrays import FloatArray, IntArray
from analytics.cohort import in_words, plural
from analytics.genetics.plink import plink_ids
from analytics.palsy.expressions import are_at_rest
from facedb.errors import Refused
from facedb.exports import zips
from facedb.exports.contents import Contents, distinct
from facedb.exports.orders import slug
from facedb.exports.table_files import about
from facedb.exports.tables import Numbers
from facedb.models import SourceKind
from facedb.queries.records import LACKS_FIRST

MAX_LEVELS = 30
MAX_VIF = 50  # PLINK's own limit on collinearity
METHOD = """
Each subject has one row: their first scan at rest, averaged over each rater's repeats and then over the raters.
IID is the pseudonym, after its centre where two centres share one. FID is the family, likewise, or else IID.
NA is missing. sex is 1 for male and 2 for female.
A category has a column of 0 and 1 for each of its levels but the commonest.
A phenotype whose name ends in _estimate rests on skeletal points that were estimated from a photograph.

plink2 --pfile GENOTYPES --pheno phenotypes.tsv {options}
"""


def write_plink(contents: Contents, numbers: Numbers, out: IO[bytes]) -> None:
    records, rows = contents.records, _first_at_rest(contents)
    cell, first_of_cell = groups.codes(records.scan[rows], records.source[rows])
    subject, first_cell = groups.codes(records.scan[rows][first_of_cell])
    sources = records.sources.iloc[np.unique(records.source[rows])]
    if len(sources) > 1 and (sources["kind"] != SourceKind.PERSON).any():
        raise Refused(
            "A phenotype needs one source of points, and this dataset has a model's, a tool's or a consensus beside "
            "others. Freeze a dataset of one source, or of the annotators' mean."
        )
    phenotypes = groups.means(groups.means(numbers.values(rows), cell), subject)
    names = [column.name + "_estimate" * (column.name in numbers.estimates) for column in numbers.columns]
    who = contents.who(contents.columns, rows[first_of_cell[first_cell]])
    families, people = plink_ids(who["subject"], who["centre"], who["family"])
    ids, covariates = list(map("{}\t{}".format, families, people)), _covariates(who, contents)
    covariates, complete = _usable(covariates, contents.notes)
    options = f"--covar covariates.tsv --covar-name {' '.join(complete)} --covar-variance-standardize --glm"
    method = METHOD.format(options=options if complete else "--glm allow-no-covars")
    with zips.open_zip(out) as zipped:
        zips.add(zipped, "phenotypes.tsv", _lines(ids, names, phenotypes, numbers.decimals))
        table = np.array(list(covariates.values())).reshape(len(covariates), len(ids)).T
        zips.add(zipped, "covariates.tsv", _lines(ids, list(covariates), table, 6))
        meanings = [f"{name}: {column.description}" for name, column in zip(names, numbers.columns, strict=True)]
        zips.add(zipped, "README.txt", ["\n".join([*about(contents), method, *meanings, ""]).encode()])


def _first_at_rest(contents: Contents) -> IntArray:
    """Return the placements on each subject's first scan at rest. A follow-up never stands in for it."""
    records = contents.records
    at_rest = np.flatnonzero(are_at_rest(records.scans["expression"]) & ~records.scans[LACKS_FIRST].to_numpy())
    scans = at_rest[np.unique(records.subject_of_scan[at_rest], return_index=True)[1]]
    if not len(scans):
        raise Refused(
            "Phenotypes are taken from faces at rest at a first or a chosen visit, and this dataset has none."
        )
    if n_lacking := groups.n_distinct(records.subject_of_scan) - len(scans):
        contents.notes.append(f"Left out: {plural(n_lacking, 'subject')} without a scan at rest at their first visit.")
    return np.flatnonzero(np.isin(records.scan, scans))


def _covariates(who: dict[str, Any], contents: Contents) -> dict[str, FloatArray]:
    """PLINK 1.9 takes only numbers, and both stop at a covariate that never varies."""
    found = {"sex": np.array([{"male": 1, "female": 2}.get(sex, np.nan) for sex in who["sex"]], dtype=float)}
    own = contents.columns[len(contents.columns) - contents.records.covariates.shape[1] :]
    for name in ("age_years", "centre", "device", *(column.name for column in own)):
        if (values := who[name]).dtype.kind == "f":
            found[name] = values
        elif len(levels := pd.Series(values[values != ""]).value_counts().index) <= MAX_LEVELS:
            titles = distinct((f"{name}_{slug(level, '_')}" for level in levels[1:]), taken=found)
            for title, level in zip(titles, levels[1:], strict=True):
                found[title] = np.where(values == "", np.nan, values == level).astype(float)
    return {name: values for name, values in found.items() if len(np.unique(values[np.isfinite(values)])) > 1}


def _usable(covariates: dict[str, FloatArray], notes: list[str]) -> tuple[dict[str, FloatArray], list[str]]:
    """Return those for the file, and the names of those with which PLINK runs on everyone.

    It drops a subject who lacks a covariate, and stops at covariates that determine each other.
    """
    complete, redundant, partial = list[str](), list[str](), list[str]()
    for name, values in covariates.items():
        if n_unknown := int(np.isnan(values).sum()):
            partial.append(f"{name} (unknown for {n_unknown:,})")
        else:
            columns = [covariates[each] for each in (*complete, name)]
            (complete if _largest_vif(columns) <= MAX_VIF else redundant).append(name)
    if redundant:
        notes.append(f"Left out of the covariates, since the others determine them: {in_words(redundant, 40)}.")
    if partial:
        notes.append(f"Not in the command, since PLINK would drop whoever lacks one: {in_words(partial, 40)}.")
    return {name: values for name, values in covariates.items() if name not in redundant}, complete


def _largest_vif(columns: Sequence[FloatArray]) -> float:
    """Variance inflation factors are the diagonal of the inverse of the correlations."""
    sizes, directions = np.linalg.eigh(np.atleast_2d(np.corrcoef(columns)))
    return float((directions**2 / np.maximum(sizes, 1e-12)).sum(axis=1).max())


def _lines(ids: Sequence[str], names: Sequence[str], values: FloatArray, decimals: int) -> Iterator[bytes]:
    yield "\t".join(["FID", "IID", *names]).encode() + b"\n"
    values = values.round(decimals) + 0.0
    values[values == -9] -= 10.0**-decimals  # PLINK's own code for missing
    for start, row in zip(ids, values.tolist(), strict=True):
        yield "\t".join([start, *("NA" if value != value else repr(value) for value in row)]).encode() + b"\n"

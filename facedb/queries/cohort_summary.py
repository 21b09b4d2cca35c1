"""A cohort's table of characteristics, and what it lacks at each centre."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from analytics.arrays import BoolArray
from analytics.cohort import plural
from analytics.lazy import pd
from facedb.queries.cohort_flow import in_words_of
from facedb.queries.records import Records, released

DESCRIBED = ("age_years", "sex", "ancestry", "diagnosis", "affected_side", "zygosity", "split")
MAX_LEVELS = 12
NOT_OFFERED = ("centre", "subject", "family")
MAX_OFFERED_LEVELS = 40


@dataclass(frozen=True)
class Summary:
    """Cells are text, as they would stand in a paper."""

    header: list[str]
    rows: list[list[str]]

    @property
    def keys(self) -> list[str]:
        """The headings, made distinct: a centre may be named anything."""
        return [name if name not in self.header[:i] else f"{name} ({i})" for i, name in enumerate(self.header)]


def described(records: Records) -> dict[str, Summary]:
    records = released(records)
    return {"characteristics": characteristics(records), "missingness": missingness(records)} if len(records) else {}


def offered(usable: Records) -> dict[str, dict[str, Any]]:
    """The variables by which the usable scans differ, each with the number of scans at its `levels`, if it has few."""
    found = {}
    for name, values in usable.variables.items():
        if name not in NOT_OFFERED and (n_levels := values.nunique(dropna=False)) > 1:
            is_number = values.dtype.kind == "f"
            has_few = not is_number and (n_levels <= MAX_OFFERED_LEVELS or name == "diagnosis")
            levels = {level: int(n) for level, n in values.value_counts().items()} if has_few else {}
            found[str(name)] = {"is_number": is_number, "levels": levels, "can_balance": values.nunique() > 1}
    return found


def _variables(records: Records) -> pd.DataFrame:
    own = records.covariates.drop(columns=list(DESCRIBED), errors="ignore")
    return pd.concat([records.scans[list(DESCRIBED)], own], axis=1)


def _is_known(values: pd.Series) -> BoolArray:
    return np.asarray(values.notna() & (values != ""))


def _share(n: int, of: int) -> str:
    """A few that are missing must not round to none."""
    percent = 100 * n / max(of, 1)
    return f"{n:,} ({'<0.1' if percent < 0.1 else f'{percent:.1f}'}%)" if n else "0"


def characteristics(records: Records) -> Summary:
    """Subjects are described at their first scan, so that nobody counts twice."""
    centre = records.scans["centre"].to_numpy()
    names = sorted(set(centre))
    scans = [np.ones(len(centre), dtype=bool), *(centre == name for name in names if len(names) > 1)]
    first = np.unique(records.subject_of_scan, return_index=True)[1]
    subjects = [first[each[first]] for each in scans]
    rows = [
        ["Subjects", "", *(f"{len(each):,}" for each in subjects)],
        ["Scans", "", *(f"{each.sum():,}" for each in scans)],
        ["Placements", "", *(f"{each[records.scan[records.is_used]].sum():,}" for each in scans)],
    ]
    for name, values in _variables(records).items():
        if _is_known(values.iloc[first]).any():
            title = in_words_of(str(name))
            found = _describe([values.iloc[each] for each in subjects])
            rows += [[f"{title[:1].upper()}{title[1:]}", *row] for row in found]
    return Summary(["Variable", "Value", "All", *(names if len(names) > 1 else ())], rows)


def _describe(samples: list[pd.Series]) -> Iterator[list[str]]:
    known = [each[_is_known(each)] for each in samples]
    if samples[0].dtype.kind == "f":
        digits = 1 if known[0].abs().max() >= 10 else 2

        def text(pattern: str, *numbers: float) -> str:
            return pattern.format(*("–" if np.isnan(each) else f"{each:.{digits}f}" for each in numbers))

        yield ["mean (SD)", *(text("{} ({})", each.mean(), each.std()) for each in known)]
        yield ["median (quartiles)", *(text("{} ({} to {})", *each.quantile([0.5, 0.25, 0.75])) for each in known)]
    elif known[0].nunique() > max(MAX_LEVELS, len(known[0]) / 2):
        yield ["different values", *(f"{each.nunique():,}" for each in known)]
    else:
        counts = [each.value_counts() for each in known]
        levels = sorted(counts[0].index, key=lambda level: (-counts[0][level], level))
        for level in levels[:MAX_LEVELS]:
            yield [level, *(_share(n.get(level, 0), len(each)) for n, each in zip(counts, samples, strict=True))]
        if rest := levels[MAX_LEVELS:]:
            others = (_share(int(n.reindex(rest).sum()), len(each)) for n, each in zip(counts, samples, strict=True))
            yield [plural(len(rest), "other value"), *others]
    if len(known[0]) < len(samples[0]):
        yield ["unknown", *(_share(len(a) - len(b), len(a)) for a, b in zip(samples, known, strict=True))]


def missingness(records: Records) -> Summary:
    """By centre and device: the unit and source of the scales, the points that are missing, and unknown covariates."""
    records = records.keep(records.is_used)
    scans, variables, rows = records.scans, _variables(records), []
    is_unknown = {str(name): ~known for name, values in variables.items() if (known := _is_known(values)).any()}
    group = scans.groupby(["centre", "device"], sort=True).ngroup().to_numpy()
    for index in range(group.max(initial=-1) + 1):
        own = scans[chosen := group == index]
        lacking = (~records.is_placed[chosen[records.scan]]).sum(axis=0)
        n_placements, worst = int(chosen[records.scan].sum()), int(lacking.argmax())
        unknown = {name: int(mask[chosen].sum()) for name, mask in is_unknown.items()}
        rows.append(
            [
                own["centre"].iloc[0],
                own["device"].iloc[0] or "unknown",
                f"{len(own):,}",
                _scales(own, is_mesh=records.version.n_dimensions == 3),
                _share(int(lacking.sum()), n_placements * len(lacking)),
                f"{records.protocol.names[worst]}: {_share(lacking[worst], n_placements)}" if lacking.any() else "",
                "; ".join(f"{in_words_of(name)}: {_share(n, len(own))}" for name, n in unknown.items() if n),
            ]
        )
    header = ["Centre", "Device", "Scans", "Unit and scale", "Points missing", "Most often missing", "Details unknown"]
    return Summary(header, rows)


def _scales(scans: pd.DataFrame, *, is_mesh: bool) -> str:
    units = scans["mm_per_unit"].map({1: "mm", 10: "cm", 1000: "m"}).fillna("other unit") if is_mesh else "px"
    counts = (units + ", " + scans["scale_basis"].replace("", "no scale")).value_counts().sort_index()
    return "; ".join(f"{name}: {n:,}" for name, n in counts.items())

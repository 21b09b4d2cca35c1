"""Who is related to whom, and the heritability that each kind of relative gives.

A family is named within its centre, as a subject is. Its members' `family_role` is father, mother or child.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from analytics import groups, inference
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.cohort import plural
from analytics.errors import NotEstimable
from analytics.genetics.twins import TwinData
from analytics.inference import Interval, TTest
from analytics.lazy import special
from analytics.morphometrics.shapes import Shapes
from analytics.selection import families

ROLE = "family_role"
ROLES = {"father": "father", "mother": "mother", "": ""}
ROLES |= dict.fromkeys(
    ("child", "offspring", "son", "daughter", "sibling", "brother", "sister", "twin", "proband"), "child"
)
FEWEST_FAMILIES = 3


def zygosity_of(word: str) -> str | None:
    """Return "mz", "dz", "" for no twin, or None for a word that says neither. Registers write MZFF or DZOS."""
    word = word.casefold()
    if word.startswith(("mz", "monozyg", "identical")):
        return "mz"
    return "dz" if word.startswith(("dz", "dizyg", "fraternal")) else None if word else ""


@dataclass(frozen=True)
class Pedigree:
    """family: each row's code, or -1."""

    family: IntArray
    role: np.ndarray
    zygosity: np.ndarray
    alerts: list[str]

    @classmethod
    def of(cls, shapes: Shapes) -> "Pedigree":
        family = families(shapes.cohort, shapes.scans)
        if not (known := family >= 0).any():
            raise NotEstimable("No subject has a family. Give relatives the same value in the column family.")
        n_shared = groups.n_distinct(family[known]) - len(np.unique(shapes.optional("family")[known]))
        alert = f"{plural(n_shared, 'family name')} recur at another centre. Each centre's was taken as its own family."
        roles, words = np.char.lower(shapes.optional(ROLE)).tolist(), shapes.optional("zygosity").tolist()
        if strange := sorted(set(roles) - set(ROLES)):
            raise NotEstimable(f"A {ROLE} is father, mother or child, and not '{strange[0][:40]}'.")
        if strange := sorted({word for word in words if zygosity_of(word) is None}):
            raise NotEstimable(f"A zygosity is MZ or DZ, and not '{strange[0][:40]}'.")
        role, zygosity = np.array([ROLES[each] for each in roles]), np.array([zygosity_of(each) for each in words])
        return cls(family, role, zygosity, [alert] * bool(n_shared))

    @property
    def is_young(self) -> BoolArray:
        return np.asarray((self.family >= 0) & np.isin(self.role, ("child", "")))


@dataclass(frozen=True)
class Twins:
    mz: IntArray
    dz: IntArray
    lone: IntArray
    model: str
    alerts: list[str]

    @classmethod
    def of(cls, pedigree: Pedigree, model: str) -> "Twins":
        rows = np.flatnonzero(pedigree.is_young & (pedigree.zygosity != ""))
        rows = rows[np.argsort(pedigree.family[rows], kind="stable")]
        size = np.bincount(pedigree.family[rows])[pedigree.family[rows]]
        pairs = rows[size == 2].reshape(-1, 2)
        mz, dz = (pairs[(pedigree.zygosity[pairs] == kind).all(axis=1)] for kind in ("mz", "dz"))
        n_odd = groups.n_distinct(pedigree.family[rows[size > 1]]) - len(mz) - len(dz)
        if (min(len(mz), len(dz)) if model == "ACE" else len(mz) + len(dz)) < FEWEST_FAMILIES:
            raise NotEstimable(
                f"The {model} model needs {FEWEST_FAMILIES} pairs of twins{' of each kind' * (model == 'ACE')}, with "
                f"their family and zygosity; there are {len(mz)} MZ and {len(dz)} DZ."
            )
        alert = f"Left out {n_odd:,} of the families, for having over two twins, or two who differ in zygosity."
        return cls(mz, dz, rows[size == 1], model, pedigree.alerts + [alert] * bool(n_odd))

    @property
    def words(self) -> str:
        return f"{len(self.mz):,} MZ and {len(self.dz):,} DZ pairs of twins"

    @property
    def methods(self) -> str:
        return f"Heritability is the additive share of the {self.model} twin model, by full-information likelihood."

    @property
    def pairs(self) -> tuple[IntArray, FloatArray]:
        """The (n, 2) rows of each two relatives, and the share of their genes that they have in common."""
        return np.vstack([self.mz, self.dz]), np.repeat([1, 0.5], [len(self.mz), len(self.dz)])

    def data(self, values: FloatArray) -> TwinData:
        return TwinData(values, self.mz, self.dz, self.lone)

    def estimate(self, values: FloatArray) -> FloatArray:
        return np.asarray(self.data(values).fit(self.model).shares[0])

    def interval(self, values: FloatArray) -> Interval:
        data = self.data(values)
        return data.interval(data.fit(self.model), 0)


@dataclass(frozen=True)
class Parents:
    """father, mother: each family's row, or -1. children: rows, with the position of their `family`."""

    father: IntArray
    mother: IntArray
    children: IntArray
    family: IntArray
    alerts: list[str]

    @classmethod
    def of(cls, pedigree: Pedigree) -> "Parents":
        family, n_families = pedigree.family, pedigree.family.max() + 1
        parents, is_odd = np.full((2, n_families), -1), np.zeros(n_families, dtype=bool)
        for found, role in zip(parents, ("father", "mother"), strict=True):
            rows = np.flatnonzero((pedigree.role == role) & (family >= 0))
            found[family[rows]] = rows
            is_odd |= np.bincount(family[rows], minlength=n_families) > 1
        children = np.flatnonzero((pedigree.role == "child") & ((parents >= 0).any(axis=0) & ~is_odd)[family])
        children = children[family[children] >= 0]
        used, position = np.unique(family[children], return_inverse=True)
        if (n := (parents[:, used] >= 0).sum(axis=1).max()) < FEWEST_FAMILIES:
            raise NotEstimable(
                f"This needs {FEWEST_FAMILIES} families with a child and the same parent, marked father, mother and "
                f"child in the covariate {ROLE}; there are {n}."
            )
        alert = f"Left out {is_odd.sum():,} of the families, for having two fathers or two mothers."
        return cls(
            parents[0, used], parents[1, used], children, position, pedigree.alerts + [alert] * bool(is_odd.any())
        )

    @property
    def n_families(self) -> dict[str, int]:
        father, mother = self.father >= 0, self.mother >= 0
        return {"midparent": int((father & mother).sum()), "mother": int(mother.sum()), "father": int(father.sum())}

    @property
    def best(self) -> str:
        """The regression that should have the smallest standard error: a midparent is worth two single parents.

        It goes by the counts, since the standard error seen in a few families can be small by chance.
        """
        worth = {kind: (n - FEWEST_FAMILIES + 0.5) * (1 + (kind == "midparent")) for kind, n in self.n_families.items()}
        return max(worth, key=worth.__getitem__)

    @property
    def words(self) -> str:
        whom = "both parents" if self.best == "midparent" else f"a {self.best}"
        return f"{self.n_families[self.best]:,} families with {whom} and a child"

    @property
    def methods(self) -> str:
        times, on = ("", "the mean of their parents") if self.best == "midparent" else ("twice ", f"their {self.best}")
        return f"Heritability is {times}the least-squares slope of the mean of a family's children on {on}."

    @property
    def pairs(self) -> tuple[IntArray, FloatArray]:
        pairs = np.vstack([np.column_stack([each[self.family], self.children]) for each in (self.father, self.mother)])
        pairs = pairs[pairs[:, 0] >= 0]
        return pairs, np.full(len(pairs), 0.5)

    def regressions(self, values: FloatArray) -> dict[str, TTest]:
        """Return the heritability by the slope on the midparent, and by twice the slope on each parent alone."""
        father, mother = (np.where(rows[:, None] >= 0, values[rows], np.nan) for rows in (self.father, self.mother))
        child = groups.means(values[self.children].astype(float), self.family)
        parents = {"midparent": (father + mother) / 2, "father": father / 2, "mother": mother / 2}
        return {name: inference.slope_test(parent, child) for name, parent in parents.items()}

    def estimate(self, values: FloatArray) -> FloatArray:
        return self.interval(values).estimate

    def interval(self, values: FloatArray) -> Interval:
        return self.regressions(values)[self.best].interval


@dataclass(frozen=True)
class Sibships:
    rows: IntArray
    family: IntArray
    alerts: list[str]
    methods = (
        "Heritability is twice the intraclass correlation of full siblings, from a one-way analysis of variance. It "
        "includes what siblings owe to their shared environment and to dominance, so it is an upper bound."
    )

    @classmethod
    def of(cls, pedigree: Pedigree) -> "Sibships":
        rows = np.flatnonzero(pedigree.is_young)
        # An identical twin shares all their genes, not half, so only one of the two can stand among siblings.
        is_mz = pedigree.zygosity[rows] == "mz"
        rows = rows[~is_mz | (groups.positions(2 * pedigree.family[rows] + is_mz) == 0)]
        rows = rows[np.bincount(pedigree.family[rows])[pedigree.family[rows]] > 1]
        family, first = groups.codes(pedigree.family[rows])
        if len(first) < FEWEST_FAMILIES:
            raise NotEstimable(f"This needs {FEWEST_FAMILIES} families with two siblings; there are {len(first)}.")
        n_assumed = int(((pedigree.role[rows] == "") & (pedigree.zygosity[rows] == "")).sum())
        alert = f"{plural(n_assumed, 'family member')} with no {ROLE} counted as full siblings."
        return cls(rows, family, pedigree.alerts + [alert] * bool(n_assumed))

    @property
    def words(self) -> str:
        return f"{len(self.rows):,} siblings in {self.family.max() + 1:,} families"

    @property
    def pairs(self) -> tuple[IntArray, FloatArray]:
        first, second = groups.matches(self.family, self.family)
        pairs = self.rows[np.column_stack([first, second])[first < second]]
        return pairs, np.full(len(pairs), 0.5)

    def estimate(self, values: FloatArray) -> FloatArray:
        ratio, _, _, size = self._anova(values)
        return 2 * groups.ratio(ratio - 1, ratio + size - 1)

    def interval(self, values: FloatArray) -> Interval:
        """Searle's (1971) interval, with the effective size of a sibship where sizes differ."""
        ratio, between, within, size = self._anova(values)
        tail = (1 - inference.CONFIDENCE) / 2
        ratios = np.array([ratio, *(ratio / special.fdtri(between, within, p) for p in (1 - tail, tail))])
        return Interval(*2 * groups.ratio(ratios - 1, ratios + size - 1))

    def p(self, values: FloatArray) -> FloatArray:
        ratio, between, within, _ = self._anova(values)
        return np.asarray(special.fdtrc(between, within, ratio))

    def _anova(self, values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Return F, its two degrees of freedom, and the effective size of a sibship."""
        values = values[self.rows] - inference.mean(values[self.rows].astype(float))
        sums, counts = groups.sums_and_counts(values, self.family)
        n, n_families = counts.sum(axis=0), (counts > 0).sum(axis=0)
        among = np.nansum(groups.ratio(sums**2, counts), axis=0)
        between, within = (np.where(df > 0, df, np.nan) for df in (n_families - 1, n - n_families))
        ratio = groups.ratio(among / between, (np.nansum(values**2, axis=0) - among) / within)
        return ratio, between, within, (n - groups.ratio((counts**2).sum(axis=0), n)) / between


Relatives = Twins | Parents | Sibships


def relatives_of(pedigree: Pedigree, kind: str, model: str) -> Relatives:
    """kind: "twins", "parents", "siblings", or "most" for whichever has the most subjects, twins first."""
    makers: dict[str, Callable[[], Relatives]] = {
        "twins": lambda: Twins.of(pedigree, model),
        "parents": lambda: Parents.of(pedigree),
        "siblings": lambda: Sibships.of(pedigree),
    }
    if kind != "most":
        return makers[kind]()
    found: list[Relatives] = []
    reasons = []
    for name, make in makers.items():
        try:
            found.append(make())
        except NotEstimable as reason:
            reasons.append(f"{name.capitalize()}: {reason}")
    if not found:
        raise NotEstimable(f"There are too few relatives. {' '.join(reasons)}")
    return max(found, key=lambda each: len(np.unique(each.pairs[0])))

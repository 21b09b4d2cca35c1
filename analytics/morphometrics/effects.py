"""The effect of one covariate on shape, given the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analytics.analysis import Options
from analytics.arrays import FloatArray
from analytics.errors import NotEstimable
from analytics.figures.shapes import change_figure
from analytics.morphometrics.features import Described, term_columns, terms_of
from analytics.morphometrics.shapes import Shapes
from analytics.population.linear import FlipTest, Model
from analytics.results import Figure

# A picture of fewer subjects than this, or of so few in effect, would show their faces.
FEWEST, FEWEST_EFFECTIVE = 10, 5
WITHHELD = f"A map of the skin needs {FEWEST} subjects in each group, or it would show their faces."


@dataclass(frozen=True)
class Effect:
    """test.r_squared is the share of what the other covariates leave."""

    described: Described
    columns: FloatArray
    model: Model
    test: FlipTest
    df: int
    residual_df: int

    @property
    def f(self) -> float:
        return self.test.r_squared / self.df / max(1 - self.test.r_squared, 1e-300) * self.residual_df

    @property
    def changes(self) -> FloatArray:
        """How the points move for a step of 1 in each column."""
        return self.described.weighted(self.model.weights)

    @property
    def is_withheld(self) -> bool:
        is_group = np.isin(self.columns, (0, 1)).all()
        counts = (
            [*self.columns.sum(axis=0), len(self.columns) - self.columns.sum()] if is_group else [len(self.columns)]
        )
        is_small = min(counts) < FEWEST or self.model.n_effective.min() < FEWEST_EFFECTIVE
        return bool(self.described.shapes.shows_faces and is_small)

    def figure(self, key: str, title: str, column: int = 0) -> Figure | None:
        described = self.described
        if not described.fitted or self.is_withheld:
            return None
        is_tested = described.recipe.features == "coordinates" and self.df == 1
        significant = self.test.p_corrected <= 0.05 if is_tested else None
        return change_figure(key, title, described.shapes, self.changes[column], significant)


def effect(described: Described, columns: FloatArray, others: FloatArray, options: Options) -> Effect:
    """Test (n, m) columns together. The described values must not be adjusted already."""
    shapes, covariates = described.shapes, np.column_stack([np.ones(len(columns)), others - others.mean(axis=0)])
    model = Model(columns, covariates, blocks=shapes.blocks)
    values = described.values.reshape(len(shapes), -1, described.per_site)
    test = model.test(values, n_flips=options["permutations"], seed=options["seed"])
    if np.isnan(test.r_squared):
        raise NotEstimable("The other covariates leave no variation in shape.")
    n_used = int(np.linalg.matrix_rank(covariates)) + columns.shape[1]
    return Effect(described, columns, model, test, columns.shape[1], len(shapes) - n_used)


def columns_of(shapes: Shapes, names: Sequence[str]) -> FloatArray:
    return term_columns(shapes, terms_of(shapes, names))


def effect_methods(options: Options) -> str:
    return (
        f"Effects on shape were tested by {options['permutations']:,} random sign flips of the residuals from the "
        f"other covariates (seed {options['seed']}), with a subject's scans and a family's members flipped together."
    )

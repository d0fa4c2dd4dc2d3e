"""The interface of a conditional distribution: the likelihood of some columns given the class."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.distributions.contributions import ClassPairs, Contributions
from bayeskit.distributions.likelihoods import Factor, sum_factors
from bayeskit.distributions.masking import attribute_by_masking

_GRID_RADIUS = 6  # in standard deviations
_OUTER_RADIUS = 12  # the density is 0 there, to rounding, so a wide gap beyond it adds nothing
_MIN_GRID_SIZE, _MAX_GRID_SIZE = 13, 401  # points per class
MAX_GRID_POINTS = 4000


class IntegrationGrid(NamedTuple):
    """A quadrature rule for one numeric column: ∫ f(x) dx ≈ Σ weights · f(values)."""

    values: FloatArray
    weights: FloatArray

    @classmethod
    def from_values(cls, values: FloatArray) -> Self:
        """Return the rule that weights each distinct value by the spacing around it."""
        values = np.unique(values)
        return cls(values, np.gradient(values) if len(values) > 1 else np.ones(1))

    @classmethod
    def from_normals(cls, means: FloatArray, variances: FloatArray) -> Self:
        """Return a rule that covers one normal density per class."""
        size = np.clip(MAX_GRID_POINTS // len(means), _MIN_GRID_SIZE, _MAX_GRID_SIZE)
        z_scores = np.r_[
            -_OUTER_RADIUS, np.linspace(-_GRID_RADIUS, _GRID_RADIUS, size), _OUTER_RADIUS
        ]
        values = means[:, None] + np.sqrt(variances)[:, None] * z_scores
        return cls.from_values(np.nan_to_num(values))


def cover_neighbourhoods(centres: FloatArray, radius: float, count: int) -> FloatArray:
    """Return `count` evenly spaced values within `radius` of the ascending `centres`.

    The ends of the covered intervals are appended, so that they take the weight of the gaps.
    """
    is_first = np.diff(centres, prepend=-np.inf) > 2 * radius
    lows, highs = centres[is_first] - radius, centres[np.roll(is_first, -1)] + radius
    offsets = np.append(0, np.cumsum(highs - lows))
    distances = np.linspace(0, offsets[-1], count)
    intervals = offsets[1:-1].searchsorted(distances)
    return np.concatenate([lows[intervals] + (distances - offsets[intervals]), lows, highs])


@dataclass(frozen=True, eq=False)
class ConditionalDistribution(ABC):
    """P(columns | class, parents), for a group of columns.

    The fields and properties of a subclass are its public parameters. An array has the classes,
    in the order of the model's `classes_`, on its first axis. Treat the arrays as read-only.

    Attributes
    ----------
    schema : Schema
        The names, states and cuts of all the model's columns.
    columns : ndarray of int
        The indices in `schema` of the columns that the distribution covers, ascending.
    """

    schema: Schema = field(repr=False)
    columns: IntArray

    @property
    def names(self) -> list[Any]:
        """The name of each of `columns`."""
        return [self.schema.names[column] for column in self.columns.tolist()]

    @property
    def parents(self) -> dict[Any, list[Any]]:
        """The parents of each column other than the class, by name."""
        return {name: [] for name in self.names}

    @cached_property
    def factors(self) -> list[Factor]:
        """The compiled form, which only the scoring code reads."""
        return self._compile_factors()

    @abstractmethod
    def _compile_factors(self) -> list[Factor]:
        """Return factors whose log-likelihoods sum to this distribution's."""

    def compute_contributions(self, batch: EncodedBatch, pairs: ClassPairs) -> Contributions:
        """Split each row's log-likelihood ratio between two classes into terms by column.

        This works for any discrete and numeric columns. One with a closed form overrides it.
        """
        score = partial(sum_factors, self.factors, class_count=pairs.class_count)
        return [attribute_by_masking(score, self.schema, self.columns, batch, pairs)]

    def score_column(self, batch: EncodedBatch, rows: IntArray, index: int) -> FloatArray | None:
        """Return the term of ``columns[index]`` in the scores of `rows`, as (rows, classes).

        The result is None unless the likelihood is a product over single cells.
        """
        return None

    def build_grid(self, index: int) -> IntegrationGrid:
        """Return a rule for integrating over ``columns[index]``, which must be numeric."""
        raise NotImplementedError(f"{type(self).__name__} covers no numeric column")

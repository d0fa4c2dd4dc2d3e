"""The fitted attributes that classifiers and latent classes share, by the names of the columns."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray
from bayeskit._runtime.messages import localize_text
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.distributions.responsibilities import EMHistory
from bayeskit.io.cell_options import CellOptions
from bayeskit.io.labels import Label
from bayeskit.stats.smoothing import estimate_conditionals
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.text_counts import TextStatistics

_KIND_NAMES = {
    ColumnType.BINNED: "bins",
    ColumnType.NUMERIC: "gaussian",
    ColumnType.TEXT: "text",
    ColumnType.IDENTIFIER: "identifier",
    ColumnType.COUNT: "count",
}


class _FittedState(Protocol):
    """The part of a model's fitted state that the attributes read."""

    @property
    def settings(self) -> dict[str, Any]:
        """The hyperparameters at the time of the fit."""

    @property
    def schema(self) -> Schema:
        """The columns."""

    @property
    def statistics(self) -> Statistics:
        """The statistics under `schema`."""


class ColumnAttributes(ABC):
    """How a model read its columns."""

    @property
    @abstractmethod
    def _fitted(self) -> _FittedState: ...

    @property
    def schema_(self) -> Schema:
        """The names, types, states and cuts of the columns, which distributions refer to."""
        return self._fitted.schema

    @property
    def read_options(self) -> CellOptions:
        """The options with which the training table was read, which apply to every later one."""
        return self._fitted.schema.scan_options

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return len(self._fitted.schema.names)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns, if they had any."""
        names = self._fitted.schema.names
        if isinstance(names, range):
            raise AttributeError(localize_text("feature_names_in_: the columns had no names"))
        return np.array(names, object)

    @property
    def kinds_(self) -> dict[Any, str]:
        """How each column is read: "categorical", "bins", "text", "identifier" or a density."""
        schema = self._fitted.schema
        pairs = zip(schema.names, schema.column_types, strict=True)
        return {name: _KIND_NAMES.get(column_type, "categorical") for name, column_type in pairs}

    @property
    def temporal_types_(self) -> dict[Any, str]:
        """The columns that are read in seconds, each as "date" or "duration"."""
        schema = self._fitted.schema
        return {schema.names[j]: temporal.type for j, temporal in sorted(schema.temporal.items())}

    @property
    def states_(self) -> dict[Any, list[Label]]:
        """The states of each categorical or binned column."""
        schema = self._fitted.schema
        return {schema.names[j]: list(schema.get_state_names(j)) for j in schema.discrete.tolist()}


class NaiveAttributes(ColumnAttributes):
    """The estimates of columns that are independent given a class, observed or latent."""

    @abstractmethod
    def _estimate_normals(self) -> tuple[FloatArray, FloatArray]:
        """Return the means and variances of the numeric columns, as (classes, columns)."""

    @property
    def probabilities_(self) -> dict[Any, FloatArray]:
        """P(state | class) for each column of `states_`, as (classes, states)."""
        fitted = self._fitted
        counts, alpha = fitted.statistics[StateCounts].state_counts, fitted.settings["alpha"]
        return self._split_by_column(estimate_conditionals(counts, fitted.schema.offsets, alpha))

    @property
    def means_(self) -> dict[Any, FloatArray]:
        """Each numeric column's mean in each class."""
        return self._split_by_numeric_column(self._estimate_normals()[0])

    @property
    def variances_(self) -> dict[Any, FloatArray]:
        """Each numeric column's variance in each class."""
        return self._split_by_numeric_column(self._estimate_normals()[1])

    @property
    def tokens_(self) -> dict[Any, dict[str, FloatArray]]:
        """How often each token of each text column occurs in each class, or is expected to."""
        return {
            counter.name: counter.to_dict()
            for counter in self._fitted.statistics[TextStatistics].token_counts.values()
        }

    @property
    def history_(self) -> list[float]:
        """The log-likelihood plus the log prior after each step of EM, if it took any."""
        em_history = self._fitted.statistics.get(EMHistory)
        return [*map(float, em_history.history)] if em_history else []

    @property
    def converged_(self) -> bool:
        """Whether EM converged, or was not needed."""
        em_history = self._fitted.statistics.get(EMHistory)
        return not em_history or bool(em_history.converged)

    @property
    def n_iter_(self) -> int:
        """The steps of EM; 1 where counting was enough."""
        return len(self.history_) or 1

    def _split_by_column(self, table: FloatArray) -> dict[Any, FloatArray]:
        """Split a table of shape (classes, encoded states) into (classes, states) by column."""
        schema = self._fitted.schema
        spans = zip(schema.discrete, schema.offsets[:-1], schema.missing_indices, strict=True)
        return {schema.names[j]: table[:, start:stop] for j, start, stop in spans}

    def _split_by_numeric_column(self, estimates: FloatArray) -> dict[Any, FloatArray]:
        schema = self._fitted.schema
        return dict(zip((schema.names[j] for j in schema.numeric), estimates.T.copy(), strict=True))

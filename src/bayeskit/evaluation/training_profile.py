"""The distribution of each column in training, and its comparison with the counts of new rows."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit.classifiers.generative import GenerativeClassifier
from bayeskit.data.schema import ColumnType
from bayeskit.evaluation.column_counts import MISSING, UNSEEN, ColumnCounter, ColumnCounts
from bayeskit.evaluation.stability import (
    BinFractions,
    DriftLevel,
    allocate_unseen_weight,
    combine_sizes,
    format_intervals,
    format_label_runs,
    select_quantile_starts,
)
from bayeskit.stats.histograms import ColumnHistograms, find_histogram_columns
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.text_counts import TextStatistics

_MIN_COVERAGE = 0.99  # the fraction of the training weight that a histogram must describe
_POINT_MASS_BINS = 3  # only one repeated value gives a bin the weight of this many
_POINT_MASS_TOLERANCE = 1e-6  # relative; it covers a conversion to float32


@dataclass(frozen=True, eq=False)
class ColumnDrift:
    """The drift of one column.

    Attributes
    ----------
    name : str or int
    missing_rate, unseen_rate : float
        The fractions of the new rows whose value is missing, or is a label that training never saw.
        For text, `unseen_rate` is a fraction of the tokens.
    training_missing_rate : float or None
        None if the model does not record it.
    fractions : BinFractions or None
        None for a numeric column without a histogram.
    """

    name: Any
    missing_rate: float
    unseen_rate: float
    training_missing_rate: float | None = None
    fractions: BinFractions | None = None

    @property
    def psi(self) -> float | None:
        """The population stability index."""
        return self.fractions.psi if self.fractions else None

    @property
    def level(self) -> DriftLevel:
        """`BinFractions.level`, or "unknown"."""
        return self.fractions.level if self.fractions else "unknown"


class _Histogram(NamedTuple):
    cuts: FloatArray
    fractions: FloatArray
    missing_fraction: float


class TrainingProfile:
    """What a model retains of the distribution of each column."""

    def __init__(self, model: GenerativeClassifier) -> None:
        self.schema, self.statistics = model.schema_, model.statistics_
        self.model_name = type(model).__name__
        self.row_count = model.sufficient_statistics_.schema_state.n_rows
        self.weight = float(self.statistics[StateCounts].class_counts.sum())
        # Kish's effective sample size, which a decay makes far smaller than the number of rows.
        norm = math.sqrt(self.statistics[ColumnHistograms].squared_weight)
        self.sample_size = min(self.weight / norm if norm else np.inf, self.row_count**0.5) ** 2
        self.state_counts = self.statistics[StateCounts].state_counts.sum(axis=0)
        texts = self.statistics.get(TextStatistics)
        self.token_counts = texts.token_counts if texts else {}
        is_covered = self.statistics[ColumnHistograms].totals >= _MIN_COVERAGE * self.weight
        self.histograms = {
            j: self._read_histogram(j)
            for j in find_histogram_columns(self.schema).tolist()
            if is_covered[j]
        }

    def create_counter(self) -> ColumnCounter:
        """Return the counter of new rows. A number without a histogram gets one bin."""
        cuts = dict.fromkeys(self.schema.numeric.tolist(), np.empty(0))
        cuts |= {j: histogram.cuts for j, histogram in self.histograms.items()}
        vocabularies = {j: tokens.vocabulary for j, tokens in self.token_counts.items()}
        return ColumnCounter(self.schema.with_cuts(cuts), vocabularies, self.model_name)

    def compare_column(self, column: int, counts: FloatArray, total: ColumnCounts) -> ColumnDrift:
        """Return a column's drift, given its part of the counts of the new rows."""
        name, size = self.schema.names[column], total.weight**2 / total.squared_weight
        missing_rate = min(float(counts[MISSING] / total.weight), 1.0)
        if column in self.token_counts:
            fractions = self._compare_tokens(column, counts, size, total.weight / total.row_count)
            return ColumnDrift(name, missing_rate, float(fractions.actual[UNSEEN]), None, fractions)
        if column in self.histograms:
            fractions = self._compare_numbers(column, counts, size)
        elif self.schema.column_types[column] <= ColumnType.INTEGER_CATEGORICAL:
            expected, labels = self._get_state_counts(column), self.schema.get_state_names(column)
            fractions = self._compare_labels(
                labels, expected, counts, size, combine_sizes(self.sample_size, size)
            )
        else:
            return ColumnDrift(name, missing_rate, 0.0)
        return ColumnDrift(
            name,
            missing_rate,
            float(fractions.actual[UNSEEN]),
            float(fractions.expected[MISSING]),
            fractions,
        )

    def _get_state_counts(self, column: int) -> FloatArray:
        """Return the training weights of a discrete column's states, and then of missing values."""
        position = self.schema.discrete.searchsorted(column)
        return self.state_counts[slice(*self.schema.offsets[position : position + 2])]

    def _read_histogram(self, column: int) -> _Histogram:
        """Return a column's bins. Cuts enclose a point mass, and an empty bin lies beyond one."""
        histograms = self.statistics[ColumnHistograms]
        _, means, edges, weights = histograms.get_bins(column)
        total = histograms.totals[column]
        if not len(means):
            return _Histogram(edges, np.zeros(1), 1)
        observed_fraction = min(round(weights.sum() / total, 9), 1)
        if column in self.schema.cuts:  # exact, whereas the histogram may come from a sample
            observed_fraction = 1 - self._get_state_counts(column)[MISSING] / self.weight
        bin_count = histograms.select_bin_count(self.row_count)
        is_point_mass = weights * bin_count > _POINT_MASS_BINS * total
        margins = _POINT_MASS_TOLERANCE * abs(means) + np.finfo(float).tiny
        cuts, weights = edges[:-1], weights * (observed_fraction / weights.sum())
        cuts = np.where(is_point_mass[1:], np.maximum(cuts, (means - margins)[1:]), cuts)
        cuts = np.where(is_point_mass[:-1], np.minimum(cuts, (means + margins)[:-1]), cuts)
        if is_point_mass[0]:
            cuts, weights = np.append(means[0] - margins[0], cuts), np.append(0, weights)
        if is_point_mass[-1]:
            cuts, weights = np.append(cuts, means[-1] + margins[-1]), np.append(weights, 0)
        return _Histogram(cuts, weights, 1 - observed_fraction)

    def _compare_numbers(self, column: int, counts: FloatArray, size: float) -> BinFractions:
        cuts, weights, missing_weight = self.histograms[column]
        combined_size = combine_sizes(self.sample_size, size) * weights.sum()
        starts = select_quantile_starts(weights, combined_size, are_labels=False)
        # An empty end bin stays apart only if new values fall in it.
        for end, boundary in ((0, 1), (len(cuts), len(cuts))) if len(cuts) else ():
            if not weights[end]:
                starts = (np.union1d if counts[end] else np.setdiff1d)(starts, [boundary])
        temporal = self.schema.temporal.get(column)
        names = format_intervals(cuts[starts[1:] - 1], temporal.type if temporal else None)
        return self._compute_fractions(
            names, starts, np.append(weights, [0, missing_weight]), counts, size
        )

    def _compare_tokens(
        self, column: int, counts: FloatArray, size: float, row_weight: float
    ) -> BinFractions:
        """Compare the tokens as labels. Training does not record which texts were missing."""
        tokens = np.array(self.token_counts[column].vocabulary.tokens.to_strings(), object)
        order = tokens.argsort()
        expected = np.append(self.token_counts[column].counts.sum(axis=0)[order], 0)
        actual = np.append(counts[order], [counts[UNSEEN], 0])
        token_counts = expected.sum() * self.sample_size / self.weight, actual.sum() / row_weight
        combined_size = combine_sizes(*np.maximum(token_counts, 1))
        return self._compare_labels(tokens[order], expected, actual, size, combined_size)

    def _compare_labels(
        self,
        labels: Any,
        expected: FloatArray,
        actual: FloatArray,
        size: float,
        combined_size: float,
    ) -> BinFractions:
        """Pool labels into bins for `combined_size`. `expected` lacks the entry `UNSEEN`."""
        weights, missing_weight = expected[:MISSING], expected[MISSING]
        unseen_fraction = actual[UNSEEN] / (actual[:MISSING].sum() or 1)
        reserved = allocate_unseen_weight(weights, self.weight / self.sample_size, unseen_fraction)
        starts = select_quantile_starts(weights, combined_size, are_labels=True)
        names = format_label_runs(labels, starts)
        return self._compute_fractions(
            names, starts, np.append(reserved, missing_weight), actual, size
        )

    def _compute_fractions(
        self,
        names: list[str],
        starts: IntArray,
        expected: FloatArray,
        actual: FloatArray,
        size: float,
    ) -> BinFractions:
        starts = np.append(starts, len(expected) + np.array([UNSEEN, MISSING]))
        expected, actual = (
            np.add.reduceat(each, starts) / (each.sum() or 1) for each in (expected, actual)
        )
        return BinFractions(names, expected, actual, self.sample_size, size)

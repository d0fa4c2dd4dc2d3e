"""Weighted naive Bayes: additive, and calibrated by leave-one-out log loss."""

from dataclasses import replace
from functools import partial
from typing import Any, override

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.exceptions import InputError, emit_warning, format_value
from bayeskit._runtime.hyperparameters import validate_integer
from bayeskit.classifiers.generative import FittedState, GenerativeClassifier
from bayeskit.classifiers.weighted.binning import compute_symmetric_cuts
from bayeskit.classifiers.weighted.estimates import (
    center_tables,
    center_texts,
    estimate_tables,
    estimate_tokens,
)
from bayeskit.classifiers.weighted.record import WeightRecord
from bayeskit.classifiers.weighted.sample import draw_held_out_sample
from bayeskit.classifiers.weighted.training import fit_weights
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.encoder import TableEncoder
from bayeskit.data.schema import Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.table import Table
from bayeskit.data.unseen_labels import UnseenLabelEncoder
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.weighted_evidence import WeightedTables, WeightedTokens
from bayeskit.io.states import StateIndex
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.sufficient_statistics import StatisticsSpec, SufficientStatistics
from bayeskit.stats.text_counts import create_text_statistics

_MAX_BINS = 1024
_MAX_CUTS = 2 * _MAX_BINS  # point masses add cuts; a smoothing kernel has the square of this
_MIN_FINAL_ROWS = 50  # weights from fewer rows are replaced by the next `partial_fit`
_DEFAULT_WEIGHTS_MESSAGE = (
    t"WeightedNB needs one call of partial_fit with at least {_MIN_FINAL_ROWS} rows and every "
    t"class to fit its weights. Until then all columns have the same weight, and the probabilities "
    t"are not calibrated"
)


class WeightedNB(GenerativeClassifier):
    """log P(c | x) = b_c + Σ_j w_j · log P(x_j | c) + constant, with fitted w_j ≥ 0 and b_c.

    The weights and intercepts minimise the leave-one-out log loss (Zaidi, Cerquides, Carman and
    Webb, 2013; Boullé, 2007), so columns that repeat each other count once, and the probabilities
    are calibrated. A column has several terms, each with a weight: its likelihood under several
    smoothings, and corrections for what the other columns already say. They sum to one table for
    each column, in `distributions_`. Numbers and dates are binned at quantiles, and a missing value
    is a state.

    Later `partial_fit` calls add counts, and keep the weights, the corrections and the cuts.
    `merge` adds counts, and averages the weights and corrections.

    Parameters
    ----------
    max_bins : int
        The number of quantiles at which a numeric column is cut, from 2 to 1024.
    prior_alpha : float, optional
        α for the class prior.
    class_prior, categorical, text, cuts, n_jobs
        As for `NaiveBayes`.
    """

    alpha = 1.0

    def __init__(
        self,
        max_bins: int = 64,
        prior_alpha: float | None = 1.0,
        class_prior: Any = None,
        categorical: Any = "auto",
        text: Any = "auto",
        cuts: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_bins = max_bins
        self.prior_alpha = prior_alpha
        self.class_prior = class_prior
        self.categorical = categorical
        self.text = text
        self.cuts = cuts
        self.n_jobs = n_jobs

    @property
    def column_weights_(self) -> dict[Any, float]:
        """The sum of the weights of each column's terms; 0 for a column that is not used."""
        weights = dict.fromkeys(self.schema_.names, 0.0)
        for tables in self._select_distributions(WeightedTables):
            weights |= zip(tables.names, tables.weights.tolist(), strict=True)
        for tokens in self._select_distributions(WeightedTokens):
            weights[tokens.names[0]] = tokens.weight
        return weights

    @property
    def intercept_(self) -> FloatArray:
        """b_c, in the order of `classes_`: the log prior plus a fitted offset."""
        return self.class_distribution_.intercepts

    @override
    def _build_statistics_spec(self, names: ColumnNames) -> StatisticsSpec:
        max_bins = validate_integer("max_bins", self.max_bins, 2, _MAX_BINS)
        spec = StatisticsSpec.from_binning_options(
            names, self.categorical, self.text, self.cuts, _create_statistics
        )
        return spec._replace(cut_rule=partial(compute_symmetric_cuts, max_bins))

    @override
    def _refine_fit(
        self, state: FittedState, source: TrainingSource, previous: FittedState | None
    ) -> FittedState:
        """Fit the weights, unless an earlier call did so on enough rows."""
        if previous and previous.statistics[WeightRecord].row_count[0] >= _MIN_FINAL_ROWS:
            return state
        counts, row_count = state.class_prior.counts, state.summary.schema_state.effective_rows
        can_fit = np.count_nonzero(counts) > 1
        if previous:
            row_count -= previous.summary.schema_state.effective_rows
            can_fit &= row_count >= _MIN_FINAL_ROWS and _has_all_classes(state, previous)
        if can_fit:
            record = _fit_record(state, source)
            record.row_count[:] = row_count
        else:
            record = WeightRecord.from_defaults(state.schema, len(counts))
            if previous:
                emit_warning(_DEFAULT_WEIGHTS_MESSAGE)
        state.summary.statistics.add(record.to_provisional(state.summary))
        return self._build_fitted_state(state.summary, state.target)

    @override
    def _build_fitted_state(
        self, summary: SufficientStatistics, target: Any, spec: StatisticsSpec | None = None
    ) -> FittedState:
        state = super()._build_fitted_state(summary, target, spec)
        offsets = state.statistics[WeightRecord].offsets
        return state._replace(class_prior=replace(state.class_prior, offsets=offsets))

    @override
    def _estimate_distributions(
        self, schema: Schema, statistics: Statistics
    ) -> list[ConditionalDistribution]:
        with limit_blas_threads():
            tables = [estimate_tables(schema, statistics)] if len(schema.discrete) else []
        return [*tables, *(estimate_tokens(schema, statistics, j) for j in schema.text.tolist())]

    @override
    def _create_encoder(self, table: Table) -> TableEncoder:
        positions = np.empty(0, np.intp)
        for tables in self._select_distributions(WeightedTables):
            positions = np.flatnonzero(tables.has_missing_evidence)
        return UnseenLabelEncoder(self.schema_, table, positions)


def _has_all_classes(state: FittedState, previous: FittedState) -> bool:
    """Return whether every class with rows has gained some since `previous`."""
    counts, indices = state.class_prior.counts, StateIndex(state.summary.classes)
    old_counts = previous.class_prior.counts
    has_grown = counts[indices.get_indices(previous.summary.classes)] > old_counts
    return bool(has_grown[old_counts > 0].all())


def _fit_record(state: FittedState, source: TrainingSource) -> WeightRecord:
    """Fit under the counted prior, so that `class_prior` shifts the result by Bayes' rule."""
    schema, statistics, prior = state.schema, state.statistics, state.class_prior
    sample = draw_held_out_sample(schema, statistics, source, state.summary.schema_state.n_rows)
    log_prior = np.log(np.where(prior.has_rows, prior.counts + prior.alpha, 1e-300))
    with limit_blas_threads():
        record = fit_weights(schema, statistics, log_prior, sample)
        if len(schema.discrete):
            center_tables(
                record, estimate_tables(schema, statistics | Statistics(record)), log_prior
            )
    center_texts(record)
    return record


def _create_statistics(schema: Schema, class_count: int) -> Statistics:
    for column, cuts in schema.cuts.items():
        if len(cuts) > _MAX_CUTS:
            raise InputError(
                t"WeightedNB takes up to {_MAX_CUTS:,} cuts in a column, but "
                t"{format_value(schema.names[column])} has {len(cuts):,}"
            )
    statistics = Statistics(StateCounts(schema, class_count), WeightRecord(schema, class_count))
    return statistics | create_text_statistics(schema, class_count)

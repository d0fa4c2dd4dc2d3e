"""The observed information of a latent class model, by the identity of Louis (1982).

It is the information of the complete data, minus the variance of their score given each row.
"""

from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, compute_offsets
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.exceptions import InputError
from bayeskit.data.encoder import EncodedBatch, TableEncoder
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.training_data import TrainingData
from bayeskit.mixtures.latent_class.likelihood import compute_posterior
from bayeskit.mixtures.latent_class.parameter_layout import (
    MEAN,
    PROBABILITY,
    VARIANCE,
    WEIGHT,
    ParameterLayout,
)
from bayeskit.mixtures.standard_errors import (
    OTHER_ROWS_MESSAGE,
    Information,
    sum_products,
    warn_of_fractional_weights,
)
from bayeskit.stats.moments import Moments
from bayeskit.stats.state_counts import StateCounts

_BLOCK_ROWS = 2048


class _RowSums(NamedTuple):
    """Sums over rows of weight w. A class has responsibility γ, and f is the score given it."""

    marginal_products: FloatArray
    """Σ w·g·gᵀ, where g concatenates γ·f over the classes."""
    class_products: FloatArray
    """Σ w·γ·f·fᵀ, in a diagonal block for each class."""
    score_products: FloatArray
    scores: FloatArray
    """Σ w·γ·f, as (classes, parameters)."""
    observed_weights: FloatArray
    """Σ w·γ over the rows that have the parameter's column, as (classes, parameters)."""
    fractional_count: int
    """The number of weights that are not integers."""

    def merge_sums(self, other: _RowSums) -> _RowSums:
        return _RowSums(*map(add, self, other, strict=True))


def compute_information(
    layout: ParameterLayout, rows: TrainingSource, *, robust: bool
) -> Information:
    """Return the information of the training rows, in one pass. `robust`: for sampling weights."""
    sum_chunk = partial(_sum_chunk, layout, robust)
    sums = rows.map_reduce(sum_chunk, _RowSums.merge_sums, "Scoring")
    if sums is None or not _matches_training_rows(layout, sums):
        raise InputError(OTHER_ROWS_MESSAGE)
    if sums.fractional_count and not robust:
        warn_of_fractional_weights()
    complete = _compute_complete_information(layout, sums)
    observed = complete - sums.class_products + sums.marginal_products
    gradient = _compute_gradient(layout, sums)[layout.is_free]
    return Information(observed, sums.score_products, gradient, complete.diagonal().copy())


def _sum_chunk(layout: ParameterLayout, robust: bool, chunk: TrainingData) -> _RowSums:
    encoder, row_count = TableEncoder(layout.state.schema, chunk.table), chunk.table.n_rows
    offsets = compute_offsets(layout.is_free.sum(axis=1))
    marginal, by_class, score_products = np.zeros((3, offsets[-1], offsets[-1]))
    score_sums, observed_weights = np.zeros((2, *layout.estimates.shape))
    # The weights' normaliser is the same in every class, so f omits it.
    normalizer_score = np.where(layout.types == WEIGHT, layout.estimates, 0)[layout.is_free]
    all_weights = chunk.get_weights(slice(0, row_count))
    with limit_blas_threads():
        for start in range(0, row_count, _BLOCK_ROWS):
            rows = slice(start, min(start + _BLOCK_ROWS, row_count))
            batch, weights = encoder.encode_batch(rows), all_weights[rows]
            posterior = compute_posterior(layout.state.parameters, encoder, batch)
            cells = _Cells.from_batch(layout, batch)
            scores = np.empty((len(weights), offsets[-1]))
            for c, responsibilities in enumerate(posterior.responsibilities):
                block, class_weights = slice(offsets[c], offsets[c + 1]), weights * responsibilities
                class_scores = cells.compute_scores(layout, c)
                score_sums[c] += class_weights @ class_scores
                observed_weights[c] += class_weights @ cells.is_observed
                class_scores = class_scores[:, layout.is_free[c]]
                by_class[block, block] += sum_products(class_scores, class_weights)
                scores[:, block] = responsibilities[:, None] * class_scores
            marginal += sum_products(scores, weights)
            score_products += sum_products(scores - normalizer_score, weights ** (1 + robust))
    fractional_count = np.count_nonzero(all_weights % 1)
    return _RowSums(
        marginal, by_class, score_products, score_sums, observed_weights, int(fractional_count)
    )


class _Cells(NamedTuple):
    """A block of rows, with a column for each parameter of a class."""

    indicators: FloatArray
    """Whether each row has each state, as (rows, states)."""
    numbers: FloatArray
    is_observed: FloatArray
    """(rows, parameters)."""

    @classmethod
    def from_batch(cls, layout: ParameterLayout, batch: EncodedBatch) -> _Cells:
        schema = layout.state.schema
        states = batch.state_indices.repeat(schema.sizes, axis=1)
        has_state = states != schema.missing_indices.repeat(schema.sizes)
        has_number = ~np.isnan(batch.numbers)
        is_observed = np.c_[np.ones(len(states)), has_state, has_number, has_number]
        return cls((states == layout.state_indices).astype(float), batch.numbers, is_observed)

    def compute_scores(self, layout: ParameterLayout, class_index: int) -> FloatArray:
        """Return the gradient of log P(row, class), as (rows, parameters). Missing cells give 0."""
        probabilities, means, variances = (
            layout.estimates[class_index, layout.types == each]
            for each in (PROBABILITY, MEAN, VARIANCE)
        )
        z = np.nan_to_num(self.numbers - means) / np.sqrt(np.where(variances > 0, variances, 1))
        scores = np.c_[np.ones(len(z)), self.indicators - probabilities, z, (z**2 - 1) / 2]
        return scores * self.is_observed


def _compute_gradient(layout: ParameterLayout, sums: _RowSums) -> FloatArray:
    """Return the gradient of the log-likelihood plus the log prior, as (classes, parameters)."""
    smoothing, variances = layout.state.smoothing, layout.state.variances
    prior_terms = smoothing.alpha * (
        1 - np.bincount(layout.groups.flat)[layout.groups] * layout.estimates
    )
    prior_terms[:, layout.types == MEAN] = 0
    ratios = layout.prior_scatter / np.where(variances > 0, variances, 1)
    prior_terms[:, layout.types == VARIANCE] = (ratios - smoothing.var_prior) / 2
    gradient = sums.scores + prior_terms
    gradient[:, 0] -= sums.scores[:, 0].sum() * layout.estimates[:, 0]
    return gradient


def _compute_complete_information(layout: ParameterLayout, sums: _RowSums) -> FloatArray:
    """Return the expected negative Hessian of the complete data's objective."""
    is_free, counts, variances = layout.is_free, sums.observed_weights, layout.state.variances
    is_mean, is_variance = layout.types == MEAN, layout.types == VARIANCE
    totals = counts + layout.state.smoothing.alpha * np.bincount(layout.groups.flat)[layout.groups]
    totals[:, 0] = (counts[:, 0] + layout.state.smoothing.alpha).sum()
    totals[:, is_mean | is_variance] = 0
    # The Hessian of a softmax's log normaliser is the Jacobian of its probabilities.
    information = totals[is_free][:, None] * layout.compute_jacobian()[is_free.ravel()]

    diagonal = np.where(is_mean, counts, 0)
    prior_terms = layout.prior_scatter / np.where(variances > 0, variances, 1)
    diagonal[:, is_variance] = sums.scores[:, is_variance] + (counts[:, is_mean] + prior_terms) / 2
    information[np.diag_indices_from(information)] += diagonal[is_free]

    coordinates = is_free.cumsum().reshape(is_free.shape) - 1
    has_both = is_free[:, is_variance]
    means, log_variances = coordinates[:, is_mean][has_both], coordinates[:, is_variance][has_both]
    cross_terms = sums.scores[:, is_mean][has_both]
    information[means, log_variances] = information[log_variances, means] = cross_terms
    return information


def _matches_training_rows(layout: ParameterLayout, sums: _RowSums) -> bool:
    """Compare the total weight of the rows, of each state and of each numeric column's values."""
    counts, moments = layout.state.statistics[StateCounts], layout.state.statistics[Moments]
    state_counts = counts.state_counts[:, layout.state_indices]
    expected = np.c_[counts.class_counts, state_counts, moments.weight_sums, moments.weight_sums]
    actual = np.where(
        layout.types == PROBABILITY,
        sums.scores + layout.estimates * sums.observed_weights,
        sums.observed_weights,
    )
    return bool(abs((actual - expected).sum(axis=0)).max() <= 1e-8 * counts.class_counts.sum())

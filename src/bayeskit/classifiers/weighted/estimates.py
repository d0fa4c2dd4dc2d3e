"""The distributions that follow from a model's counts and its `WeightRecord`."""

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit.classifiers.weighted.record import WeightRecord
from bayeskit.classifiers.weighted.terms import (
    LIKELIHOOD_SMOOTHERS,
    TOKEN_PSEUDOCOUNTS,
    RatioEstimate,
    is_ordered,
    iter_smoothers,
)
from bayeskit.data.schema import Schema
from bayeskit.distributions.weighted_evidence import WeightedTables, WeightedTokens
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.text_counts import TextStatistics

_CENTERING_STEPS = 8


def estimate_tables(schema: Schema, statistics: Statistics) -> WeightedTables:
    """Return the weighted sum of the terms of each discrete column."""
    record, state_counts = statistics[WeightRecord], statistics[StateCounts].state_counts
    all_counts, log_ratios = state_counts.T / np.exp(record.log_units), record.corrections.copy()
    for position, column in enumerate(schema.discrete.tolist()):
        states = slice(*schema.offsets[position : position + 2])
        counts, weights = all_counts[states], record.term_weights[column]
        for index, smoother in iter_smoothers(
            LIKELIHOOD_SMOOTHERS, counts.sum(axis=1), has_order=is_ordered(schema, column)
        ):
            if weights[index]:
                estimate = RatioEstimate.from_state_counts(counts, smoother)
                log_ratios[:, states] += weights[index] * estimate.compute_logs().T
    column_weights = record.column_weights[schema.discrete]
    return WeightedTables(schema, schema.discrete, column_weights, log_ratios, state_counts)


def estimate_tokens(schema: Schema, statistics: Statistics, column: int) -> WeightedTokens:
    """Return the weighted sum of the terms of one text column."""
    record, counter = statistics[WeightRecord], statistics[TextStatistics].token_counts[column]
    counts, log_ratios = counter.counts.T / np.exp(record.log_units), np.zeros_like(counter.counts)
    for index, pseudocount in TOKEN_PSEUDOCOUNTS.items():
        estimate = RatioEstimate.from_token_counts(counts, pseudocount)
        log_ratios += record.term_weights[column, index] * estimate.compute_logs().T
    weight, presence = float(record.column_weights[column]), record.presence_corrections[:, column]
    return WeightedTokens(
        schema, np.array([column]), counter.vocabulary, weight, log_ratios, presence
    )


def center_tables(record: WeightRecord, tables: WeightedTables, log_prior: FloatArray) -> None:
    """Move constants from the tables to the intercepts, which changes no training row's score.

    Afterwards the posteriors under any one column average to the prior, as in naive Bayes. So 0 is
    neutral for an unseen label, and for a missing value that training never saw.
    """
    schema, prior = tables.schema, _apply_softmax(log_prior)[:, None]
    totals, starts = tables.state_counts.sum(axis=0), schema.offsets[:-1]
    positions = np.repeat(np.arange(len(starts)), schema.sizes + 1)
    fractions, shifts = (
        totals / totals[: schema.offsets[1]].sum(),
        np.zeros((len(prior), len(starts))),
    )
    for _ in range(_CENTERING_STEPS):  # iterative scaling
        scores = log_prior[:, None] + tables.state_log_ratios + shifts[:, positions]
        means = np.add.reduceat(_apply_softmax(scores) * fractions, starts, axis=1)
        shifts += np.log((prior + 1e-12) / (means + 1e-12))
    # A missing value that occurs in training and is no evidence must keep its 0.
    is_movable = tables.has_missing_evidence | (totals[schema.missing_indices] == 0)
    shifts *= is_movable & (tables.weights > 0)
    is_shifted = np.ones(len(totals), bool)
    is_shifted[schema.missing_indices] = tables.has_missing_evidence
    record.corrections += shifts[:, positions] * is_shifted
    record.offsets -= shifts.sum(axis=1)


def center_texts(record: WeightRecord) -> None:
    """Move the remaining offsets to the text columns, so that 0 is neutral for an unobserved text.

    They are shared by weight: a training row's tokens are too overfitted for iterative scaling.
    """
    columns = record.schema.text
    if (weights := record.column_weights[columns]).any():
        shifts = np.outer(record.offsets, weights / weights.sum())
        record.presence_corrections[:, columns] += shifts[:, :, None]
        record.offsets[:] = 0


def _apply_softmax(scores: FloatArray) -> FloatArray:
    """Normalise over the first axis, without the time that importing `scipy.special` takes."""
    odds: FloatArray = np.exp(scores - scores.max(axis=0))
    odds /= odds.sum(axis=0)
    return odds

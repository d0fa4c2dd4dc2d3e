"""The terms among which the weights choose: their leave-one-out scores, and their penalties.

The constants were chosen on public survey, price and UCI tables of 60 to 9,000 rows.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit.classifiers.weighted.optimizer import MAX_FITTED_CLASSES, CodedRows, Term
from bayeskit.classifiers.weighted.sample import HeldOutSample
from bayeskit.classifiers.weighted.terms import (
    LIKELIHOOD_SMOOTHERS,
    TOKEN_PSEUDOCOUNTS,
    Pooling,
    RatioEstimate,
    Smoother,
    build_trends,
    is_ordered,
    iter_smoothers,
)
from bayeskit.data.schema import Schema
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.text_counts import TextStatistics

_RESIDUAL_SMOOTHERS = (
    Smoother(Pooling.PRESENCE, 1),
    Smoother(Pooling.NONE, 3),
    Smoother(Pooling.NEIGHBORS, 3, 0.04),
    Smoother(Pooling.NEIGHBORS, 3, 0.2),
)
_BASE_PENALTY = 1.0  # in nats for a unit of weight, as are the next three
_WIDTH_PENALTY = 10.0  # times columns / rows
_PRESENCE_PENALTY = 3.0  # so that values missing at random are seldom taken as evidence
_SHARED_PENALTY = 0.5
_MAX_SHARING_ROWS = 30  # per column; in more rows, each column's own weights are precise enough
_TREND_PENALTY = 0.25  # in standard errors
_MAX_TREND_DIRECTIONS = 3


class Candidate(NamedTuple):
    """A term, and where a `WeightRecord` keeps it."""

    term: Term
    columns: list[int]
    """One column, or all those that share the term's weight."""
    smoother_index: int | None = None
    """For a likelihood term, the index of its weight."""
    correction: FloatArray | None = None
    """For a correction, its table with no row held out, as (codes, classes)."""
    standard_error: float = np.inf
    """For a trend, that of its weight."""


class CandidateBuilder:
    """Builds the terms of a sample.

    The features of `rows` are the discrete columns, then whether each text column has no tokens,
    and last the row's own index, for a term that sums over several tokens or columns.
    """

    def __init__(self, schema: Schema, sample: HeldOutSample, log_prior: FloatArray) -> None:
        self.schema, self.sample, rows = schema, sample, sample.rows
        self.columns = [*schema.discrete.tolist(), *schema.text.tolist()]
        codes = np.vstack(
            [
                (rows.state_indices - schema.offsets[:-1]).T,
                *(np.diff(matrix.indptr) == 0 for matrix in rows.token_matrices),
                np.arange(len(rows.classes)),
            ]
        )
        sizes = [*(schema.sizes + 1), *[2] * len(schema.text), len(rows.classes)]
        self.rows = CodedRows(codes, sizes, rows.classes, sample.loss_weights, log_prior)
        varying_count = np.count_nonzero((codes[:-1] != codes[:-1, :1]).any(axis=1))
        self.columns_per_row = varying_count / sample.loss_weights.sum()
        self.penalty = _BASE_PENALTY + _WIDTH_PENALTY * self.columns_per_row

    # Likelihoods

    def build_likelihood_terms(self, statistics: Statistics) -> list[Candidate]:
        """Return each column's terms, and in a wide table their sums over all discrete columns.

        A sum's one weight is precise where the columns' own weights would only fit noise.
        """
        candidates = [*self._iter_state_terms(statistics)]
        if self.columns_per_row * _MAX_SHARING_ROWS > 1:
            groups = (
                [each for each in candidates if each.smoother_index == index]
                for index, smoother in enumerate(LIKELIHOOD_SMOOTHERS)
                if smoother.pooling is not Pooling.PRESENCE
            )
            candidates += [self._sum_terms(group) for group in groups if group]
        return [*candidates, *self._iter_token_terms(statistics)]

    def _iter_state_terms(self, statistics: Statistics) -> Iterator[Candidate]:
        schema, sample = self.schema, self.sample
        all_counts = statistics[StateCounts].state_counts.T / sample.unit_weights
        for feature, column in enumerate(schema.discrete.tolist()):
            counts, cells = all_counts[self._get_codes(feature)], self._find_own_cells(feature)
            for index, smoother in iter_smoothers(
                LIKELIHOOD_SMOOTHERS, counts.sum(axis=1), has_order=is_ordered(schema, column)
            ):
                estimate = RatioEstimate.from_state_counts(counts, smoother)
                changes = estimate.compute_held_out_changes(cells, sample.held_out_counts)
                table, penalty = estimate.compute_logs(held_out=1), self._get_penalty(smoother)
                yield Candidate(Term(feature, table, changes, penalty), [column], index)

    def _sum_terms(self, group: list[Candidate]) -> Candidate:
        table: Any = sum(each.term.table[self.rows.codes[each.term.feature]] for each in group)
        changes: Any = sum(each.term.own_class_changes for each in group)
        term = Term(len(self.columns), table, changes, _SHARED_PENALTY)
        return Candidate(term, [each.columns[0] for each in group], group[0].smoother_index)

    def _iter_token_terms(self, statistics: Statistics) -> Iterator[Candidate]:
        counters, sample = statistics[TextStatistics].token_counts.items(), self.sample
        for (column, counter), matrix in zip(counters, sample.rows.token_matrices, strict=True):
            counts, entry_rows = counter.counts.T / sample.unit_weights, matrix.tocoo().row
            cells = matrix.indices.astype(np.intp) * counts.shape[1] + self.rows.classes[entry_rows]
            held_out = sample.held_out_counts[entry_rows] * matrix.data
            for index, pseudocount in TOKEN_PSEUDOCOUNTS.items():
                estimate = RatioEstimate.from_token_counts(counts, pseudocount)
                entry_changes = matrix.data * estimate.compute_held_out_changes(cells, held_out)
                changes = np.bincount(entry_rows, entry_changes, matrix.shape[0])
                table = matrix @ estimate.compute_logs(held_out=1)
                term = Term(len(self.columns), table, changes, _SHARED_PENALTY)
                yield Candidate(term, [column], index)

    # Corrections

    def iter_trends(self, posteriors: FloatArray) -> Iterator[Candidate]:
        """Yield each of a column's trends along each main direction of the classes, in both signs.

        They are not held out, so their penalty grows with their number, as in the lasso.
        """
        rows = self.rows
        directions = _find_class_directions(posteriors, rows.weights)
        variances = directions**2 @ posteriors - (directions @ posteriors) ** 2
        all_sums = rows.sum_by_code(np.vstack([variances * rows.weights, rows.weights]))
        penalty = _TREND_PENALTY + np.sqrt(2 * len(directions) * self.columns_per_row)
        for feature, column in enumerate(self.schema.discrete.tolist()):
            sums = all_sums[self._get_codes(feature)]
            for trend in build_trends(self.schema, column, sums[:, -1]):
                errors = np.maximum(trend**2 @ sums[:, :-1], 1e-12) ** -0.5
                for direction, error in zip(directions, errors.tolist(), strict=True):
                    table = trend[:, None] * direction
                    for signed in (table, -table):
                        term = Term(feature, signed, None, penalty / error)
                        yield Candidate(term, [column], correction=signed, standard_error=error)

    def iter_residual_terms(self, posteriors: FloatArray) -> Iterator[Candidate]:
        """Yield smoothed Newton steps for each column: Σ(y − p) / (Σp(1 − p) + a) by state."""
        rows, held_out = self.rows, self.sample.held_out_loss_weights
        expected, class_count = rows.weights * posteriors, len(posteriors)
        row_values = [rows.compute_residuals(posteriors), expected * (1 - posteriors)]
        all_sums = rows.sum_by_code(np.vstack([*row_values, expected * held_out, rows.weights]))
        for feature, column in enumerate(self.columns):
            sums, cells = all_sums[self._get_codes(feature)], self._find_own_cells(feature)
            for _, smoother in iter_smoothers(
                _RESIDUAL_SMOOTHERS, sums[:, -1], has_order=is_ordered(self.schema, column)
            ):
                pooled = smoother.pool_counts(sums)
                totals = pooled[:, -1:]
                residuals, variances, held_out_sums = (
                    pooled[:, :-1].reshape(-1, 3, class_count).swapaxes(0, 1)
                )
                steps = (totals > 0) / (variances + smoother.pseudocount)
                # A row's posterior does not depend on its class, so the state's mean replaces it.
                table = steps * (residuals + held_out_sums / np.where(totals > 0, totals, 1))
                changes = -held_out * steps.take(cells)
                term = Term(feature, table, changes, self._get_penalty(smoother))
                yield Candidate(term, [column], correction=steps * residuals)

    def _get_penalty(self, smoother: Smoother) -> float:
        return self.penalty + _PRESENCE_PENALTY * (smoother.pooling is Pooling.PRESENCE)

    def _get_codes(self, feature: int) -> slice:
        return slice(*self.rows.offsets[feature : feature + 2])

    def _find_own_cells(self, feature: int) -> IntArray:
        """Return the flat index of each row's code and class in a table of (codes, classes)."""
        cells: IntArray = self.rows.codes[feature] * len(self.rows.log_prior) + self.rows.classes
        return cells


def _find_class_directions(posteriors: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the principal axes of the centred log posteriors, as (directions, classes)."""
    if len(posteriors) > MAX_FITTED_CLASSES:
        return np.empty((0, len(posteriors)))
    logs = np.log(posteriors + 1e-12)
    logs -= logs.mean(axis=0)
    logs -= np.average(logs, axis=1, weights=weights, keepdims=True)
    variances, axes = np.linalg.eigh((logs * weights) @ logs.T)
    return axes.T[variances > 1e-6 * max(variances[-1], 1)][-_MAX_TREND_DIRECTIONS:]

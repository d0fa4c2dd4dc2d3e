"""EM for one multivariate normal per class (Little and Rubin, 2002, section 11.2)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.exceptions import defer_warnings
from bayeskit._runtime.jit import to_readonly
from bayeskit.classifiers.missing.convergence import TOLERANCE, run_em
from bayeskit.classifiers.missing.rows import RowBatch, collect_incomplete_rows
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.io.states import StateIndex
from bayeskit.mixtures.gaussian.components import GaussianComponents
from bayeskit.stats.comoments import Comoments
from bayeskit.stats.covariances import GaussianParameters
from bayeskit.stats.rescan import rescan_statistic
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import SchemaMigration
from bayeskit.stats.sufficient_statistics import SufficientStatistics

_MIN_EIGENVALUE = 1e-6
"""Of the E step's correlations. Rounding makes collinear ones indefinite, and EM then diverges."""


class _Estimate(NamedTuple):
    means: FloatArray
    covariances: FloatArray
    """(classes, columns, columns). Columns that EM does not use are independent of the others."""
    progress: float = 0.0
    """The sum of the squared step lengths so far, which replaces EM's objective.

    The shrinkage target depends on the estimate, so the M step maximises no fixed function.
    """


def compute_expected_comoments(
    summary: SufficientStatistics,
    earlier: SufficientStatistics | None,
    rows: TrainingSource,
    feature_columns: IntArray,
    estimate: Callable[[Comoments], GaussianParameters],
) -> Comoments | None:
    """Return the expected comoments at which EM converges, or None if no row needs EM.

    Parameters
    ----------
    summary : SufficientStatistics
        The available-case statistics of `rows` added to those of `earlier`. EM starts from them.
    earlier : SufficientStatistics or None
        The statistics before `rows`, which EM does not revise.
    rows : TrainingSource
        The rows of this call.
    feature_columns : array of int
        The numeric columns that the model uses, which excludes row counters.
    estimate : callable
        The M step.
    """
    schema, moments = summary.schema_state.schema, summary.statistics[Comoments]
    class_count = len(summary.classes)
    is_used = np.isin(schema.numeric, feature_columns) & (moments.compute_overall_moments()[1] > 0)
    # A class with no value in a column has no evidence from which to impute it.
    imputable = is_used & (moments.weight_sums > 0)
    if not (moments.missing_weight_sums * imputable[:, :, None] * imputable[:, None]).any():
        return None
    select = partial(_select_incomplete_rows, imputable)
    if (incomplete := collect_incomplete_rows(rows, schema, select, _sort_by_pattern)) is None:
        return None

    with defer_warnings():
        create_empty = partial(_CompleteRowComoments, schema, imputable)
        fixed: Comoments = rescan_statistic(create_empty, schema, rows)
    if earlier:
        class_indices = StateIndex(summary.classes).get_indices(earlier.classes)
        fixed.merge_statistics(
            earlier.statistics[Comoments], earlier.build_migration(schema, class_indices)
        )
    merge = partial(_merge_comoments, schema)
    class_weights = summary.statistics[StateCounts].class_counts

    def run_e_step(current: _Estimate) -> tuple[tuple[Comoments, _Estimate], float]:
        components = GaussianComponents(
            "full", np.ones(class_count), current.means, current.covariances
        )
        function = partial(_compute_batch_comoments, schema, imputable, components)
        expected = merge(incomplete.map_reduce(function, merge, fixed.size), fixed)
        return (expected, current), current.progress

    def run_m_step(statistics: tuple[Comoments, _Estimate]) -> _Estimate:
        expected, previous = statistics
        updated = _restrict_estimate(estimate(expected), imputable)
        step = float(class_weights @ _measure_step(previous, updated))
        return updated._replace(progress=previous.progress + step)

    start = _restrict_estimate(estimate(moments), imputable)
    tolerance = _choose_tolerance(int(is_used.sum()), summary.schema_state.effective_rows)
    return run_em(start, run_e_step, run_m_step, class_weights.sum(), tolerance).statistics[0]


def _choose_tolerance(column_count: int, row_count: float) -> float:
    """Return the squared step at which EM stops.

    With many columns and few rows, steps are costly and convergence is slow. EM then stops once a
    step is a small fraction of the sampling error, 1/√rows.
    """
    return max(TOLERANCE, min(1e-4 * column_count, 0.05) ** 2 / row_count)


class _CompleteRowComoments(Comoments):
    """The comoments of the rows that the E step does not read."""

    def __init__(self, schema: Schema, imputable: BoolArray) -> None:
        super().__init__(schema, len(imputable))
        self.imputable = imputable

    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        is_complete = ~_select_incomplete_rows(self.imputable, batch, classes)[1]
        numbers = to_readonly(batch.numbers[is_complete])
        super().update_statistics(
            batch._replace(numbers=numbers), classes[is_complete], weights[is_complete]
        )


def _select_incomplete_rows(
    imputable: BoolArray, batch: EncodedBatch, classes: IntArray
) -> tuple[FloatArray, BoolArray]:
    """Mark the rows that have both an imputable missing value and a value to impute it from."""
    is_missing, is_used = np.isnan(batch.numbers), imputable[classes]
    return batch.numbers, (is_used & is_missing).any(axis=1) & (is_used & ~is_missing).any(axis=1)


def _sort_by_pattern(batch: RowBatch) -> RowBatch:
    """Sort by class and then by missing columns: equal neighbours share a matrix inverse."""
    patterns = np.packbits(np.isnan(batch.values), axis=1)
    return batch.take_rows(np.lexsort([*patterns.T, batch.classes]))


def _restrict_estimate(gaussians: GaussianParameters, imputable: BoolArray) -> _Estimate:
    """Make the covariances positive definite, and each non-imputable column independent."""
    is_used = imputable & (gaussians.variances >= np.finfo(float).tiny)
    identity = np.eye(is_used.shape[1])
    with limit_blas_threads():
        min_eigenvalues = np.linalg.eigvalsh(gaussians.correlations)[:, :1, None]
    ridge = np.maximum(_MIN_EIGENVALUE - min_eigenvalues, 0)
    correlations = (gaussians.correlations + ridge * identity) / (1 + ridge)
    covariances = gaussians._replace(correlations=correlations).compute_covariances()
    covariances = np.where(is_used[:, :, None] & is_used[:, None], covariances, identity)
    return _Estimate(np.where(imputable, gaussians.means, 0), covariances)


def _measure_step(previous: _Estimate, updated: _Estimate) -> FloatArray:
    """Return each class's largest squared change, in units of the standard deviations."""
    deviations = np.sqrt(updated.covariances.diagonal(axis1=1, axis2=2))
    mean_change = (updated.means - previous.means) / deviations
    covariance_change = (updated.covariances - previous.covariances) / deviations[:, None]
    covariance_change /= deviations[:, :, None]
    return np.maximum((mean_change**2).max(axis=1), (covariance_change**2).max(axis=(1, 2)))


def _compute_batch_comoments(
    schema: Schema, imputable: BoolArray, components: GaussianComponents, batch: RowBatch
) -> Comoments:
    """Run the E step: add rows with their conditional means, plus their conditional covariances."""
    moments = Comoments(schema, len(imputable))
    bounds = np.searchsorted(batch.classes, np.arange(len(imputable) + 1))
    imputed = np.empty_like(batch.values)
    for c in np.flatnonzero(np.diff(bounds)).tolist():
        rows, is_used = slice(bounds[c], bounds[c + 1]), imputable[c]
        imputed[rows], covariance = components.compute_conditional_moments(
            batch.values[rows], c, batch.weights[rows]
        )
        imputed[rows, ~is_used] = batch.values[rows, ~is_used]
        covariance *= is_used & is_used[:, None]
        moments.products[c] += covariance
        moments.squared_deviation_sums[c] += covariance.diagonal()
    encoded = EncodedBatch(
        slice(0, len(imputed)), np.empty((len(imputed), 0)), to_readonly(imputed)
    )
    moments.update_statistics(encoded, batch.classes, batch.weights)
    return moments


def _merge_comoments(schema: Schema, total: Comoments, other: Comoments) -> Comoments:
    total.merge_statistics(other, SchemaMigration(schema, schema, np.empty((0, 0)), slice(None)))
    return total

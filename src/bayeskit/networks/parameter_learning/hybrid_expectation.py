"""The posterior of the missing values in rows of a conditional linear Gaussian network.

A row is repeated for each joint state of its missing discrete parents of continuous variables.
Given those, its missing numbers are jointly normal. Its other missing states are independent of
all numbers, so the E step of discrete networks handles them.

`inference.hybrid` solves each pattern of missing values separately, and allows zero variances.
Here variances are positive and patterns may differ by row, so all rows are solved in one batch.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray, compute_offsets
from bayeskit._runtime.exceptions import ImpossibleEvidence, TooLarge, format_count, format_list
from bayeskit._runtime.random_state import to_seed
from bayeskit.inference.batch_queries import compute_row_log_probabilities
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.missing_components import MissingComponents
from bayeskit.inference.variable_elimination import VariableElimination
from bayeskit.networks.encoding.hybrid_dataset import HybridDataset
from bayeskit.networks.parameter_learning.expectation import ExpectationStep
from bayeskit.networks.parameter_learning.hybrid_layout import HybridLayout, HybridStatistics
from bayeskit.networks.parameter_learning.regression import Regressions
from bayeskit.stats.group_moments import GroupMoments

_BATCH_CELLS = 2_000_000
_MIN_BATCH_CELLS = 200_000  # below this, padding costs less than a second batch
_MAX_ROW_CELLS = 30_000_000  # for all the completions of one row
_MAX_CHUNK_CELLS = 100_000_000  # for all rows, if they average over _MAX_MEAN_COMPLETIONS
_MAX_MEAN_COMPLETIONS = 2048
_MAX_BLOCK_STATES, _GIBBS_SWEEPS = 32, 3


class HybridParameters(NamedTuple):
    """The discrete tables, and the regressions in the order of `HybridLayout.families`."""

    discrete: IndexedNetwork
    regressions: list[Regressions]


class _Posterior(NamedTuple):
    """The completions of some rows. Those of one row are consecutive."""

    sources: IntArray
    """The index of the row that each one completes."""
    rows: IntArray
    log_responsibilities: FloatArray
    means: FloatArray
    """(completions, continuous variables): each observed number, or its posterior mean."""
    factors: FloatArray
    """(completions, m + 1, m): F, where FFᵀ is the covariance of up to m missing numbers."""
    indices: IntArray
    """Each number's row of `factors`. An observed one has the last, which is zero."""
    log_likelihood: float


def compute_expected_statistics(
    layout: HybridLayout, parameters: HybridParameters, dataset: HybridDataset
) -> tuple[HybridStatistics, float]:
    """Return the expected statistics of the rows, and their log-likelihood."""
    total, log_likelihood = None, 0.0
    for posterior in _iter_posteriors(layout, parameters, dataset):
        statistics = _summarize_posterior(layout, parameters, dataset, posterior)
        total = total.merge_statistics(statistics) if total else statistics
        log_likelihood += posterior.log_likelihood
    assert total is not None
    return total, log_likelihood


def draw_missing_values(
    layout: HybridLayout,
    parameters: HybridParameters,
    dataset: HybridDataset,
    random: np.random.Generator,
) -> HybridDataset:
    """Return `dataset` with its missing values drawn from their posterior."""
    rows, numbers = dataset.rows.copy(), dataset.numbers.copy()
    for posterior in _iter_posteriors(layout, parameters, dataset):
        keys = posterior.log_responsibilities + random.gumbel(size=len(posterior.rows))
        ranking = np.argsort(-keys)
        sources, first_indices = np.unique(posterior.sources[ranking], return_index=True)
        drawn = ranking[first_indices]
        factors = posterior.factors[drawn]
        noise = np.matvec(factors, random.standard_normal(factors.shape[::2]))
        rows[sources] = posterior.rows[drawn]
        numbers[sources] = posterior.means[drawn]
        numbers[sources] += np.take_along_axis(noise, posterior.indices[drawn], axis=1)
    completed = rows.clip(0)
    if rows.min() == UNOBSERVED:
        components = MissingComponents(layout.tables, rows, _MAX_BLOCK_STATES)
        for _ in range(_GIBBS_SWEEPS):
            components.resample_missing(parameters.discrete.entries, completed, to_seed(random))
    return dataset.replace_rows(completed, numbers, dataset.weights)


def _iter_posteriors(
    layout: HybridLayout, parameters: HybridParameters, dataset: HybridDataset
) -> Iterator[_Posterior]:
    """Yield the posteriors of batches of rows that have similar counts of missing numbers."""
    enumerated = sorted({u for family in layout.families for u in family.discrete_parents})
    is_missing = dataset.rows[:, enumerated] == UNOBSERVED
    sizes = np.where(is_missing, dataset.sizes[enumerated], 1)
    missing_counts = np.isnan(dataset.numbers).sum(axis=1)
    completion_counts = sizes.prod(axis=1, dtype=float)
    cells = completion_counts * (missing_counts + 2) * len(dataset.names)
    is_exponential = (
        cells.sum() > _MAX_CHUNK_CELLS and completion_counts.mean() > _MAX_MEAN_COMPLETIONS
    )
    if cells.max() > _MAX_ROW_CELLS or is_exponential:
        row = cells.argmax()
        names = [dataset.names[v] for v in np.compress(is_missing[row], enumerated)]
        raise TooLarge(
            t"a row has too many missing values for exact EM: {completion_counts[row]:,.0f} joint "
            t"states of {format_list(names) or t'no variable'}, each with "
            t"{format_count(missing_counts[row], 'missing number')}. Use fewer hidden variables or "
            t"discrete parents, or leave out the rows with the most missing values"
        )
    engine, buckets = VariableElimination(parameters.discrete), np.frexp(missing_counts)[1]
    if completion_counts.sum() * (missing_counts.max() + 2) * len(dataset.names) < _MIN_BATCH_CELLS:
        buckets[:] = 0
    for bucket in np.unique(buckets):
        members = np.flatnonzero(buckets == bucket)
        boundaries = np.flatnonzero(np.diff(cells[members].cumsum() // _BATCH_CELLS)) + 1
        for batch in np.split(members, boundaries):
            counts = sizes[batch].prod(axis=1)
            sources, starts = batch.repeat(counts), compute_offsets(counts)[:-1]
            rows, codes = dataset.rows[sources], np.arange(len(sources)) - starts.repeat(counts)
            for v in enumerated:
                missing = rows[:, v] == UNOBSERVED
                codes[missing], rows[missing, v] = np.divmod(codes[missing], dataset.sizes[v])
            logs, means, factors, indices = _condition_numbers(
                layout, parameters, rows, dataset.numbers[sources]
            )
            if len(dataset.discrete):
                logs += compute_row_log_probabilities(engine, np.arange(rows.shape[1]), rows)
            totals = np.logaddexp.reduceat(logs, starts)
            if not np.isfinite(totals).all():
                raise ImpossibleEvidence(
                    "some row has probability 0 under the tables that EM starts from"
                )
            log_likelihood = float(totals @ dataset.row_weights[batch])
            logs -= totals.repeat(counts)
            yield _Posterior(sources, rows, logs, means, factors, indices, log_likelihood)


@np.errstate(over="ignore")  # a density of 0
def _condition_numbers(
    layout: HybridLayout, parameters: HybridParameters, rows: IntArray, numbers: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray, IntArray]:
    """Return log p(observed numbers | states), and `means`, `factors` and `indices`.

    The standardized residuals are linear in the missing numbers, so each row is a least-squares
    problem. It is solved by QR, which does not square the ratio of the scales. `numbers` is
    overwritten.
    """
    is_missing = np.isnan(numbers)
    missing_counts, (row_count, width) = is_missing.sum(axis=1), numbers.shape
    m, row_indices = int(missing_counts.max()), np.arange(row_count)
    indices = np.where(is_missing, is_missing.cumsum(axis=1) - 1, m)
    system = np.zeros((row_count, width + m, m + 1))  # [Jacobian | residuals]
    system[:, width:, :m] = np.eye(m) * (np.arange(m) >= missing_counts[:, None, None])  # padding
    logs = (missing_counts - width) * math.log(2 * math.pi) / 2
    for family, regressions in zip(layout.families, parameters.regressions, strict=True):
        groups, parents, child = family.find_groups(rows), family.columns[:-1], family.columns[-1]
        slopes, deviations = regressions.coefficients[groups], regressions.variances[groups] ** 0.5
        predictions = regressions.intercepts[groups] + np.vecdot(slopes, numbers[:, parents])
        np.copyto(numbers[:, child], predictions, where=is_missing[:, child])
        if m:
            derivatives = np.column_stack([-slopes, np.ones(row_count)]) / deviations[:, None]
            system[row_indices[:, None], child, indices[:, family.columns]] = derivatives
        system[:, child, m] = (numbers[:, child] - predictions) / deviations
        logs -= np.log(deviations)

    factors = np.zeros((row_count, m + 1, m))
    if not m:
        return logs - np.square(system).sum(axis=(1, 2)) / 2, numbers, factors, indices
    triangles = np.linalg.qr(system, mode="r")
    factors[:, :m] = np.linalg.inv(triangles[:, :m, :m])
    numbers -= np.take_along_axis(np.matvec(factors, triangles[:, :m, m]), indices, axis=1)
    diagonals = np.abs(np.diagonal(triangles, axis1=1, axis2=2))
    logs -= np.log(diagonals[:, :m]).sum(axis=1) + diagonals[:, m] ** 2 / 2
    return logs, numbers, factors, indices


def _summarize_posterior(
    layout: HybridLayout,
    parameters: HybridParameters,
    dataset: HybridDataset,
    posterior: _Posterior,
) -> HybridStatistics:
    responsibilities = np.exp(posterior.log_responsibilities)
    row_weights = dataset.row_weights[posterior.sources]
    weights, rows = responsibilities * row_weights, posterior.rows
    row_counts = responsibilities * np.maximum(row_weights, 1)
    kept = np.flatnonzero(weights)
    expected = dataset.replace_rows(rows[kept], posterior.means[kept], weights[kept])
    if expected.is_complete:
        counts = layout.count_cells(expected)
    else:
        counts, _ = ExpectationStep(parameters.discrete, expected)(parameters.discrete.entries)
    moments = layout.compute_moments(expected, row_counts[kept])
    if not (m := posterior.factors.shape[-1]):
        return HybridStatistics(counts, moments)

    def add_covariances(index: int) -> GroupMoments:
        family, scatter = layout.families[index], moments[index].scatter.copy()
        indices = posterior.indices[:, family.columns]
        incomplete = np.flatnonzero((indices < m).any(axis=1))
        factors = posterior.factors[incomplete[:, None], indices[incomplete]]
        covariances = weights[incomplete, None, None] * factors @ factors.mT
        np.add.at(scatter, family.find_groups(rows)[incomplete], covariances)
        return moments[index]._replace(scatter=scatter)

    return HybridStatistics(counts, [*map(add_covariances, range(len(moments)))])

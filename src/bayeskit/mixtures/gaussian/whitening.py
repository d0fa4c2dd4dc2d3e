"""A metric in which elongated clusters are round, estimated before any cluster is known.

Differences between nearest neighbours have the shape of the within-cluster covariance (Art,
Gnanadesikan and Kettenring, 1982). The estimate is equivariant under rotation and rescaling.
"""

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit.mixtures.seeding import sample_indices

_DRAW_COUNT = 3_000
_SAMPLE_SIZE = 400  # rows whose pairwise distances are computed
_MIN_ROWS_PER_COLUMN = 8
_NEIGHBOUR_COUNT = 10
_MAX_ITERATIONS = 12
_CONVERGED_RATIO = 1.2  # of the largest to the smallest variance of the differences
_MIN_VARIANCE = 1e-12  # relative to the largest; less is the error of collinear columns


def sample_complete_rows(numbers: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return distinct complete rows in random order, and how often each was drawn by weight."""
    rows = numbers[sample_indices(weights, np.random.default_rng(0).random(_DRAW_COUNT))]
    rows = rows[~np.isnan(rows).any(axis=1)]
    row_bytes = rows.view(f"V{rows.itemsize * rows.shape[1]}")
    _, first_indices, counts = np.unique(row_bytes, return_index=True, return_counts=True)
    order = first_indices.argsort()
    return rows[first_indices[order]], counts[order].astype(float)


def can_whiten(row_count: int, column_count: int) -> bool:
    """Return whether so many distinct rows suffice to estimate the metric."""
    required_count = max(_MIN_ROWS_PER_COLUMN * column_count, 2 * _NEIGHBOUR_COUNT)
    return min(row_count, _SAMPLE_SIZE) >= required_count


def whiten_clusters(rows: FloatArray, scales: FloatArray) -> FloatArray:
    """Map rows linearly, so that the within-cluster covariance is spherical.

    Parameters
    ----------
    rows : array of shape (rows, columns)
        Distinct complete rows in random order.
    scales : array of shape (columns,)
        Each column's standard deviation.

    Returns
    -------
    array of shape (rows, columns)
        The rows, centred and with a mean variance of 1.
    """
    whitened = (rows - rows.mean(axis=0)) / scales
    with limit_blas_threads():
        whitened = whitened @ _compute_whitening(whitened)[0]
        for _ in range(_MAX_ITERATIONS):
            differences = _compute_neighbour_differences(whitened[:_SAMPLE_SIZE])
            update, condition_number = _compute_whitening(differences)
            whitened = whitened @ update
            if condition_number < _CONVERGED_RATIO:
                break
    return whitened / np.sqrt(np.mean(whitened**2))


def _compute_whitening(differences: FloatArray) -> tuple[FloatArray, float]:
    """Return a map that whitens `differences`, and the condition number of their scatter.

    A direction without variance keeps its scale.
    """
    variances, directions = np.linalg.eigh(differences.T @ differences)
    if variances[-1] <= 0:
        return directions, 1
    variances /= variances[-1]
    variances[variances < _MIN_VARIANCE] = 1
    return directions / np.sqrt(variances), float(1 / variances.min())


def _compute_neighbour_differences(rows: FloatArray) -> FloatArray:
    """Return the differences from each row to its nearest neighbours, ties included."""
    squared_norms = np.einsum("ij,ij->i", rows, rows)
    distances = rows @ (-2 * rows.T)
    distances += squared_norms
    radii = np.partition(distances, _NEIGHBOUR_COUNT, axis=1)[:, _NEIGHBOUR_COUNT]
    radii += 1e-6 * abs(radii + squared_norms)
    first, second = np.divmod(np.flatnonzero(distances <= radii[:, None]), len(rows))
    return rows[first] - rows[second]

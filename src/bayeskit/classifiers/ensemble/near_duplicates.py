"""Merge near duplicates, such as repeated measurements or jittered copies, into weighted rows.

Otherwise each would reveal the class of the others to their leave-one-out scores, and the model
would be overconfident on a new case. Independent rows have close neighbours too, so rows are
merged only on one of two signs, in the whole sample or in one class:

- a *gap*: most rows lie in small groups, each with an empty shell around it;
- a *step*: a row's first m neighbours share its class far more often than the next m, and beyond
  those the rate hardly changes. With independent rows it changes gradually.
"""

from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit.classifiers.ensemble.training_sample import TrainingSample
from bayeskit.distributions.row_sample import SampledRows, hash_rows

_PROBE_COUNT, _MAX_DUPLICATES = 256, 32
_MIN_CLASS_GROUPS = 8  # so that a whole class, or one of its few clusters, is never a group
_SHELL_RATIO = 1.45  # outer to inner radius: above √2, the ratio of 2 differing labels to 1
_CHANCE_FRACTION = 0.4  # of independent rows that have a gap, at worst: in one dimension
_SQUARED_RADII = np.geomspace(1e-9, 4, 128)  # the points' total variance is about 1
_MIN_STEP_RATIO, _MAX_PLATEAU_RATIO = 3.01, 1.31  # not round, so that counts never tie with them
_CHUNK_FLOATS = 1 << 20


class _Neighbors(NamedTuple):
    """The nearest other rows of some probe rows, nearest first, as (probes, neighbours)."""

    squared_distances: FloatArray
    has_same_class: BoolArray
    max_counts: IntArray
    """The number of near duplicates that each probe's class is large enough to allow."""


class _GroupLimits(NamedTuple):
    """A row's near duplicates are its first few neighbours in its class, within a radius."""

    neighbor_count: int
    squared_radius: float


@limit_blas_threads()
def merge_near_duplicates(sample: TrainingSample, points: FloatArray) -> SampledRows | None:
    """Return the first row of each group with the group's weight, or None if there is no group.

    `points` embeds all rows of `sample`. The rows of a group have the same class and texts.
    """
    classes, leaders = sample.classes, np.arange(len(points))
    text_keys = hash_rows(0, classes[:, None], sample.rows.text_hashes)
    max_counts = np.minimum(np.bincount(classes) // _MIN_CLASS_GROUPS - 1, _MAX_DUPLICATES)
    if max_counts.max() < 1:
        return None
    neighbors = _find_neighbors(points, classes, max_counts)
    # Independent rows can make a step on a lattice of labels, or in runs along one number.
    allow_step = len(sample.schema.numeric) > 1
    shared_limits = _find_group_limits(neighbors, allow_step=allow_step)
    for c in np.flatnonzero(max_counts > 0).tolist():
        is_probe = classes[:_PROBE_COUNT] == c
        class_neighbors = _Neighbors(*(array[is_probe] for array in neighbors))
        if limits := shared_limits or _find_group_limits(class_neighbors, allow_step=allow_step):
            rows = np.flatnonzero(classes == c)
            limits = limits._replace(neighbor_count=min(limits.neighbor_count, max_counts[c]))
            leaders[rows] = rows[_find_leaders(points[rows], text_keys[rows], limits)]
    while (leaders != leaders[leaders]).any():
        leaders = leaders[leaders]
    kept_rows = np.unique(leaders)
    if len(kept_rows) == len(points):
        return None
    weights = np.bincount(leaders, sample.rows.weights)[kept_rows]
    return sample.rows.take_rows(kept_rows)._replace(weights=weights)


def _find_neighbors(points: FloatArray, classes: IntArray, max_counts: IntArray) -> _Neighbors:
    """Return the neighbours of the first rows: four times as many as any has near duplicates."""
    count, chunks = 4 * max_counts.max(), []
    for probes in _split_indices(min(_PROBE_COUNT, len(points)), len(points)):
        distances = _compute_squared_distances(points, probes)
        nearest = distances.argpartition(count)[:, : count + 1]
        order = np.take_along_axis(distances, nearest, axis=1).argsort()
        nearest = np.take_along_axis(nearest, order[:, 1:], axis=1)
        distances = np.take_along_axis(distances, nearest, axis=1)
        chunks.append(
            (distances, classes[nearest] == classes[probes, None], max_counts[classes[probes]])
        )
    return _Neighbors(*map(np.concatenate, zip(*chunks, strict=True)))


def _find_group_limits(neighbors: _Neighbors, *, allow_step: bool) -> _GroupLimits | None:
    if not len(neighbors.max_counts):
        return None
    return _find_gap(neighbors) or (_find_step(neighbors) if allow_step else None)


def _find_gap(neighbors: _Neighbors) -> _GroupLimits | None:
    """Return the radius that gives most probes a gap, if more have one than chance explains."""
    distances, has_same_class, max_counts = neighbors
    distances = distances[:, : _MAX_DUPLICATES + 1, None]
    inner_counts = (distances < _SQUARED_RADII).sum(axis=1)
    outer_counts = (distances < _SHELL_RATIO**2 * _SQUARED_RADII).sum(axis=1)
    limits = np.minimum(has_same_class.cumprod(axis=1).sum(axis=1), max_counts)[:, None]
    has_gap = (inner_counts == outer_counts) & (inner_counts > 0) & (inner_counts <= limits)
    gap_counts, probe_count = has_gap.sum(axis=0), len(has_gap)
    if gap_counts.max() <= _CHANCE_FRACTION * probe_count + 2 * np.sqrt(probe_count):
        return None
    return _GroupLimits(_MAX_DUPLICATES, _SHELL_RATIO * _SQUARED_RADII[gap_counts.argmax()])


def _find_step(neighbors: _Neighbors) -> _GroupLimits | None:
    """Return the number of neighbours m at the highest step, if any step is significant."""
    errors = np.append(0, (~neighbors.has_same_class).sum(axis=0).cumsum())
    m = np.arange(1, 1 + int(np.median(neighbors.max_counts)))
    near, middle = errors[m] / m, (errors[2 * m] - errors[m]) / m
    far = (errors[4 * m] - errors[2 * m]) / (2 * m)
    is_step = (middle > _MIN_STEP_RATIO * near) & (far < _MAX_PLATEAU_RATIO * middle)
    is_step &= middle - near > 4 * np.sqrt(middle)
    if not is_step.any():
        return None
    return _GroupLimits(int(m[np.argmax((middle - near) * is_step)]), np.inf)


def _find_leaders(points: FloatArray, keys: Array, limits: _GroupLimits) -> IntArray:
    """Return the index of each point's first near duplicate with the same key, or its own."""
    leaders = []
    for rows in _split_indices(len(points), len(points)):
        distances = _compute_squared_distances(points, rows)
        radii = np.partition(distances, limits.neighbor_count)[:, limits.neighbor_count, None]
        is_near = distances <= np.minimum(radii, limits.squared_radius)
        leaders.append((is_near & (keys[rows, None] == keys)).argmax(axis=1))
    return np.concatenate(leaders)


def _split_indices(count: int, floats_per_index: int) -> list[IntArray]:
    chunk_count = min(count, 1 + count * floats_per_index // _CHUNK_FLOATS)
    return np.array_split(np.arange(count), chunk_count)


def _compute_squared_distances(points: FloatArray, rows: IntArray) -> FloatArray:
    """Return (rows, points), with -1 from a row to itself. In a tie the earlier point is nearer."""
    norms = np.einsum("ij,ij->i", points, points)
    distances = -2 * points[rows] @ points.T
    distances += norms[rows, None]
    distances += norms + 1e-13 * np.arange(len(points))
    distances[np.arange(len(rows)), rows] = -1
    return distances

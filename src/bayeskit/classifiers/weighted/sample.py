"""The distinct rows on which the weights are fitted, and how much of each is held out."""

from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit.data.schema import Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.distributions.row_sample import SampledRows, collect_row_sample, hash_rows
from bayeskit.stats.recurrence import find_probable_rows
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.text_counts import TextStatistics

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 2000, 1 << 16, 1 << 21
_BYTES_PER_COLUMN, _BYTES_PER_CLASS = 160, 48  # of one sampled row, during the optimisation
_BYTES_PER_TABLE_CELL = 200  # each term has a table of states by classes
_MIN_CLASS_GROUPS = 20  # at most 1/20 of a common class is held out as copies of one row
_MIN_RARE_CLASS_ROWS = 3  # fewer distinct rows, each with many copies, are the class's patterns
_MIN_EFFECTIVE_ROWS = 1000  # whatever its weights, a frequency table counts as this many rows
_MIN_SPARSE_FRACTION = 0.1
_MAX_WEIGHT_SPREAD = 8


class HeldOutSample(NamedTuple):
    """Distinct rows, each with the total weight of its copies.

    Attributes
    ----------
    rows : SampledRows
    unit_weights : ndarray of shape (classes,)
        The weight that counts as one row of each class.
    held_out_counts : ndarray of shape (rows,)
        What is taken from the counts for a row's leave-one-out score, in units of its class.
    loss_weights : ndarray of shape (rows,)
        Weights that have the table's class proportions, and sum to Kish's effective sample size.
    held_out_loss_weights : ndarray of shape (rows,)
        The part of `loss_weights` that is held out.
    """

    rows: SampledRows
    unit_weights: FloatArray
    held_out_counts: FloatArray
    loss_weights: FloatArray
    held_out_loss_weights: FloatArray


def draw_held_out_sample(
    schema: Schema, statistics: Statistics, source: TrainingSource, row_count: int
) -> HeldOutSample:
    """Sample the rows of `source`. `statistics` count `row_count` rows, which include them."""
    class_counts = statistics[StateCounts].class_counts
    quotas = _compute_class_quotas(schema, class_counts, row_count)
    texts = list(statistics[TextStatistics].token_counts.values())
    rows = collect_row_sample(schema, source, quotas, texts, 0).sampled_rows
    classes, weights = rows.classes, rows.weights

    def sum_by_class(values: FloatArray) -> FloatArray:
        return np.bincount(classes, values, len(class_counts))

    held_out = _compute_held_out_weights(rows, class_counts, row_count)
    sampled_counts = sum_by_class(weights)
    is_sampled = sampled_counts > 0
    sampled_counts[~is_sampled] = 1
    unit_weights = sum_by_class(weights / sampled_counts[classes] * held_out)
    unit_weights[~is_sampled] = unit_weights[is_sampled].mean()
    factors = (class_counts / class_counts.sum() / sampled_counts)[classes]
    factors *= (factors @ weights) / ((factors * weights) @ (factors * held_out))
    held_out_counts = held_out / unit_weights[classes]
    return HeldOutSample(rows, unit_weights, held_out_counts, factors * weights, factors * held_out)


def _compute_class_quotas(schema: Schema, class_counts: FloatArray, row_count: int) -> IntArray:
    """Return each class's sample size: its share of the total, and at least half an equal share."""
    class_count, column_count = len(class_counts), len(schema.names)
    total = np.clip(_MAX_CELLS // max(column_count, class_count), _MIN_ROWS, _MAX_ROWS)
    quotas = np.ceil(total * np.maximum(class_counts / class_counts.sum(), 0.5 / class_count))
    row_size = _BYTES_PER_COLUMN * column_count + _BYTES_PER_CLASS * class_count
    size = int(min(quotas.sum(), row_count)) * row_size
    size += _BYTES_PER_TABLE_CELL * class_count * schema.encoded_state_count
    if size > get_memory_limit():
        raise build_memory_error(
            t"the weights of {column_count:,} columns for {class_count:,} classes",
            size,
            "Use NaiveBayes (--model nb)",
        )
    return quotas.astype(np.int64)


def _compute_held_out_weights(
    rows: SampledRows, class_counts: FloatArray, row_count: int
) -> FloatArray:
    """Return the weight of one observation of each distinct row.

    Copies of an improbable row come from oversampling or weighting. They are held out together,
    so that they cannot leak into each other's scores. Other copies are separate observations.
    """
    total, classes = class_counts.sum(), rows.classes
    units = np.full(len(class_counts), min(total / row_count, 1.0))
    _, _, groups, group_sizes = np.unique_all(hash_rows(0, rows.state_indices, rows.text_hashes))
    has_one_class = group_sizes[groups] == 1
    # In a sparse table, most rows whose values occur in one class alone are single observations.
    sparse_classes = np.flatnonzero(np.bincount(classes[has_one_class]) >= _MIN_CLASS_GROUPS)
    if len(sparse_classes) > 1 and has_one_class.mean() > _MIN_SPARSE_FRACTION:
        largest = np.maximum(units, total / _MIN_EFFECTIVE_ROWS)
        units[:] = _estimate_observation_weight(rows.weights[has_one_class])
        for c in sparse_classes:
            units[c] = _estimate_observation_weight(rows.weights[has_one_class & (classes == c)])
        units = np.minimum(units, largest)
    text_codes = [np.unique_inverse(hashes).inverse_indices for hashes in rows.text_hashes.T]
    is_probable = find_probable_rows([*rows.state_indices.T, *text_codes], len(classes))
    may_recur = ~has_one_class | is_probable
    group_counts = np.full(len(class_counts), float(_MIN_CLASS_GROUPS))
    if len(sparse_classes):  # then a class has few distinct rows because it is rare
        distinct_counts = np.bincount(classes, minlength=len(class_counts))
        is_rare = (distinct_counts >= _MIN_RARE_CLASS_ROWS) & (distinct_counts < 2 * group_counts)
        group_counts[is_rare] = distinct_counts[is_rare] / 2
    group_limits = np.maximum(units, class_counts / group_counts)
    return np.minimum(rows.weights, np.where(may_recur, units[classes], group_limits[classes]))


def _estimate_observation_weight(weights: FloatArray) -> float:
    """Return the common unit of `weights`, or if there is none, a bound on most of them."""
    quartile = float(np.quantile(weights, 0.25, method="lower"))
    multiples = weights / quartile
    has_unit = np.allclose(multiples, multiples.round(), rtol=1e-9, atol=0)
    return quartile if has_unit else _MAX_WEIGHT_SPREAD * quartile

"""The means and scatter matrices of complete numeric rows, by group."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.addresses import list_addresses
from bayeskit._runtime.array_types import FloatArray, IntArray, compute_offsets
from bayeskit._runtime.column_gather import gather_column
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.memory import check_memory_limit
from bayeskit._runtime.parallel import map_rows
from bayeskit._runtime.simd import (
    SIMD_WIDTH,
    allocate_aligned_zeros,
    load_vector,
    multiply_add,
    store_vector,
)

_BYTES_PER_PRODUCT = 4 * 8  # the sums, the result and the temporaries of centring
_COLUMN_OVERHEAD_CELLS = 500
_MAX_CALL_PRODUCTS = 1 << 28  # Ctrl-C is handled only between kernel calls
_STEP_ROWS = 2 * SIMD_WIDTH  # two sums at a time hide the latency of an addition
_SEGMENT_ROWS = 17 * _STEP_ROWS  # a power of two would map all columns to the same cache sets


class GroupMoments(NamedTuple):
    """Centred moments that add. Every field has the groups on its first axis."""

    weights: FloatArray
    row_counts: FloatArray
    """The number of rows, in which a weight below 1 counts as 1."""
    means: FloatArray
    """(groups, columns), with zeros for an empty group."""
    scatter: FloatArray
    """(groups, columns, columns): Σw·(x − mean)(x − mean)ᵀ, exactly 0 for a constant column."""

    @classmethod
    def from_rows(
        cls,
        numbers: FloatArray,
        groups: IntArray,
        group_count: int,
        weights: FloatArray,
        row_counts: FloatArray,
    ) -> GroupMoments:
        """Compute the moments of (rows, columns) `numbers`. Each weight must be positive."""
        subsets = [np.arange(numbers.shape[1])]
        [moments] = compute_subset_moments(
            numbers.T, subsets, groups, group_count, weights, row_counts
        )
        return moments

    def merge_statistics(self, other: GroupMoments) -> GroupMoments:
        """Return the moments of both sets of rows (Chan, Golub and LeVeque, 1979)."""
        weights = self.weights + other.weights
        fractions = other.weights / np.where(weights > 0, weights, 1)
        shifts = other.means - self.means
        between = np.einsum("g,gi,gj->gij", self.weights * fractions, shifts, shifts)
        return GroupMoments(
            weights,
            self.row_counts + other.row_counts,
            self.means + fractions[:, None] * shifts,
            self.scatter + other.scatter + between,
        )

    def compute_sigma_points(self) -> FloatArray:
        """Return (groups, 2 · columns, columns) equally weighted points with these moments."""
        scales = np.sqrt(np.diagonal(self.scatter, axis1=1, axis2=2).clip(0))[:, None]
        divisors = np.where(scales > 0, scales, 1)
        eigenvalues, eigenvectors = np.linalg.eigh(self.scatter / divisors / divisors.mT)
        lengths = np.sqrt(eigenvalues.clip(0) * self.means.shape[1] / self.weights[:, None])
        offsets = lengths[:, :, None] * eigenvectors.mT * scales
        return self.means[:, None] + np.concatenate([offsets, -offsets], axis=1)

    def prepend_total(self) -> GroupMoments:
        """Return these moments after a group of all their rows; unchanged if there is one group."""
        if len(self.weights) == 1:
            return self
        origin, weight = self.means[self.weights.argmax()], self.weights.sum()
        mean = origin + self.weights @ (self.means - origin) / weight
        shifts = self.means - mean
        scatter = self.scatter.sum(axis=0) + (shifts.T * self.weights) @ shifts
        total = weight, self.row_counts.sum(), mean, scatter
        return GroupMoments(*(np.concatenate([[a], b]) for a, b in zip(total, self, strict=True)))


class _SortedRows(NamedTuple):
    """Rows in the order of their groups. Group g has those from `bounds[g]` to `bounds[g + 1]`."""

    indices: IntArray
    bounds: IntArray
    weights: FloatArray

    def reduce_groups(self, operation: np.ufunc, values: FloatArray) -> FloatArray:
        """Reduce each group's `values`, which are in this order. An empty group gets 0."""
        results, is_occupied = np.zeros(len(self.bounds) - 1), self.bounds[1:] > self.bounds[:-1]
        results[is_occupied] = operation.reduceat(values, self.bounds[:-1][is_occupied])
        return results


def compute_subset_moments(
    columns: Sequence[FloatArray] | FloatArray,
    subsets: Sequence[IntArray],
    groups: IntArray,
    group_count: int,
    weights: FloatArray,
    row_counts: FloatArray,
) -> list[GroupMoments]:
    """Compute the moments of each of `subsets` of `columns`, in one pass over the rows.

    Only the pairs of columns that share a subset are multiplied. Each weight must be positive.
    """
    used, members = np.unique(np.concatenate(subsets), return_inverse=True)
    width = len(used)
    check_memory_limit(
        t"the moments of {width:,} columns in {group_count:,} parent configurations",
        _BYTES_PER_PRODUCT * (group_count + 1) * sum((len(each) + 1) ** 2 for each in subsets),
        "Use fewer columns or fewer discrete parents",
    )
    subsets = np.split(members, compute_offsets([*map(len, subsets)])[1:-1])
    keys = [np.minimum.outer(each, each) * width + np.maximum.outer(each, each) for each in subsets]
    pairs, pair_indices = np.unique(np.concatenate(keys, axis=None), return_inverse=True)
    firsts, seconds = np.divmod(pairs, width)

    # NumPy uses a radix sort for integers of up to 16 bits.
    keys_by_row = groups.astype(np.min_scalar_type(group_count))
    order = keys_by_row.argsort(kind="stable")
    bounds = keys_by_row[order].searchsorted(np.arange(group_count + 1, dtype=keys_by_row.dtype))
    rows = _SortedRows(order, bounds, np.asarray(weights[order], float))
    used_columns = [np.asarray(columns[j], float) for j in used.tolist()]
    origins, sums, products = _sum_deviations(used_columns, firsts, seconds, rows)
    totals, counts = (
        rows.reduce_groups(np.add, rows.weights),
        rows.reduce_groups(np.add, row_counts[order]),
    )
    shifts = sums / np.where(totals > 0, totals, 1)[:, None]
    products -= sums[:, firsts] * shifts[:, seconds]
    means, starts = origins + shifts, compute_offsets([each.size for each in keys]).tolist()
    return [
        GroupMoments(
            totals,
            counts,
            means.take(subset, axis=1),
            products.take(pair_indices[start : start + key.size].reshape(key.shape), axis=1),
        )
        for subset, key, start in zip(subsets, keys, starts[:-1], strict=True)
    ]


def _sum_deviations(
    columns: list[FloatArray], firsts: IntArray, seconds: IntArray, rows: _SortedRows
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each group's origin, and Σw·d and Σw·d_first·d_second of the deviations from it.

    The origin is the group's heaviest row, since an outlier of tiny weight would cost precision.
    """
    width, sizes = len(columns), np.diff(rows.bounds)
    occupied, origins = np.flatnonzero(sizes), np.zeros((len(sizes), width))
    maxima = rows.reduce_groups(np.maximum, rows.weights)
    heaviest = np.flatnonzero(rows.weights == maxima.repeat(sizes))
    origin_rows = rows.indices[heaviest[heaviest.searchsorted(rows.bounds[occupied])]]
    origins[occupied] = np.transpose([column[origin_rows] for column in columns])

    # A column's product with column `width`, which holds √w, is its weighted sum.
    pairs = np.append(np.arange(width), firsts), np.append(np.full(width, width), seconds)
    shape, addresses = (len(sizes), len(pairs[0])), list_addresses(columns)
    step = max(_MAX_CALL_PRODUCTS // shape[1], _SEGMENT_ROWS)

    def sum_partition(blocks: list[slice]) -> FloatArray:
        sums, segment = np.zeros(shape), allocate_aligned_zeros(width + 2, _SEGMENT_ROWS)
        for start in range(blocks[0].start, blocks[-1].stop, step):
            stop = min(start + step, blocks[-1].stop)
            _accumulate_products(start, stop, addresses, *rows, origins, *pairs, segment, sums)
        return sums

    overhead = math.prod(shape) + _COLUMN_OVERHEAD_CELLS * width
    partial_sums = map_rows(
        sum_partition, len(rows.indices), width, description="Counting", overhead=overhead
    )
    sums = reduce(np.add, partial_sums)
    return origins, sums[:, :width], sums[:, width:]


@kernel(lambda start, stop, addresses, *rest: (stop - start) * (len(addresses) + len(rest[4])))
def _accumulate_products(
    start: int,
    stop: int,
    addresses: IntArray,
    rows: IntArray,
    bounds: IntArray,
    weights: FloatArray,
    origins: FloatArray,
    firsts: IntArray,
    seconds: IntArray,
    segment: FloatArray,
    sums: FloatArray,
) -> None:
    """Add each pair's products in `rows[start:stop]` to `sums`, a run of one group at a time.

    `segment` is workspace: a row for each column's √w·d, one for √w, and one for a vector of sums.
    """
    width, stride, group = len(addresses), _SEGMENT_ROWS // SIMD_WIDTH, 0
    while start < stop:
        while bounds[group + 1] <= start:
            group += 1
        count = min(min(stop, bounds[group + 1]) - start, _SEGMENT_ROWS)
        vector_count, offset = 2 * ((count - 1) // _STEP_ROWS + 1), np.uint64(start)
        for i in range(count):
            segment[width, i] = math.sqrt(weights[offset + np.uint64(i)])
        run = rows[start : start + count]
        is_consecutive = run[-1] - run[0] == count - 1  # a group's rows ascend
        for j in range(width):
            values, origin = segment[j], origins[group, j]
            gather_column(addresses[j, 0], addresses[j, 1], run, is_consecutive, values)
            for i in range(count):
                values[i] = segment[width, i] * (values[i] - origin)
        for j in range(width + 1):
            for i in range(count, vector_count * SIMD_WIDTH):
                segment[j, i] = 0.0
        for pair in range(len(firsts)):
            first, second = firsts[pair] * stride, seconds[pair] * stride
            even = load_vector(segment, first) * load_vector(segment, second)
            odd = load_vector(segment, first + 1) * load_vector(segment, second + 1)
            for k in range(2, vector_count, 2):
                left, right = first + k, second + k
                even = multiply_add(load_vector(segment, left), load_vector(segment, right), even)
                left, right = left + 1, right + 1
                odd = multiply_add(load_vector(segment, left), load_vector(segment, right), odd)
            store_vector(segment, (width + 1) * stride, even + odd)
            total = 0.0
            for i in range(SIMD_WIDTH):
                total += segment[width + 1, i]
            sums[group, pair] += total
        start += count

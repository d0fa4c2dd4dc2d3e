"""Every one-dependence model at once: each column in turn is the parent of all the others."""

from collections.abc import Iterator

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.simd import (
    SIMD_WIDTH,
    allocate_aligned_zeros,
    count_vectors,
    load_vector,
    pack_vectors,
    store_vector,
)
from bayeskit.stats.pair_counts import PairCounts
from bayeskit.stats.smoothing import compute_log, estimate_conditionals

_MAX_CHUNK_CELLS = 1 << 17


class OneDependenceFactors:
    """For each column i, log h(c, x_i) + Σ_{j≠i} log P(x_j | c, x_i), where h is `parent_terms`.

    That has shape (classes, encoded states). `held_out` is subtracted from each count, for
    leave-one-out estimates. It is one weight, or one for each column as the parent.
    """

    def __init__(
        self,
        pairs: PairCounts,
        parent_terms: FloatArray,
        alpha: float,
        held_out: FloatArray | float = 0,
    ) -> None:
        offsets = self.offsets = pairs.offsets
        self.class_count = len(parent_terms)
        widths = np.diff(offsets)
        self.parent_terms = pack_vectors(compute_log(parent_terms))
        self.starts = compute_offsets(np.repeat(offsets[-1] - widths, widths))
        self.logs = allocate_aligned_zeros(
            count_vectors(len(parent_terms)), int(self.starts[-1]), SIMD_WIDTH
        )
        for i, weight in enumerate(np.broadcast_to(held_out, len(widths)).tolist()):
            table = estimate_conditionals(
                pairs.get_column_counts(i), compute_offsets(np.delete(widths, i)), alpha, weight
            )
            start, stop = self.starts[offsets[i : i + 2]]
            self.logs[:, start:stop] = pack_vectors(
                compute_log(table).reshape(len(parent_terms), -1)
            )

    def iter_terms(self, state_indices: Array) -> Iterator[tuple[slice, FloatArray]]:
        """Yield chunks of rows, each with its terms as (columns, rows, classes)."""
        width = state_indices.shape[1]
        chunk_size = max(16, _MAX_CHUNK_CELLS // (width * self.class_count))
        for start in range(0, len(state_indices), chunk_size):
            chunk = state_indices[start : start + chunk_size]
            cells = np.empty(chunk.size * self.class_count + SIMD_WIDTH)
            tables = self.offsets, self.starts, self.parent_terms, self.logs
            _fill_terms(chunk, *tables, self.class_count, cells)
            terms = cells[:-SIMD_WIDTH].reshape(width, len(chunk), self.class_count)
            yield slice(start, start + chunk_size), terms

    def get_logs(self, state_indices: Array, classes: IntArray) -> FloatArray:
        """Return the addends of the terms under one class per row, as (rows, parents, columns).

        The diagonal holds log h(c, x_i).
        """
        columns = np.arange(state_indices.shape[1])
        vectors, lanes = np.divmod(classes[:, None], SIMD_WIDTH)
        shifts = (columns > columns[:, None]) * np.diff(self.offsets)[:, None]
        starts = self.starts[state_indices] + vectors * self.logs.shape[1]
        entries = starts[:, :, None] + state_indices[:, None] - shifts
        entries[:, columns, columns] = 0
        logs = self.logs.take(entries * SIMD_WIDTH + lanes[:, None])
        logs[:, columns, columns] = self.parent_terms[vectors, state_indices, lanes]
        return logs


@kernel(
    lambda state_indices, *rest: (
        SIMD_WIDTH * state_indices.size * state_indices.shape[1] * len(rest[3])
    )
)
def _fill_terms(
    state_indices: Array,
    offsets: IntArray,
    starts: IntArray,
    parent_terms: FloatArray,
    logs: FloatArray,
    class_count: int,
    cells: FloatArray,
) -> None:
    """Write the terms without padding. Later stores overwrite the lanes past a row's last class."""
    row_count, width = state_indices.shape
    for vector in range(len(logs) - 1, -1, -1):
        parent_table, table = parent_terms[vector], logs[vector]
        for parent in range(width):
            parent_width = offsets[parent + 1] - offsets[parent]  # its table omits its own states
            for i in range(row_count):
                start, row = starts[state_indices[i, parent]], state_indices[i]
                total = load_vector(parent_table, row[parent])
                for j in range(parent):
                    total += load_vector(table, start + row[j])
                for state_index in row[parent + 1 :]:
                    total += load_vector(table, start - parent_width + state_index)
                cell = (parent * row_count + i) * class_count + vector * SIMD_WIDTH
                store_vector(cells[cell : cell + SIMD_WIDTH], 0, total)

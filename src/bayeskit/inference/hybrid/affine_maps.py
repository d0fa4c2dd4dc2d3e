"""Affine functions of a block's inputs, evaluated in many rows of a table."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.addresses import list_addresses
from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.column_gather import gather_column
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.parallel import BLOCK_CELLS, map_rows
from bayeskit._runtime.scalar_loop import scalar_range

_COLUMN_OVERHEAD_CELLS = 1000
_SEGMENT_ROWS = 2048  # long enough for the processor to prefetch a column, and within its cache


class BlockInputs(NamedTuple):
    """The values of `Block.inputs`: some `rows` of a column for each."""

    columns: Sequence[FloatArray] | FloatArray
    rows: IntArray

    def apply_maps(self, maps: FloatArray, *, use_magnitudes: bool = False) -> FloatArray:
        """Return `maps` of shape (..., 1 + inputs) applied to each row, with shape (..., rows).

        With `use_magnitudes`, they are applied to the absolute values of the inputs.
        """
        flat_maps = np.ascontiguousarray(maps.reshape(-1, maps.shape[-1]))
        values = np.empty((len(flat_maps), len(self.rows)))
        addresses, rows = list_addresses(self.columns), np.ascontiguousarray(self.rows, np.int64)
        _evaluate_maps(flat_maps, addresses, rows, use_magnitudes, np.empty(_SEGMENT_ROWS), values)
        return values.reshape(*maps.shape[:-1], len(rows))

    def fill_rows(
        self, results: FloatArray, compute: Callable[[BlockInputs], FloatArray], map_count: int
    ) -> None:
        """Fill the last axis of `results` by `compute`, in parts of the rows and on threads."""

        def fill_partition(blocks: list[slice]) -> None:
            for first in range(blocks[0].start, blocks[-1].stop, step):
                rows = slice(first, min(first + step, blocks[-1].stop))
                results[..., rows] = compute(BlockInputs(self.columns, self.rows[rows]))

        step = max(BLOCK_CELLS // max(map_count, 1), 16)  # the inputs are not copied
        width, overhead = map_count + len(self.columns), _COLUMN_OVERHEAD_CELLS * len(self.columns)
        list(
            map_rows(
                fill_partition, len(self.rows), width, description="Answering", overhead=overhead
            )
        )


@kernel(lambda maps, _, rows, *__: maps.size * len(rows))
def _evaluate_maps(
    maps: FloatArray,
    addresses: IntArray,
    rows: IntArray,
    use_magnitudes: bool,
    segment: FloatArray,
    values: FloatArray,
) -> None:
    """Fill `values`, by adding one input at a time. `segment` is workspace."""
    for start in range(0, len(rows), _SEGMENT_ROWS):
        count, offset = min(_SEGMENT_ROWS, len(rows) - start), np.uint64(start)
        for m in range(len(maps)):
            for i in range(count):
                values[m, offset + np.uint64(i)] = maps[m, 0]
        run, is_consecutive = rows[start : start + count], True
        for i in range(count):
            is_consecutive &= run[i] == run[0] + i
        for j in range(len(addresses)):
            gather_column(addresses[j, 0], addresses[j, 1], run, is_consecutive, segment)
            for i in scalar_range(count if use_magnitudes else 0):
                segment[i] = abs(segment[i])
            for m in range(len(maps)):
                coefficient = maps[m, j + 1]
                for i in range(count if coefficient else 0):
                    values[m, offset + np.uint64(i)] += coefficient * segment[i]

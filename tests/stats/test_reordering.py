"""Reordering a statistic's columns equals counting the reordered table."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.sparse_counts import SparseCounts
from bayeskit.stats.comoments import Comoments
from bayeskit.stats.moments import Moments
from bayeskit.stats.pair_counts import PairCounts
from bayeskit.stats.sketches import ValueSketches
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.token_counts import OccurrenceCounts, PresenceCounts

SIZES = np.array([2, 0, 4, 0, 0, 3])  # 0 for a numeric column
FACTORIES = {
    "states": StateCounts,
    "pairs": PairCounts,
    "moments": Moments,
    "comoments": Comoments,
    "sketches": lambda schema, count: ValueSketches(schema, count, np.array(schema.names) != "3"),
    "occurrences": lambda schema, count: OccurrenceCounts(count, len(SIZES)),
    "presences": lambda schema, count: PresenceCounts(count, len(SIZES), 0.5),
}


def count_table(create_statistic, order):
    """Return an empty statistic and a filled one, for the table with its columns in `order`."""
    random, sizes = np.random.default_rng(0), SIZES[order]
    values = random.random((50, len(SIZES)))[:, order]
    states = (values[:, sizes > 0] * (sizes[sizes > 0] + 1)).astype(np.uint32)
    values[values < 0.2] = np.nan
    schema = Schema(
        [str(j) for j in order],
        np.where(sizes > 0, ColumnType.CATEGORICAL, ColumnType.NUMERIC),
        {j: tuple(range(size)) for j, size in enumerate(sizes) if size},
    )
    offsets, columns = np.arange(51) * len(SIZES), np.tile(np.arange(len(SIZES)), 50)
    batch = EncodedBatch(
        slice(0, 50),
        np.ascontiguousarray(states + schema.offsets[:-1], np.uint32),
        np.ascontiguousarray(values[:, sizes == 0]),
        sparse_counts=SparseCounts.from_arrays(offsets, columns, values.ravel()),
    )
    filled = create_statistic(schema, 2)
    filled.update_statistics(batch, np.arange(50, dtype=np.uint32) % 2, random.random(50))
    return create_statistic(schema, 2), filled


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", FACTORIES)
def test_copy_reordered_equals_recount(name, seed):
    order = np.random.default_rng(seed).permutation(len(SIZES))
    _, original = count_table(FACTORIES[name], np.arange(len(SIZES)))
    actual, expected = count_table(FACTORIES[name], order)
    actual.copy_reordered(original, order.argsort())
    assert actual.to_arrays().keys() == expected.to_arrays().keys()
    for key, array in expected.to_arrays().items():
        select_valid = np.tril if key == "products" else np.asarray
        assert_allclose(select_valid(actual.to_arrays()[key]), select_valid(array), atol=1e-12)

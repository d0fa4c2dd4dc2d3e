"""The lookup of integer states by subtraction."""

import numpy as np
import pytest

from bayeskit.data.integer_ranges import IntegerLookup


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_extreme_integers_are_unseen(dtype):
    lookup = IntegerLookup.from_states([[5, 6], [-3, -2]], np.array([0, 3]))
    limits = np.iinfo(np.int64)
    rows = [[5, -2], [limits.min] * 2, [limits.max] * 2, [2**32 + 5, 2**32 - 3], [6, -3]]
    indices, is_unseen = lookup.find_state_indices(np.array(rows, dtype))
    assert indices.tolist() == [[0, 4], [2, 5], [2, 5], [2, 5], [1, 3]]
    assert is_unseen.sum(axis=0).tolist() == [3, 3]


@pytest.mark.parametrize("width", [1, 3, 63, 64, 65, 150])
@pytest.mark.parametrize("step", [1, 3])
def test_matches_search_of_states_at_any_width(either_mode, width, step):
    random = np.random.default_rng(width)
    states = [[*range(low, low + 4 * step, step)] for low in random.integers(-3, 3, width).tolist()]
    lookup = IntegerLookup.from_states(states, 5 * np.arange(width))
    rows = random.integers(-4, 12, (7, width)).astype(float)
    rows[random.random(rows.shape) < 0.1] = np.nan
    positions = np.array(
        [
            [[*known, value].index(value) for known, value in zip(states, row, strict=True)]
            for row in rows.tolist()
        ]
    )
    indices, is_unseen = lookup.find_state_indices(rows)
    assert indices.tolist() == (positions + 5 * np.arange(width)).tolist()
    assert is_unseen.tolist() == ((positions == 4) & ~np.isnan(rows)).tolist()

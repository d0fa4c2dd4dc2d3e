import numpy as np
import pytest

from bayeskit.networks.parameter_learning.regression import estimate_regressions
from bayeskit.stats.group_moments import GroupMoments


def test_rounding_of_responsibilities_does_not_pool_a_group_of_two_rows():
    values, groups = np.array([[0.0], [2], [10], [12], [14]]), np.array([0, 0, 1, 1, 1])
    responsibilities = np.array([1, 1 - 1e-15, 1, 1, 1])
    moments = GroupMoments.from_rows(values, groups, 2, responsibilities, responsibilities)
    assert estimate_regressions(moments).intercepts == pytest.approx([1, 12])

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeskit.io.column_names import deduplicate_names, find_names


@pytest.mark.parametrize(
    ("requested", "names", "indices"),
    [
        (["b", "a", "z"], ["a", "b"], [1, 0, None]),
        ([" caf\u00e9"], ["x", "cafe\u0301 "], [1]),
        (["age"], ["AGE", "age"], [1]),
        (["age", "age"], ["x", "AGE"], [1, 1]),
        (["age"], ["AGE", "Age"], [None]),
        (["x", "X"], ["x"], [0, None]),
        (["ab", "AB"], ["Ab"], [None, None]),
    ],
)
def test_matches_exact_name_before_other_case(requested, names, indices):
    assert find_names(requested, names) == indices


def test_generated_names_avoid_existing_names():
    names = deduplicate_names(["x", "", " x ", "x_2", "column_2", "x"])
    assert names == ["x", "column_2_2", "x_3", "x_2", "column_2", "x_4"]


@given(st.lists(st.sampled_from(["", "a", "a_2", "a_3", "column_1", "column_2", "column_1_2"])))
def test_deduplicated_names_are_unique(header):
    assert len(set(deduplicate_names(header))) == len(header)


def test_finding_names_does_not_import_polars():
    code = "import sys, bayeskit.io.column_names; assert 'polars' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

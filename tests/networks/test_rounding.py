import io

import numpy as np
import pytest

import bayeskit as bk


def build_root(row):
    return bk.Network({"d": range(len(row))}, {}, {"d": row})


@pytest.mark.parametrize(
    "row",
    [
        [0.001, 0.98],
        [0.5, 0.485],
        [0.1, 0.88],
        [0.9999, 0.001],
        [0.3333, 0.3333, 0.333],
        [0, 0, 1.01],
    ],
)
def test_rejects_sum_that_rounding_does_not_explain(row):
    with pytest.raises(bk.InputError, match=r"'d' sums to .* rounding does not explain"):
        build_root(row)


@pytest.mark.parametrize("template", ["{:.2f}", "{:.3f}", "{:.5f}", "{:.2g}", "{:.3g}", "{:.5g}"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rescales_rounded_distributions(template, dtype):
    random = np.random.default_rng(0)
    for width in (2, 3, 4, 9):
        exact = random.dirichlet(np.full(width, 0.4), 300)
        rounded = np.array([[float(template.format(p)) for p in row] for row in exact], dtype)
        rounded = rounded[abs(rounded.sum(axis=1) - 1) < 0.0199]
        states = {"a": range(len(rounded)), "b": range(width)}
        tables = {"a": np.full(len(rounded), 1 / len(rounded)), "b": rounded}
        table = bk.Network(states, {"b": ["a"]}, tables).tables["b"]
        np.testing.assert_allclose(table.sum(axis=1), 1)


def test_rescales_negligible_difference():
    assert build_root([0.123456789, 0.8765429]).tables["d"].sum() == pytest.approx(1, abs=1e-15)


def test_file_warns_with_line_and_row():
    text = b"""variable a { type discrete [2] { x, y }; }
    variable b { type discrete [2] { x, y }; }
    probability (a) { table 0.5, 0.5; }
    probability (b | a) { (x) 0.5, 0.5; (y) 0.001, 0.98; }"""
    with pytest.warns(bk.BayeskitWarning, match=r"line 4: .*'b', at a = 'y', sums to 0\.981"):
        net = bk.read_network(io.BytesIO(text))
    assert net.tables["b"][1, 0] == pytest.approx(1 / 981)

"""The worked steps of EM against published values and the fitted parameters."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeskit as bk
from bayeskit.derivation.notation import format_digits
from tests.mixtures.samples import draw_blobs, each_covariance_type, ignore_non_convergence
from tests.samples import make_mixed_table
from tests.serialization.test_gaussian_mixture import VERSION_1_FILE

pytestmark = ignore_non_convergence
TOSSES = {"y": [1, 1, 0, 1, 0, 0, 1, 0, 1, 1]}


def fit_three_coins(pi, p, q):
    start = {"weights_init": [pi, 1 - pi], "probabilities_init": {"y": {1: [p, q]}}}
    return bk.LatentClass(2, alpha=0, **start).fit(TOSSES)


def extract_last_m_step(text):
    return text.rpartition("M step")[2].partition("Result")[0]


def test_trace_matches_watermelon_example(shared):
    X = bk.read_table(next(shared.rglob("watermelon4.0.csv")))
    settings = {"means_init": X[[5, 21, 26]], "precisions_init": [10 * np.eye(2)] * 3}
    text = bk.GaussianMixture(3, weights_init=[1 / 3] * 3, **settings).fit(X).explain(X).to_text()
    for line in (
        r"1 +0.333333 +\(0.403, 0.237\) +\(\(0.1, 0\), \(0, 0.1\)\)",
        r"Log-likelihood: .* = 3.8110",
        r"1 +\(0.697, 0.46\) +\S+ +0.218751 +0.404372 +0.376876",
        r"π_1 = 10.8312/30 = 0.361041",
        r"μ_1 = .* = \(0.490912, 0.251019\)",
        r"π_2 = .* = 0.323263",
        r"π_3 = .* = 0.315696",
        r"Log-likelihood: .* = 32.145\n",
    ):
        text = text[re.search(line, text).end() :]


@pytest.mark.parametrize(
    ("start", "end"),
    [((0.5, 0.5, 0.5), (0.5, 0.6, 0.6)), ((0.4, 0.6, 0.7), (0.4064, 0.5368, 0.6432))],
)
def test_matches_three_coins_example(start, end):
    """Li Hang, Statistical Learning Methods, example 9.1."""
    model = fit_three_coins(*start)
    actual = [model.weights_[0], *model.probabilities_["y"][:, 1]]
    assert_allclose(actual, end, atol=5e-5)
    assert all(
        f"= {format_digits(x)}" in extract_last_m_step(repr(model.explain(TOSSES))) for x in actual
    )


@each_covariance_type
def test_displayed_equations_hold(covariance_type):
    X, weights = [[0], [2], [3], [7], [8], [10]], [1, 2, 1, 1, 0.5, 1]
    model = bk.GaussianMixture(2, covariance_type=covariance_type, random_state=0).fit(
        X, None, weights
    )
    lines = [line for line in repr(model.explain(X, weights)).splitlines() if " = " in line]
    sums = [re.split(" = |: ", line)[1:] for line in lines if not re.search("_[ic]", line)]
    assert len(sums) > 20
    for sides in sums:
        sides = (re.sub(r"ln (\S+)", r"log(\1)", side) for side in sides)
        code = (side.replace("×", "*").replace("²", "**2") for side in sides)
        values = [eval(side, {"log": np.log}) for side in code]
        assert_allclose(values, values[-1], rtol=1e-4)


@each_covariance_type
@pytest.mark.parametrize("reg_covar", [None, 0.1])
def test_gaussian_trace_ends_at_fitted_parameters(covariance_type, reg_covar, tmp_path):
    X = np.r_[draw_blobs(40, 2, gap=3, missing_rate=0.1)[0], np.full((5, 2), 99.0)]
    model = bk.GaussianMixture(
        [2, 3], covariance_type=covariance_type, reg_covar=reg_covar, n_init=2, max_iter=4
    )
    text = repr(model.fit(X).explain(X, steps=4))
    for array in (model.weights_, model.means_, model.covariances_):
        assert all(format_digits(x) in extract_last_m_step(text) for x in array.flat)
    assert ("variance floor" in text) == (reg_covar is None and covariance_type != "tied")
    bk.save(model, tmp_path / "model")
    assert repr(bk.load(tmp_path / "model").explain(X, steps=4)) == text


def test_latent_trace_ends_at_fitted_parameters(tmp_path):
    frame = make_mixed_table(0)[0].assign(note=["oak elm", "cod", None] * 20)
    model = bk.LatentClass(3, text=["note"], n_init=3, max_iter=3, random_state=None).fit(frame)
    text = repr(model.explain(frame, steps=3))
    rows = {"μ_c(mass)": model.means_["mass"], "σ²_c(length)": model.variances_["length"]}
    rows["P(shape = flat | c)"] = model.probabilities_["shape"][:, 0]
    for name, values in rows.items():
        [line] = (line for line in extract_last_m_step(text).splitlines() if name in line)
        assert re.findall(r"= ([-\d.e]+)", line) == [*map(format_digits, values)]
    bk.save(model.set_params(alpha=5), tmp_path / "model")
    assert repr(model.explain(frame, steps=3)) == text
    assert repr(bk.load(tmp_path / "model").explain(frame, steps=3)) == text


def test_truncates_long_tables_and_runs():
    X = draw_blobs(3_000, gap=1)[0]
    text = repr(bk.GaussianMixture(3, tol=0, random_state=0).fit(X).explain(X, steps=1, rows=6))
    assert len(text.splitlines()) < 80
    assert all(part in text for part in ("\n     3000 ", "All 100 rounds", "not converged"))


@pytest.mark.parametrize("output_format", ["text", "markdown", "latex", "html"])
def test_escapes_labels_in_chinese_output(output_format):
    X = {"<b>&": [*"好坏好坏好好"], "n": [0.5, 1.5, 2.5, 8.5, 9.5, 7.5]}
    text = bk.LatentClass().fit(X).explain(X, language="zh").render(output_format)
    assert "第" in text
    assert "likelihood" not in text
    assert ("<b>&" in text) == (output_format == "text")


def test_explain_rejects_invalid_input():
    X = draw_blobs(40)[0]
    for model in (bk.GaussianMixture(2).fit(X), bk.LatentClass().fit(X)):
        for rows, options, message in (
            (X[1:], {}, "do not repeat the fit"),
            (X, {"steps": -1}, "steps must be"),
            (X, {"language": "fr"}, "language must be"),
        ):
            with pytest.raises(bk.InputError, match=message):
                model.explain(rows, **options)
    with pytest.raises(bk.InputError, match="at most 30"):
        bk.GaussianMixture().fit(np.eye(31)).explain(np.eye(31))
    with pytest.raises(bk.InputError, match="fit it again"):
        bk.load(VERSION_1_FILE).explain([[0, 0]])


@pytest.mark.parametrize(
    ("probabilities_init", "message"),
    [
        ([0.5], "must be {column"),
        ({"z": {1: [0.5, 0.5]}}, "'z'"),
        ({"y": {2: [0.5, 0.5]}}, "none of its states"),
        ({"y": {1: [0.5]}}, "shape"),
        ({"y": {1: [0.5, 1.5]}}, "sum to 1"),
        ({"x": {1: [0.5, 0.5]}}, "not categorical"),
    ],
)
def test_rejects_invalid_probabilities_init(probabilities_init, message):
    with pytest.raises(bk.InputError, match=message):
        bk.LatentClass(probabilities_init=probabilities_init).fit(
            TOSSES | {"x": np.linspace(0, 1, 10)}
        )


def test_saves_initial_parameters(tmp_path):
    bk.save(model := fit_three_coins(0.4, 0.6, 0.7), tmp_path / "model")
    assert repr(bk.load(tmp_path / "model").explain(TOSSES)) == repr(model.explain(TOSSES))

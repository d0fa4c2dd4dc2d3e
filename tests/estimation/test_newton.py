"""Newton's method for common SciPy families, against the general search and SciPy's `fit`."""

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.estimation.likelihood import scipy_families
from bayeskit.estimation.likelihood.newton import NEWTON_FAMILIES


def fit_by_general_search(family, x, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(scipy_families, "NEWTON_FAMILIES", ())
        return bk.maximum_likelihood(family, x)


@pytest.mark.parametrize(
    ("name", "size", "unit"),
    [
        *((name, 300, 1e-9) for name in sorted(NEWTON_FAMILIES)),
        *((name, 2500, 1e9) for name in ("logistic", "weibull_min")),
    ],
)
def test_matches_general_search_without_calling_it(name, size, unit, monkeypatch):
    family = getattr(stats, name)
    shapes = [0.2 if name.startswith("gen") else 2.5] * family.numargs
    x = unit * family.rvs(*shapes, size=size, random_state=0)
    expected = fit_by_general_search(family, x, monkeypatch)
    monkeypatch.delattr(scipy_families, "_search_family")
    actual = bk.maximum_likelihood(family, x)
    assert actual.log_likelihood == pytest.approx(family.logpdf(x, **actual.estimate).sum())
    assert actual.log_likelihood >= expected.log_likelihood - 1e-8
    assert actual.standard_error == pytest.approx(expected.standard_error, rel=1e-3, abs=0)


@pytest.mark.slow
def test_rejects_light_tails_for_student_t():
    with pytest.raises(bk.InputError, match="likelihood"):
        bk.maximum_likelihood(stats.t, np.linspace(0, 1, 100))


@pytest.mark.parametrize("name", ["logistic", "weibull_min"])
def test_rejects_constant_sample(name):
    with pytest.raises(bk.InputError, match="likelihood"):
        bk.maximum_likelihood(getattr(stats, name), [3.0] * 50)


@pytest.mark.parametrize("name", ["logistic", "cauchy"])
def test_estimate_is_shift_equivariant(name):
    family = getattr(stats, name)
    x = family.rvs(size=200, random_state=0)
    expected = bk.maximum_likelihood(family, x).estimate
    for shift in (1e5, 1e9):
        actual = bk.maximum_likelihood(family, x + shift).estimate
        assert actual["loc"] - shift == pytest.approx(expected["loc"], abs=1e-4)
        assert actual["scale"] == pytest.approx(expected["scale"], rel=1e-4)

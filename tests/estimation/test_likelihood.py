import itertools
import math
from fractions import Fraction as F

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bayeskit as bk

X = np.random.default_rng(0).gamma(2.5, 3, 200)


def compute_normal_log_likelihood(mu, sd, x):
    return -len(x) * math.log(sd) - ((x - mu) ** 2).sum() / (2 * sd**2)


def compute_logistic_log_likelihood(b, data):
    z = b[0] + b[1] * data[0]
    return data[1] * z - np.logaddexp(0, z)


def test_closed_forms_agree_with_scipy():
    bernoulli = bk.maximum_likelihood("bernoulli", [1] * 8 + [0, None, 0])
    assert (bernoulli.estimate, bernoulli.standard_error) == (0.8, pytest.approx(0.016**0.5))
    assert bernoulli.log_likelihood == pytest.approx(math.log(0.8**8 * 0.2**2))
    assert "8/10" in bernoulli.explain().to_text()
    assert bk.maximum_likelihood("bernoulli", [1, 1]).standard_error is None
    assert bk.maximum_likelihood("categorical", [*"abaa?"]).estimate == {"a": 0.75, "b": 0.25}

    counts = bk.maximum_likelihood("poisson", X.round())
    assert counts.log_likelihood == pytest.approx(
        stats.poisson(X.round().mean()).logpmf(X.round()).sum()
    )
    gaussian = bk.maximum_likelihood("normal", X)
    assert gaussian.estimate == pytest.approx({"mean": X.mean(), "variance": X.var()})
    assert gaussian.log_likelihood == pytest.approx(stats.norm(X.mean(), X.std()).logpdf(X).sum())
    exact = bk.maximum_likelihood("normal", [F(1), 2, 4]).estimate
    assert exact == {"mean": F(7, 3), "variance": F(14, 9)}

    rows = X.reshape(-1, 4)
    multivariate = bk.maximum_likelihood("multivariate_normal", rows * [1, 1e-9, 1e9, 1])
    fitted = stats.multivariate_normal(rows.mean(0), np.cov(rows.T, ddof=0))
    assert multivariate.log_likelihood == pytest.approx(fitted.logpdf(rows).sum())
    assert multivariate.estimate["covariance"][1, 2] == pytest.approx(fitted.cov[1, 2])
    for result in (bernoulli, counts, gaussian, multivariate):
        assert result.explain().to_latex().isascii()
        assert "极大似然估计" in result.explain("zh").to_text()
        assert "log-likelihood" in repr(result)


def test_selects_best_candidate():
    best = bk.maximum_likelihood("bernoulli", [1, 1, 0], candidates=[F(1, 3), F(2, 3), 1])
    assert (best.estimate, best.log_likelihood) == (F(2, 3), pytest.approx(math.log(4 / 27)))
    assert "4/27" in best.explain().to_text()
    assert bk.maximum_likelihood("poisson", [2, 4], candidates=range(6)).estimate == 3
    named = {"narrow": {"mu": 7, "sd": 1}, "wide": {"mu": 7, "sd": 5}}
    assert (
        bk.maximum_likelihood(compute_normal_log_likelihood, X, candidates=named).estimate == "wide"
    )
    with pytest.warns(bk.BayeskitWarning, match="equally likely"):
        bk.maximum_likelihood("bernoulli", [1, 0], candidates=[0.25, 0.75])
    with pytest.raises(bk.ImpossibleEvidence):
        bk.maximum_likelihood("bernoulli", [1, 0], candidates=[0, 1])


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e-12, 0), (1e12, 0), (1, 1e9)])
def test_search_matches_closed_form_in_any_units(unit, shift):
    x = X * unit + shift
    errors = np.array([1, 0.5**0.5]) * x.std() / len(x) ** 0.5
    for result in (
        bk.maximum_likelihood(compute_normal_log_likelihood, x, start={"mu": 0, "sd": 1}),
        bk.maximum_likelihood(stats.norm, x),
    ):
        differences = np.subtract([*result.estimate.values()], [x.mean(), x.std()])
        assert abs(differences / errors).max() < 1e-4
        np.testing.assert_allclose([*result.standard_error.values()], errors, rtol=1e-3)


@pytest.mark.parametrize("name", ["gamma", "weibull_min", "lognorm", "pareto", "t", "uniform"])
def test_likelihood_is_at_least_that_of_scipy_fit(name):
    family = getattr(stats, name)
    result = bk.maximum_likelihood(family, [*X, None])
    scipy_estimate = family.fit(X, **({} if "loc" in result.estimate else {"floc": 0}))
    assert result.log_likelihood == pytest.approx(family.logpdf(X, **result.estimate).sum())
    assert result.log_likelihood >= family.logpdf(X, *scipy_estimate).sum() - 1e-8


def test_boundary_maximum_has_no_standard_error():
    heads = bk.maximum_likelihood(lambda p, n: n * math.log(p), 8, bounds=(0, 1))
    assert (heads.estimate, heads.standard_error) == (1, None)
    maximum = bk.maximum_likelihood(lambda t, x: stats.uniform.logpdf(x, 0, t), [1, 4.5], start=9)
    assert (maximum.estimate, maximum.standard_error) == (pytest.approx(4.5), None)
    binomial = bk.maximum_likelihood(stats.binom, [1, 2, 6], fixed={"n": 10})
    assert binomial.estimate == pytest.approx({"p": 0.3})


def test_warns_about_curved_ridge():
    with pytest.warns(bk.BayeskitWarning, match="flat"):
        bk.maximum_likelihood(lambda p, x: -((x - p[0] * p[1]) ** 2), X, start=[1, 2])


@pytest.mark.parametrize(
    ("family", "data", "options", "message"),
    [
        ("normal", [0.1] * 3, {}, "unbounded"),
        ("multivariate_normal", np.c_[X, 2 * X + 1], {}, "unbounded"),
        ("multivariate_normal", [[1, 2], [None, 3]], {}, "column 0 is empty"),
        (
            compute_normal_log_likelihood,
            np.array([3.0, 3]),
            {"start": {"mu": 0, "sd": 1}},
            "unbounded",
        ),
        (compute_normal_log_likelihood, np.zeros(1), {"start": {"mu": 0, "sd": 1}}, "unbounded"),
        (stats.gamma, [3, 3], {}, "unbounded"),
        (lambda t: np.log(t), None, {"start": 1}, "rises without end"),
        (lambda t: -np.exp(-t), None, {"start": 1}, "no single maximum"),
        (compute_logistic_log_likelihood, (X, X > 6), {"start": [0, 0]}, "no single maximum"),
        (lambda p, x: -((x - p.sum()) ** 2), X, {"start": [1, 2]}, "no single maximum"),
        (stats.binom, [1, 2, 6], {}, "whole numbers"),
        (stats.gamma, [1, -2], {}, "the likelihood is 0"),
        (lambda t: math.nan, None, {"start": 1}, "not a number"),
        (lambda t: None, None, {"start": 1}, "must return a number"),
        (compute_normal_log_likelihood, X, {}, "start="),
        (compute_normal_log_likelihood, X, {"bounds": (1, 0)}, "below"),
        ("poisson", [None], {}, "no observations"),
        ("poisson", [-1], {}, "whole numbers"),
        ("cauchy", X, {}, "must be one of"),
        (stats.norm(), X, {"start": 1}, "must be a function"),
    ],
)
def test_rejects_likelihood_without_maximum(family, data, options, message):
    with pytest.raises((bk.InputError, bk.ImpossibleEvidence), match=message):
        bk.maximum_likelihood(family, data, **options)


def test_propagates_error_from_user_function():
    with pytest.raises(ValueError, match="broadcast"):
        bk.maximum_likelihood(lambda p, x: x - p, X, start=[1, 2])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_rejects_collinear_columns(seed):
    random = np.random.default_rng(seed)
    u = random.normal(size=len(X))
    design = np.c_[np.ones(len(X)), u, 3 * u + 1]
    with pytest.raises(bk.InputError, match=r"no single maximum|unbounded"):
        bk.maximum_likelihood(lambda b: -((X - design @ b) ** 2), start=random.normal(size=3))


def compute_standard_errors(family, x, estimate):
    names, maximum = [*estimate], np.array([*estimate.values()])
    steps = np.diag(maximum * 1e-4)

    def compute_log_likelihood(theta):
        return family.logpdf(x, **dict(zip(names, theta, strict=True))).sum()

    def compute_second_difference(u, v):
        corners = itertools.product((1, -1), repeat=2)
        return sum(s * t * compute_log_likelihood(maximum + s * u + t * v) for s, t in corners) / 4

    information = [[-compute_second_difference(u, v) for u in steps] for v in steps]
    return abs(maximum) * 1e-4 * np.linalg.inv(information).diagonal() ** 0.5


NONSMOOTH = {  # families whose maximum is not differentiable, with example shapes
    "uniform": (),
    "laplace": (),
    "pareto": (3,),
    "loglaplace": (3,),
    "laplace_asymmetric": (1.5,),
    "triang": (0.3,),
    "truncexpon": (4,),
    "truncpareto": (2, 5),
    "loguniform": (2, 5),
    "erlang": (3,),
}
SMOOTH = ["norm", "lognorm", "expon", "halfnorm", "rayleigh", "powerlaw", "invgauss", "gamma"]
SMOOTH += ["beta", "logistic", "gumbel_r", "gumbel_l", "halflogistic", "halfcauchy"]


def compute_scipy_log_likelihood(family, x, estimate):
    fixed = {f"f{p}": v for p, v in [("loc", 0), ("scale", 1)] if p not in estimate}
    return -family.nnlf(family.fit(x, **fixed), x)


@pytest.mark.parametrize("name", [*SMOOTH, "weibull_min", "cauchy", "genextreme", "fisk"])
@pytest.mark.parametrize("n", [50, 2_501])
def test_smooth_family_matches_scipy_and_observed_information(name, n):
    family, x = getattr(stats, name), np.random.default_rng(n).beta(3, 6, n)
    result = bk.maximum_likelihood(family, x)
    assert result.log_likelihood == pytest.approx(family.logpdf(x, **result.estimate).sum())
    assert result.log_likelihood >= compute_scipy_log_likelihood(family, x, result.estimate) - 1e-8
    errors = compute_standard_errors(family, x, result.estimate)
    np.testing.assert_allclose([*result.standard_error.values()], errors, rtol=5e-3)


@pytest.mark.parametrize("name", NONSMOOTH)
@pytest.mark.parametrize("seed", range(3))
def test_closed_form_finds_nonsmooth_maximum(name, seed):
    family = getattr(stats, name)
    x = family.rvs(*NONSMOOTH[name], size=80 + seed, random_state=seed)
    result = bk.maximum_likelihood(family, x)
    assert result.log_likelihood == pytest.approx(family.logpdf(x, **result.estimate).sum())
    assert result.standard_error is None
    if name == "erlang":  # SciPy lets its shape be a fraction
        log_likelihoods = [family.logpdf(x, a, 0, x.mean() / a).sum() for a in range(1, 20)]
        assert result.estimate["a"] == 1 + np.argmax(log_likelihoods)
    else:
        assert (
            result.log_likelihood >= compute_scipy_log_likelihood(family, x, result.estimate) - 1e-8
        )


@pytest.mark.parametrize("n", [20, 100, 3000])
def test_reflected_family_exceeds_likelihood_of_true_parameters(n):
    x = stats.dweibull.rvs(2, 5, 3, size=n, random_state=n)
    result = bk.maximum_likelihood(stats.dweibull, x)
    assert result.log_likelihood >= stats.dweibull.logpdf(x, 2, 5, 3).sum()


@pytest.mark.parametrize(
    ("family", "shape", "n", "seed"),
    [
        *((stats.dgamma, 1.1, 20, seed) for seed in (6, 9, 10, 11, 31)),
        (stats.dgamma, 3, 20, 11),
        (stats.dweibull, 2, 100, 14),
    ],
)
def test_reflected_family_matches_scipy_fit(family, shape, n, seed):
    x = family.rvs(shape, size=n, random_state=seed)
    result = bk.maximum_likelihood(family, x)
    assert result.log_likelihood == pytest.approx(-family.nnlf([*result.estimate.values()], x))
    assert result.log_likelihood >= -family.nnlf(family.fit(x), x) - 1e-8


@pytest.mark.slow
def test_prefers_local_maximum_to_pole():
    x = stats.kappa4.rvs(0.1, 0, size=20, random_state=8)
    maximum = np.array([*bk.maximum_likelihood(stats.kappa4, x).estimate.values()])
    neighbors = maximum + 0.01 * np.random.default_rng(0).normal(size=(50, 4))
    assert min(stats.kappa4.nnlf(point, x) for point in neighbors) > stats.kappa4.nnlf(maximum, x)
    pole = {"h": 1.1, "k": 0.95, "loc": -1.8, "scale": 5.3}  # near where SciPy's fit stops
    with pytest.raises(bk.InputError, match="unbounded"):
        bk.maximum_likelihood(stats.kappa4, x, start=pole)


def test_reciprocal_is_fitted_as_loguniform():
    assert bk.maximum_likelihood(stats.reciprocal, [2, 1, 5]).estimate == {"a": 1, "b": 5}


@pytest.mark.parametrize(
    ("family", "shapes"),
    [(stats.truncnorm, (-1.1, 2.7)), (stats.truncweibull_min, (2.5, 0.2, 1.7))],
)
def test_truncated_support_equals_sample_range(family, shapes):
    x = family.rvs(*shapes, size=300, random_state=1)
    result = bk.maximum_likelihood(family, x)
    assert family.support(**result.estimate) == pytest.approx((x.min(), x.max()))
    assert result.log_likelihood == pytest.approx(family.logpdf(x, **result.estimate).sum())
    assert result.log_likelihood > family.logpdf(x, *shapes).sum()


@pytest.mark.parametrize(
    ("family", "shapes", "fixed"),
    [
        (stats.truncpareto, (-1, 20), {}),
        (stats.truncpareto, (-1, 20), {"scale": 3}),
        (stats.truncpareto, (-1, 20), {"c": 20}),
        (stats.truncpareto, (2, 5), {"b": 2}),
        (stats.truncnorm, (-1, 2), {"scale": 3}),
        (stats.loguniform, (2, 500), {"scale": 3}),
    ],
)
def test_truncated_family_is_fitted_with_fixed_parameters(family, shapes, fixed):
    truth, fixed = family(*shapes, loc=-7, scale=3), {"loc": -7} | fixed
    x = truth.rvs(100, random_state=1)
    result = bk.maximum_likelihood(family, x, fixed=fixed)
    assert result.log_likelihood == pytest.approx(
        family.logpdf(x, **result.estimate, **fixed).sum()
    )
    assert result.log_likelihood > truth.logpdf(x).sum()


def test_custom_family_need_not_broadcast():
    class Exponential(stats.rv_continuous):
        def _logpdf(self, x, rate):
            return math.log(rate) - rate * x

    result = bk.maximum_likelihood(
        Exponential(a=0, name="expon", shapes="rate"), X, fixed={"scale": 1}
    )
    assert result.estimate == pytest.approx({"rate": 1 / X.mean()})


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("n", [1, 30])
def test_validates_column_and_drops_missing_values(container, n):
    x = np.tile(X, n).tolist()
    for family in (stats.gamma, "normal"):
        expected = bk.maximum_likelihood(family, np.array(x)).estimate
        for cells in (x, [*x, math.nan], [*x, None], [None, *x]):
            assert bk.maximum_likelihood(family, container(cells)).estimate == expected
        with pytest.raises(bk.InputError, match="must lie within"):
            bk.maximum_likelihood(family, container([*x, math.nan, -1e101]))
        with pytest.raises(bk.InputError, match="no observations"):
            bk.maximum_likelihood(family, container([math.nan]))


@pytest.mark.parametrize("unit", [1e-90, 1e-18, 1e17, 1e90])
def test_gamma_shape_is_scale_invariant(unit):
    x = np.tile(X, 25)
    shapes = (bk.maximum_likelihood(stats.gamma, x * u).estimate["a"] for u in (1, unit))
    assert next(shapes) == pytest.approx(next(shapes), rel=1e-9)


@pytest.mark.filterwarnings("ignore:The shape parameter of the erlang")
@pytest.mark.parametrize("name", [*SMOOTH, *NONSMOOTH])
def test_rejects_degenerate_or_out_of_support_data(name):
    family = getattr(stats, name)
    with pytest.raises(ValueError, match=r"likelihood|search"):
        bk.maximum_likelihood(family, [0.1] * 3 if "uniform" in name or family.a < 0 else [-1, 0.5])


def test_accepts_shallow_maximum():
    """The likelihood drops by less than 1/2 as the degrees of freedom tend to infinity."""
    x = stats.t.rvs(4, size=40, random_state=40)
    result = bk.maximum_likelihood(lambda p, x: stats.t.logpdf(x, *p), x, start=[2, 0, 1])
    assert result.estimate == pytest.approx(stats.t.fit(x), rel=1e-3)


def test_search_does_not_overshoot_shallow_maximum():
    """The maximum is 0.016 above the normal limit."""
    x = stats.t.rvs(2.7433514990818093, size=20, random_state=np.random.default_rng([3, 20]))
    result = bk.maximum_likelihood(stats.t, x)
    assert [*result.estimate.values()] == pytest.approx(stats.t.fit(x), rel=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 3])
def test_rejects_spurious_maximum_from_rounding(seed):
    """The likelihood increases with dfn, and near 1e13 rounding dominates SciPy's density."""
    x = stats.f.rvs(29, 18, size=20, random_state=np.random.default_rng([seed, 20]))
    with pytest.raises(bk.InputError, match="likelihood"):
        bk.maximum_likelihood(stats.f, x)


def test_finds_shallow_maximum_before_a_ridge():
    """The maximum, at dfn = 58.6, is 0.007 above the limit as dfn tends to infinity."""
    x = stats.f.rvs(29, 18, size=20, random_state=np.random.default_rng([4, 20]))
    limit = stats.f.logpdf(x, *stats.f.fit(x, fdfn=1e5, floc=0)).sum()
    assert bk.maximum_likelihood(stats.f, x).log_likelihood > limit + 0.005


def test_large_offset_preserves_precision():
    x = np.random.default_rng(0).normal(1e9, 1, 200_000)
    x[0] += 1e4
    result = bk.maximum_likelihood("normal", x).estimate
    assert result["variance"] == pytest.approx((x - 1e9).var(), rel=1e-9)
    assert bk.maximum_likelihood("normal", np.append(x, np.nan)).estimate == result
    with pytest.raises(bk.InputError, match="must lie within"):
        bk.maximum_likelihood("normal", np.append(x, np.inf))

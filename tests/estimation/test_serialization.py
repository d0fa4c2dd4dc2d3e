"""Every result survives pickling and deep copying."""

import copy
import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk

X = np.array([2.1, 0.7, 5.3, 3.2, 1.4, 8.0])

RESULT_FACTORIES = {
    "bayes_rule": lambda: bk.bayes_rule(["a", "b"], {"a": "1/3", "b": "1/2"}),
    "bayes_rule in floats": lambda: bk.bayes_rule(["a", "b"], {"a": 0.3, "b": 0.5}),
    "bernoulli": lambda: bk.maximum_likelihood("bernoulli", [1, 0, 1]),
    "categorical": lambda: bk.maximum_likelihood("categorical", [*"aab"]),
    "poisson": lambda: bk.maximum_likelihood("poisson", [1, 4]),
    "normal": lambda: bk.maximum_likelihood("normal", X),
    "multivariate": lambda: bk.maximum_likelihood("multivariate_normal", X.reshape(3, 2)),
    "candidates": lambda: bk.maximum_likelihood(lambda t: -t * t, candidates=[1, 2]),
    "closed form": lambda: bk.maximum_likelihood(stats.gamma, X),
    "search": lambda: bk.maximum_likelihood(lambda t, x: -((x - t) ** 2), X, start=1),
    "beta": lambda: bk.Beta(Fraction(1), 2).update([1, 0]),
    "dirichlet": lambda: bk.Dirichlet({"a": 1, "b": 2}).update(["a"]),
    "gamma": lambda: bk.Gamma(1, 2).update([3]),
    "normal prior": lambda: bk.Normal(0, 2).update(X, sd=1),
    "normal inverse gamma": lambda: bk.NormalInverseGamma(0, 1, 2, 2).update(X),
    "family": lambda: bk.posterior(stats.expon, {"scale": stats.Uniform(a=0, b=9)}, X),
    "joint prior": lambda: bk.posterior(np.sum, stats.multivariate_normal([0], [[1]])),
    "lambda": lambda: bk.posterior(lambda r, x: np.log(r) - r * x, bk.Gamma(1, 1), X),
    "local prior class": lambda: bk.posterior(np.log, stats.make_distribution(stats.gamma)(a=2)),
    "undefined mean": lambda: bk.posterior(lambda t: 0, stats.cauchy()),
}


def copy_by_pickle(result):
    return pickle.loads(pickle.dumps(result))


@pytest.mark.parametrize("name", RESULT_FACTORIES)
def test_copies_equal_the_original(name):
    result = RESULT_FACTORIES[name]()
    for duplicate in (copy_by_pickle(copy_by_pickle(result)), copy.deepcopy(result)):
        assert repr(duplicate) == repr(result)
        if hasattr(result, "explain"):
            assert duplicate.explain("zh").to_text() == result.explain("zh").to_text()
        if hasattr(result, "curves"):
            np.testing.assert_equal(duplicate.curves(), result.curves())
            assert len(duplicate.curves(50)[0].posterior) == 50
            assert (duplicate.map(), duplicate.evidence) == (result.map(), result.evidence)


def test_predictive_needs_a_picklable_log_likelihood():
    from_family, from_lambda = RESULT_FACTORIES["family"](), RESULT_FACTORIES["lambda"]()
    assert copy_by_pickle(from_family).predictive(X) == from_family.predictive(X)
    assert copy.deepcopy(from_lambda).predictive(X) == from_lambda.predictive(X)
    with pytest.raises(bk.InputError, match="at module level"):
        copy_by_pickle(from_lambda).predictive(X)


def test_pickle_keeps_mcmc_samples_and_predictive_distribution():
    pytest.importorskip("emcee")
    posterior = bk.posterior(lambda t: -t * t, stats.norm(), method="mcmc", draws=100)
    np.testing.assert_array_equal(copy_by_pickle(posterior).samples, posterior.samples)
    predictive = bk.NormalInverseGamma(1, 1, 2, 2).predictive()
    assert copy_by_pickle(predictive).stats() == predictive.stats()

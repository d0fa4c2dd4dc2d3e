import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from bayeskit.classifiers.ensemble.stacking import WeightPrior, fit_stacking_weights


def test_weights_match_general_optimizer():
    rng = np.random.default_rng(0)
    y, weights, log_prior = rng.integers(3, size=300), rng.random(300), np.log([0.2, 0.3, 0.5])
    terms = rng.standard_normal((4, 300, 3)) + np.multiply.outer([1, 0.3, 0, -1], np.eye(3)[y])
    prior = WeightPrior(np.full(4, 0.1), 2 * np.eye(4))

    def compute_loss(w):
        logs = log_softmax(log_prior + np.tensordot(w, terms, 1), axis=1)
        return ((w - 0.1) ** 2).sum() - weights @ logs[np.arange(300), y]

    best = minimize(compute_loss, prior.mean, bounds=[(0, None)] * 4)
    actual = fit_stacking_weights(terms, log_prior, y, weights, [prior])
    assert compute_loss(actual) < best.fun + 0.05
    assert actual[3] < 1e-12 < actual[1] < actual[0]


def test_prior_with_higher_evidence_dominates():
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=2000)
    terms = rng.standard_normal((3, 2000, 2)) + np.multiply.outer([1, 0.5, 0.2], np.eye(2)[y])
    vague, wrong = (
        WeightPrior(np.zeros(3), np.eye(3)),
        WeightPrior(np.full(3, 0.5), 1e4 * np.eye(3)),
    )
    actual = fit_stacking_weights(terms, np.log([0.5, 0.5]), y, np.ones(2000), [vague, wrong])
    assert abs(actual - [1, 0.5, 0.2]).max() < 0.1


def test_noise_terms_get_negligible_weight():
    rng = np.random.default_rng(2)
    terms, y = rng.standard_normal((30, 300, 2)), rng.integers(2, size=300)
    prior = WeightPrior(np.full(30, 0.1), np.eye(30))
    assert fit_stacking_weights(terms, np.log([0.5, 0.5]), y, np.ones(300), [prior]).max() < 0.01

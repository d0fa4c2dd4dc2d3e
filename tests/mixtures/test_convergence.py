"""The default stopping rule, against a general optimiser and long runs of plain EM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import norm

import bayeskit as bk
from tests.mixtures.samples import build_initial_settings, draw_blobs, each_covariance_type


def draw_overlapping_rows(row_count=2_000):
    rng = np.random.default_rng(0)
    return (rng.normal(size=row_count) + 2 * (rng.random(row_count) < 0.3))[:, None]


def draw_survey(row_count=600):
    rng = np.random.default_rng(0)
    is_second = rng.random(row_count) < 0.35
    items = rng.random((5, row_count)) < 0.35 + 0.25 * is_second
    table = {f"q{j}": np.where(item, "yes", "no").tolist() for j, item in enumerate(items)}
    table["q0"][:60] = [None] * 60
    words = [["red", "blue", "green"], ["red", "blue", "green", "red"]]
    return table | {
        "age": rng.normal(0.5 * is_second),
        "rating": rng.normal(0.5 * is_second, 3).round(),
        "note": [" ".join(rng.choice(words[index], 4)) for index in is_second.astype(int)],
    }


def test_default_fit_matches_general_optimizer():
    X = draw_overlapping_rows()

    def compute_loss(parameters):
        weight, means, deviations = parameters[0], parameters[1:3], np.exp(parameters[3:])
        return -np.log(norm.pdf(X, means, deviations) @ [1 - weight, weight]).sum()

    bounds = [(0.01, 0.99)] + [(-5, 5)] * 4
    optimum = minimize(compute_loss, [0.3, 0, 2, 0, 0], bounds=bounds, tol=1e-14)
    model = bk.GaussianMixture(2, random_state=0).fit(X)
    assert_allclose(model.history_[-1], -optimum.fun, rtol=0, atol=1e-3)
    assert_allclose(np.sort(model.means_[:, 0]), optimum.x[1:3], atol=0.005)
    assert_allclose(model.history_[-1], len(X) * model.score(X))

    plain = bk.GaussianMixture(2, random_state=0, tol=1e-3).fit(X)
    assert plain.history_[-1] < -optimum.fun - 1
    assert model.history_[: plain.n_iter_] == plain.history_
    assert "Accelerated EM then reaches" in model.explain(X).to_text()


@each_covariance_type
@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_plain_em_gains_nothing_after_default_gaussian_fit(covariance_type, missing_rate):
    X, _ = draw_blobs(600, 2, 2, gap=1.5, missing_rate=missing_rate)
    model = bk.GaussianMixture(2, covariance_type=covariance_type, random_state=0).fit(X)
    history = model.history_
    assert history == sorted(history)
    assert len(history) < 80
    model.set_params(warm_start=True, tol=1e-11, max_iter=5_000).fit(X)
    assert model.history_[-1] - history[-1] < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("smoothing", [0, 1])
def test_default_latent_fit_matches_long_plain_run(smoothing):
    table = draw_survey()
    model = bk.LatentClass(alpha=smoothing, var_prior=smoothing, text=["note"], n_init=1)
    history = list(model.fit(table).history_)
    assert "Accelerated EM then reaches" in model.explain(table).to_text()
    plain_history = model.set_params(tol=1e-11, max_iter=5_000).fit(table).history_
    assert history == sorted(history)
    assert len(history) < len(plain_history) / 2
    assert_allclose(history[-1], plain_history[-1], rtol=0, atol=1e-3)


def test_max_iter_limits_plain_and_accelerated_steps_together():
    with pytest.warns(bk.BayeskitWarning, match="not converged after 10 steps"):
        model = bk.GaussianMixture(2, random_state=0, max_iter=10).fit(draw_overlapping_rows())
    assert not model.converged_


def test_given_start_runs_plain_em():
    X = draw_overlapping_rows()
    settings = build_initial_settings("full", X, 2)
    default, plain = (bk.GaussianMixture(**settings, tol=tol).fit(X) for tol in (None, 1e-3))
    assert default.history_ == plain.history_


def test_bic_compares_converged_fits():
    X = draw_overlapping_rows()
    model = bk.GaussianMixture([1, 2, 3], random_state=0).fit(X)
    assert_allclose(model.bics_[2], bk.GaussianMixture(2, random_state=0).fit(X).bic(X))


@pytest.mark.parametrize("seed", [17, 37])
def test_bic_ignores_spurious_maximum_of_small_table(seed):
    X = np.random.default_rng(seed).normal(size=(30, 1))
    assert bk.GaussianMixture([1, 2, 3], random_state=0).fit(X).n_components_ == 1


def test_unsmoothed_search_can_remove_a_class_with_its_own_state():
    table = {"a": ["x", "y", "z"], "b": ["x", "y", "z"], "c": ["x", "y", "z"]}
    model = bk.LatentClass([2, 3], alpha=0).fit(table, None, [5_000, 5_000, 50])
    assert_allclose(model.weights_ * 10_050, [5_000, 5_000, 50])


def test_bic_selects_count_that_wins_only_after_acceleration():
    rng = np.random.default_rng(4)
    X = (rng.normal(size=2_000) + 2 * (rng.random(2_000) < 0.3))[:1_000, None]
    one, two = (bk.GaussianMixture(count, random_state=0).fit(X) for count in (1, 2))
    plain = bk.GaussianMixture(2, random_state=0, tol=1e-3).fit(X)
    assert two.bic(X) < one.bic(X) < plain.bic(X)
    assert bk.GaussianMixture([1, 2], random_state=0).fit(X).history_ == two.history_


def test_redundant_components_stop_before_rounding_errors_grow():
    X = np.random.default_rng(0).normal(size=(10_000, 2))
    model, rescaled = (bk.GaussianMixture(5, random_state=0) for _ in range(2))
    Y = X * [1e3, 1e-3] + [1e5, 1]
    assert_allclose(model.fit(X).predict_proba(X), rescaled.fit(Y).predict_proba(Y), atol=1e-6)
    assert model.converged_
    assert model.n_iter_ < 100


@pytest.mark.parametrize("seed", [5, 11, 13])
def test_redundant_component_does_not_collapse_onto_few_rows(seed):
    rng = np.random.default_rng(seed)
    X = 3 * rng.normal() + rng.normal(size=(300, 1))
    assert bk.GaussianMixture(3, random_state=0).fit(X).covariances_.min() > 0.01


def test_verbose_reports_accelerated_steps(capsys):
    model = bk.GaussianMixture(2, random_state=0, verbose=1, verbose_interval=1)
    history = model.fit(draw_overlapping_rows(1_000)).history_
    assert f"step {len(history)}: log-likelihood {history[-1]:.10g}" in capsys.readouterr().out


def test_keeps_plain_run_if_acceleration_makes_covariance_singular():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(400, 3)) + 1.8 * (rng.random((400, 1)) < 0.4)).round()
    model = bk.GaussianMixture(3, covariance_type="diag", reg_covar=0, random_state=0)
    assert model.fit(X).history_ == model.set_params(tol=1e-3).fit(X).history_

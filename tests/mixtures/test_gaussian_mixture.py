"""Gaussian mixtures against scikit-learn, a row-by-row reference EM and published values."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayeskit as bk
from bayeskit._runtime import parallel
from bayeskit.mixtures.gaussian.initialization import Initializer
from bayeskit.mixtures.gaussian.model import GaussianMixture
from tests.mixtures.samples import (
    COVARIANCE_TYPES,
    build_initial_settings,
    draw_blobs,
    each_covariance_type,
    ignore_non_convergence,
)

METHODS = ["kmeans", "k-means++", "random", "random_from_data"]
PARAMETERS = ["weights_", "means_", "covariances_"]


def assert_attributes_close(model, reference, names=PARAMETERS, tolerance=1e-8):
    for name in names:
        actual, expected = getattr(model, name), getattr(reference, name)
        assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=name)


def get_covariance_matrices(model):
    count, width = model.means_.shape
    if model.covariance_type in ("full", "tied"):
        return np.broadcast_to(model.covariances_, (count, width, width))
    return np.eye(width) * model.covariances_.reshape(count, 1, -1)


def compute_reference_e_step(model, X):
    """Joint densities, and conditional means and covariances, by row and component."""
    joint = np.tile(model.weights_, (len(X), 1))
    imputed = np.zeros((*joint.shape, X.shape[1]))
    conditional_covariances = np.zeros((*imputed.shape, X.shape[1]))
    for i, c in np.ndindex(joint.shape):
        is_observed = ~np.isnan(X[i])
        mean, covariance = model.means_[c], get_covariance_matrices(model)[c]
        observed_block = covariance[is_observed][:, is_observed]
        slopes = covariance[:, is_observed] @ np.linalg.inv(observed_block)
        imputed[i, c] = mean + slopes @ (X[i] - mean)[is_observed]
        conditional_covariances[i, c] = covariance - slopes @ covariance[is_observed]
        joint[i, c] *= (
            multivariate_normal.pdf(X[i, is_observed], mean[is_observed], observed_block)
            if is_observed.any()
            else 1
        )
    return joint, imputed, conditional_covariances


@ignore_non_convergence
@parametrize_with_checks(
    [GaussianMixture(covariance_type=covariance_type) for covariance_type in ("full", "diag")]
)
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@ignore_non_convergence
@each_covariance_type
@pytest.mark.parametrize(("steps", "width"), [(1, 1), (2, 19), (2, 53), (5, 8), (100, 3)])
def test_matches_scikit_learn_at_each_step(covariance_type, steps, width):
    X, _ = draw_blobs(width=width, gap=2)
    settings = build_initial_settings(covariance_type, X) | {"max_iter": steps, "reg_covar": 0.01}
    model = GaussianMixture(**settings).fit(X)
    reference = mixture.GaussianMixture(**settings).fit(X)
    extras = ["precisions_", "precisions_cholesky_", "n_iter_", "converged_"]
    assert_attributes_close(model, reference, PARAMETERS + extras)
    assert_allclose(model.lower_bounds_, [*reference.lower_bounds_[1:], reference.score(X)])
    for method in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(model, method)(X), getattr(reference, method)(X), atol=1e-8)


@ignore_non_convergence
@pytest.mark.parametrize("steps", [0, 3])
def test_random_initialization_matches_scikit_learn(steps):
    X, _ = draw_blobs()
    settings = {"init_params": "random", "random_state": 3, "reg_covar": 1e-6, "max_iter": steps}
    model, reference = (
        model_type(2, **settings).fit(X)
        for model_type in (GaussianMixture, mixture.GaussianMixture)
    )
    assert_attributes_close(model, reference, [*PARAMETERS, "n_iter_"])


@pytest.mark.slow
@ignore_non_convergence
@each_covariance_type
@pytest.mark.usefixtures("either_mode")
def test_step_with_missing_values_and_weights_is_exact(covariance_type):
    X, _ = draw_blobs(70, 5, gap=2, missing_rate=0.35)
    X[5], weights = np.nan, np.random.default_rng(1).uniform(0.5, 2, len(X))
    model = GaussianMixture(
        **build_initial_settings(covariance_type, X), reg_covar=0, max_iter=2, warm_start=True
    )
    joint, imputed, conditional_covariances = compute_reference_e_step(
        model.fit(X, sample_weight=weights), X
    )
    responsibilities = joint / joint.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(X), responsibilities, atol=1e-10)
    assert_allclose(model.score_samples(X), np.log(joint.sum(axis=1)), atol=1e-10)
    assert_allclose(model.history_[-1], weights @ np.log(joint.sum(axis=1)))
    assert_allclose(model.impute(X), np.einsum("ic,icj->ij", responsibilities, imputed), atol=1e-10)

    responsibilities *= weights[:, None]
    mixing = responsibilities.sum(axis=0) / weights.sum()
    responsibilities /= responsibilities.sum(axis=0)
    means = np.einsum("ic,icj->cj", responsibilities, imputed)
    outer = (imputed - means)[..., None] * (imputed - means)[..., None, :]
    full = np.einsum("ic,icjk->cjk", responsibilities, outer + conditional_covariances)
    diagonals = np.einsum("cjj->cj", full)
    covariances = full, np.tensordot(mixing, full, 1), diagonals, diagonals.mean(axis=1)
    model.set_params(max_iter=1).fit(X, sample_weight=weights)
    assert_allclose(model.weights_, mixing)
    assert_allclose(model.means_, means)
    assert_allclose(
        model.covariances_, covariances[COVARIANCE_TYPES.index(covariance_type)], atol=1e-10
    )


@pytest.mark.parametrize("threshold", [1, 0, -1])
def test_values_missing_at_random_cause_no_bias(threshold):
    """With one incomplete column, a regression gives the maximum (Anderson, 1957)."""
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 500)
    is_observed = X[:, 0] < threshold
    X[~is_observed, 1] = np.nan
    slope, intercept = np.polyfit(*X[is_observed].T, 1)
    mean, covariance = intercept + slope * X[:, 0].mean(), slope * X[:, 0].var()
    model = GaussianMixture([1, 2], random_state=0).fit(X)
    bias = mean - np.nanmean(X[:, 1])
    assert (model.n_components_, model.converged_) == (1, True)
    assert_allclose(model.means_[0, 1], mean, atol=0.05 * bias)
    assert_allclose(model.covariances_[0, 0, 1], covariance, atol=0.05 * bias)
    assert_allclose(model.bics_[1], model.bic(X))


def test_few_complete_rows_do_not_collapse_covariance():
    X, _ = draw_blobs(60, 10, count=1, missing_rate=0.3)
    assert np.linalg.eigvalsh(GaussianMixture().fit(X).covariances_).min() > 1e-3


def test_matches_initial_means_by_name_and_saves_them(tmp_path):
    frame = pl.DataFrame(draw_blobs(width=2)[0], ["a", "b"])
    model = GaussianMixture(2, means_init=frame[:2].select("b", "a"), max_iter=0).fit(frame)
    bk.save(model, tmp_path / "model")
    assert_array_equal(bk.load(tmp_path / "model").means_, frame[:2])


ILL_CONDITIONED_TRANSFORMS = [
    lambda X, rng: X,
    lambda X, rng: X.round(),
    lambda X, rng: np.c_[X, 2 * X[:, 0]],
    lambda X, rng: np.c_[X, X.sum(axis=1)],
    lambda X, rng: np.c_[X, X + 1e-7 * rng.normal(size=X.shape)],
    lambda X, rng: np.c_[X, X[:, 0] + 10 ** rng.uniform(-6, -2) * rng.normal(size=len(X))],
    lambda X, rng: np.c_[X, np.ones(len(X))],
    lambda X, rng: X[[0] * 30 + [*range(6)]],
    lambda X, rng: np.exp(3 * rng.normal(size=X.shape)),
]


@pytest.mark.slow
@ignore_non_convergence
@each_covariance_type
@pytest.mark.parametrize("transform_index", range(len(ILL_CONDITIONED_TRANSFORMS)))
def test_objective_is_monotonic(covariance_type, transform_index):
    seed = 4 * transform_index + COVARIANCE_TYPES.index(covariance_type)
    rng = np.random.default_rng(seed)
    method, missing_rate = METHODS[seed % 5 % 4], rng.choice([0, 0.3])
    gap = rng.choice([3, 1e3, 1e6, 1e9])
    X, _ = draw_blobs(rng.integers(6, 80), rng.integers(1, 7), gap=gap, seed=seed)
    X = ILL_CONDITIONED_TRANSFORMS[transform_index](X, rng)
    X = X * 10.0 ** rng.integers(-4, 5, X.shape[1])
    X[1:][rng.random(X[1:].shape) < missing_rate] = np.nan
    weights = 10 ** (rng.choice([0, 1, 4]) * rng.uniform(-1, 1, len(X)))
    settings = {"covariance_type": covariance_type, "init_params": method, "random_state": seed}
    model = GaussianMixture(rng.integers(1, 6), tol=0, max_iter=40, **settings)
    assert np.diff(model.fit(X, sample_weight=weights).history_).min() >= 0
    assert_allclose(model.lower_bound_, model.score(X, None, weights), atol=1e-8)


@ignore_non_convergence
@pytest.mark.usefixtures("either_mode")
def test_matches_watermelon_example(shared):
    X = bk.read_table(next(shared.rglob("watermelon4.0.csv"))).to_numpy()
    initial_settings = {"means_init": X[[5, 21, 26]], "precisions_init": [10 * np.eye(2)] * 3}
    model = GaussianMixture(
        3, weights_init=[1 / 3] * 3, reg_covar=0, max_iter=0, **initial_settings
    ).fit(X)
    assert_allclose(model.predict_proba(X)[0], [0.218751, 0.404372, 0.376876], atol=1e-6)
    assert_allclose(30 * model.score(X), 3.8110, atol=1e-4)
    model.set_params(max_iter=1).fit(X)
    assert_allclose(model.weights_, [0.361041, 0.323263, 0.315696], atol=1e-6)
    assert_allclose(model.means_[0], [0.490912, 0.251019], atol=1e-6)
    assert_allclose(model.history_, [32.14495], atol=1e-5)


@each_covariance_type
@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (1, 1e9), ([1e-30, 1, 1e30], 0)])
@pytest.mark.parametrize("missing_rate", [0, 0.2])
def test_posterior_is_invariant_to_units(covariance_type, scale, shift, missing_rate):
    X, _ = draw_blobs(gap=3, missing_rate=missing_rate)
    transformed = X * (1e30 if covariance_type == "spherical" and np.ndim(scale) else scale) + shift
    model = GaussianMixture(3, covariance_type=covariance_type, random_state=0)
    assert_allclose(
        model.fit(X).predict_proba(X), model.fit(transformed).predict_proba(transformed), atol=1e-5
    )


@each_covariance_type
def test_repeated_point_does_not_collapse_component(covariance_type):
    X, labels = draw_blobs()
    repeated = X[[*range(len(X)), *[0] * 100]]
    model = GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(repeated)
    assert adjusted_rand_score(labels, model.predict(X)) == 1
    assert np.linalg.eigvalsh(get_covariance_matrices(model)).min() > 0.01
    with_point_mass = np.r_[X, np.full((100, 3), 40.0)]
    model.set_params(n_components=4).fit(with_point_mass)
    assert np.linalg.eigvalsh(get_covariance_matrices(model)).min() > 1e-4


def test_outlier_does_not_widen_other_component():
    X, _ = draw_blobs(1_000, count=1)
    model = GaussianMixture(2, random_state=0).fit(np.r_[X, [[999_999] * 3]])
    assert_allclose(model.covariances_[model.weights_.argmax()], np.cov(X.T, ddof=0))


@ignore_non_convergence
@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES[:2])
def test_objective_is_monotonic_for_thin_components(covariance_type):
    for seed in range(4):
        X, _ = draw_blobs(60, 8, gap=1e6, missing_rate=0.2, seed=seed)
        model = GaussianMixture(
            2, covariance_type=covariance_type, tol=0, max_iter=40, random_state=0
        )
        assert np.diff(model.fit(X).history_).min() >= 0


@each_covariance_type
@pytest.mark.parametrize("gap", [1e3, 1e6, 1e9])
@pytest.mark.parametrize(("size", "width"), [(3, 1), (10, 2), (500, 3)])
def test_estimates_variances_of_distant_clusters(covariance_type, gap, size, width):
    groups = np.random.default_rng(1).normal(size=(3, size, width))
    groups += gap * np.arange(3)[:, None, None]
    model = GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(
        np.concatenate(groups)
    )
    variances = groups.var(axis=1)
    pooled = {"tied": variances.mean(axis=0), "spherical": variances.mean(axis=1, keepdims=True)}
    actual = np.einsum("cjj->cj", get_covariance_matrices(model))[model.means_[:, 0].argsort()]
    assert_allclose(
        actual, np.broadcast_to(pooled.get(covariance_type, variances), variances.shape), rtol=1e-5
    )


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES[:2])
@pytest.mark.parametrize("noise", [3e-3, 1e-3, 2e-4])
@pytest.mark.parametrize("x", [np.random.default_rng(1).normal(size=60), np.arange(600) / 200])
def test_estimates_variance_of_nearly_collinear_columns(covariance_type, noise, x):
    X = np.c_[x, x + noise * np.random.default_rng(0).normal(size=len(x))]
    model = GaussianMixture(covariance_type=covariance_type).fit(X)
    assert_allclose(
        *map(np.linalg.eigvalsh, (get_covariance_matrices(model)[0], np.cov(X.T, ddof=0))),
        rtol=1e-6,
    )


@pytest.mark.parametrize(("missing_rate", "tolerance"), [(0, 1e-6), (0.1, 0.15)])
def test_estimates_thin_direction_per_component(missing_rate, tolerance):
    rng = np.random.default_rng(0)
    x, noise, other = rng.normal(size=(3, 2, 400))
    groups = np.stack([x, x * [[1], [-2]] + 1e-3 * noise, other + np.array([[0], [20]])], axis=-1)
    X = np.concatenate(groups)
    X[rng.random(X.shape) < missing_rate * np.array([1, 1, 0])] = np.nan
    model = GaussianMixture(2, random_state=0).fit(X)
    actual = np.linalg.eigvalsh(model.covariances_)[model.means_[:, 2].argsort()]
    assert_allclose(
        actual, [np.linalg.eigvalsh(np.cov(g.T, ddof=0)) for g in groups], rtol=tolerance
    )


@pytest.mark.parametrize(
    "rows",
    [
        [[40, 40], [41, 41], [42, 42.0001]],
        [[40, 40], [41, 41]] * 100 + [[40.5, 40.501], [40.2, 40.199]],
        [[40 + i % 5] * 2 for i in range(200)],
    ],
    ids=["few rows", "repeated rows", "an exact relation"],
)
def test_noiseless_line_keeps_variance_floor(rows):
    X = np.r_[np.random.default_rng(0).normal(size=(300, 2)), rows]
    model = GaussianMixture(2, random_state=0, tol=1e-8).fit(X)
    assert 1e-5 < np.linalg.eigvalsh(model.covariances_).min() < 1e-3


def test_estimates_variances_of_narrow_and_wide_clusters():
    rng = np.random.default_rng(0)
    narrow, wide = rng.normal(0, 1e-3, (20, 1)), rng.normal(1e6, 1e3, (2_000, 1))
    model = GaussianMixture(2, random_state=0).fit(np.r_[narrow, wide])
    assert_allclose(np.sort(model.covariances_.flat), [narrow.var(), wide.var()])


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES[2:])
@pytest.mark.usefixtures("either_mode")
def test_wide_row_scores_ignore_missing_value_in_other_row(covariance_type):
    X, labels = draw_blobs(31, 53)
    model = GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(X)
    assert adjusted_rand_score(labels, model.predict(X)) == 1
    incomplete = np.r_[X, X[:1]]
    incomplete[-1, -1] = np.nan
    expected = np.log(compute_reference_e_step(model, incomplete)[0].sum(axis=1))
    assert_allclose(model.score_samples(incomplete), expected)
    assert_allclose(model.score_samples(X), expected[:-1])


@each_covariance_type
@pytest.mark.usefixtures("either_mode")
def test_accepts_float32(covariance_type):
    X = np.array([[-1], [0], [1], [30000], [30001], [30002]], np.float32)
    model = GaussianMixture(2, covariance_type=covariance_type, random_state=0).fit(X)
    assert_allclose(model.weights_, 0.5)
    assert_allclose(np.sort(model.means_[:, 0]), [0, 30001], atol=1e-9)
    assert_allclose(model.covariances_, 2 / 3)


@pytest.mark.parametrize("order", [1, -1])
def test_keeps_best_restart(order, monkeypatch):
    X = np.array([[0], [2], [10], [12], [30], [32]])
    settings = {"covariance_type": "spherical", "reg_covar": 0, "tol": 1e-13}
    starts = [
        ([2 / 3, 1 / 3], [[6], [31]], [1 / 26, 1]),
        ([1 / 3, 2 / 3], [[1], [21]], [1, 1 / 101]),
    ]
    initial_components = []
    for (weights, means, precisions), total in zip(starts, [-18.848898, -21.459904], strict=True):
        model = GaussianMixture(
            2, weights_init=weights, means_init=means, precisions_init=precisions, **settings
        )
        assert_allclose(model.fit(X).history_[-1], total, atol=1e-6)
        initial_components.append(model.set_params(max_iter=0).fit(X).get_fitted_state().components)
    remaining = iter(initial_components[::order])
    monkeypatch.setattr(Initializer, "draw_components", lambda _: next(remaining))
    model = GaussianMixture(2, n_init=2, **settings).fit(X)
    assert_allclose(model.covariances_, [26.00161, 1], atol=1e-5)
    assert_allclose([6 * model.lower_bound_, 6 * model.score(X)], -18.848898, atol=1e-6)


@each_covariance_type
@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random_from_data"])
def test_weights_equal_repeated_rows(covariance_type, method):
    X, _ = draw_blobs(gap=3, missing_rate=0.1)
    repeat_counts = np.random.default_rng(0).integers(4, size=len(X))
    settings = {
        "covariance_type": covariance_type,
        "init_params": method,
        "random_state": 0,
        "n_init": 2,
    }
    weighted = GaussianMixture(3, **settings).fit(X, sample_weight=repeat_counts)
    repeated = GaussianMixture(3, **settings).fit(X.repeat(repeat_counts, axis=0))
    assert_attributes_close(weighted, repeated, [*PARAMETERS, "history_"])
    assert_allclose(weighted.bic(X, repeat_counts), repeated.bic(X.repeat(repeat_counts, axis=0)))


@each_covariance_type
def test_result_is_independent_of_threads_and_blocks(covariance_type, monkeypatch):
    X, _ = draw_blobs(800, 4, 10, missing_rate=0.1)
    model = GaussianMixture(10, covariance_type=covariance_type, random_state=0)
    expected = model.fit(X).predict_proba(X)
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 1_000)
    one, four = (model.set_params(n_jobs=n).fit(X).predict_proba(X) for n in (1, 4))
    assert_array_equal(one, four)
    assert_allclose(one, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("n_components", "expected_counts"), [("bic", range(1, 7)), ([5, 3, 2, 999], [2, 3, 5])]
)
def test_selects_component_count_by_bic(n_components, expected_counts):
    X, _ = draw_blobs()
    model = GaussianMixture(n_components, random_state=0).fit(X)
    assert (model.n_components_, list(model.bics_)) == (3, list(expected_counts))
    assert_allclose(model.bics_[3], model.bic(X))
    assert_attributes_close(model, GaussianMixture(3, random_state=0).fit(X))


def test_small_weights_select_one_component():
    assert GaussianMixture("bic").fit(draw_blobs(40)[0], sample_weight=1e-3).n_components_ == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_matches_columns_by_name(frame):
    X, _ = draw_blobs(missing_rate=0.1)
    a, b, c = X.T
    model = GaussianMixture(3, random_state=0)
    labels = model.fit_predict(
        frame({"a": a, "w": 2 + 0 * np.nan_to_num(a), "b": b, "c": c}), None, "w"
    )
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    shuffled = frame({"c": c, "note": ["x"] * len(X), "a": a, "b": b})
    assert_array_equal(model.predict(shuffled), labels)
    assert_array_equal(model.predict(X), labels)
    assert model.predict({"b": b[0], "c": c[0], "a": None}) == labels[0]
    imputed = model.impute(shuffled)
    assert (type(imputed), list(imputed.columns)) == (frame, list(shuffled.columns))
    assert_array_equal(imputed[["a", "b", "c"]].to_numpy(), model.impute(X))
    assert model.predict_proba(X[:0]).shape == (0, 3)
    with pytest.raises(bk.InputError, match="lacks the column 'b'"):
        model.predict(frame({"a": a, "c": c}))


@each_covariance_type
def test_sample_moments_match_parameters(covariance_type):
    model = GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(draw_blobs()[0])
    X, labels = model.sample(60_000)
    assert_allclose(np.bincount(labels) / len(X), model.weights_, atol=0.01)
    for c in range(3):
        assert_allclose(X[labels == c].mean(axis=0), model.means_[c], atol=0.05)
        assert_allclose(np.cov(X[labels == c].T), get_covariance_matrices(model)[c], atol=0.1)


def test_uses_assigned_parameters():
    model = GaussianMixture(covariance_type="spherical")
    model.weights_, model.means_, model.covariances_ = [1], [[2, 3]], [4]
    assert_allclose(model.score([[0, 0]]), multivariate_normal.logpdf([0, 0], [2, 3], 4))


@each_covariance_type
@pytest.mark.parametrize("X", [np.ones((5, 2)), np.eye(3, 20), [[1, None], [None, 2], [1, 2]]])
def test_degenerate_tables_give_finite_results(covariance_type, X):
    model = GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(X)
    assert np.isfinite([model.score(X), model.precisions_.sum(), *model.sample(3)[0].flat]).all()


def test_warns_once_of_non_convergence(capsys):
    with pytest.warns(bk.BayeskitWarning, match="not converged after 1 step") as caught:
        model = GaussianMixture([2, 3], max_iter=1, n_init=2, verbose=1).fit(draw_blobs()[0])
    assert (len(caught), model.converged_) == (1, False)
    assert "3 components, step 0: log-likelihood" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"n_components": 0}, None, "n_components must be"),
        ({"n_components": "aic"}, None, "n_components must be"),
        ({"n_components": 9}, None, "cannot find 9 clusters in 3 rows"),
        ({"covariance_type": "diagonal"}, None, "covariance_type must be one of .*'diag'"),
        ({"init_params": None}, None, "init_params must be one of"),
        ({"reg_covar": -1}, None, "reg_covar must be"),
        ({"random_state": "x"}, None, "random_state must be"),
        ({"weights_init": [0.5]}, None, "sum to 1"),
        ({"means_init": [0, 0]}, None, r"shape \(1, 2\)"),
        ({"precisions_init": [[[1, 2], [2, 1]]]}, None, "positive definite"),
        ({"precisions_init": [[[1, 0.5], [0, 1]]]}, None, "symmetric"),
        ({"reg_covar": 0}, [[1, 1], [1, 2]], "has collapsed"),
        ({}, [[1, 2], [3, np.inf]], "row 1 .* column 1 holds inf"),
        ({}, pd.DataFrame({"a": [1, 2], "b": np.nan}), "column 'b' is entirely missing"),
        ({}, pd.DataFrame({"a": [1, 2], "b": ["red", "blue"]}), "column 'b'"),
    ],
)
def test_failed_fit_reports_cause_and_keeps_state(settings, X, message):
    valid_rows = [[0, 1], [1, 0], [2, 2]]
    model = GaussianMixture().fit(valid_rows)
    before = model.score(valid_rows)
    with pytest.raises(bk.InputError, match=message):
        model.set_params(**settings).fit(valid_rows if X is None else X)
    assert model.score(valid_rows) == before


def test_rejects_too_many_columns(monkeypatch):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.05")
    with pytest.raises(bk.TooLarge, match='covariance_type="diag"'):
        GaussianMixture(2).fit(np.eye(2, 2_000))


def test_fit_does_not_import_scikit_learn():
    code = (
        "import sys, bayeskit as bk; from bayeskit._runtime.jit import interpreter_threshold;"
        "interpreter_threshold.set(10**9);"
        "bk.GaussianMixture(2).fit_predict([[0], [1], [8], [9]]);"
        "sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

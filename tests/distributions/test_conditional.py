"""The public parameters of fitted models, and the registry of numeric densities."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm, poisson

import bayeskit as bk
from bayeskit.derivation.notation import build_formula
from bayeskit.distributions.conditional import IntegrationGrid
from bayeskit.distributions.density_registry import NUMERIC_DENSITIES
from bayeskit.distributions.numeric_density import NumericDensity
from bayeskit.distributions.transformed_moments import TransformedMoments


class RootMoments(TransformedMoments):
    key = "root_moments"
    domain_rule = "it must be positive"
    transform_values = staticmethod(np.sqrt)


@dataclass(frozen=True, eq=False)
class RootNormal(NumericDensity):
    """The square root of x is normal."""

    statistic_type = RootMoments
    lower_bound = 0.0
    includes_lower_bound = False
    domain_rule = RootMoments.domain_rule

    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def estimate_parameters(cls, schema, statistics, positions, smoothing):
        means, variances = smoothing.estimate_normals(statistics[RootMoments])
        return cls(schema, schema.numeric[positions], means[:, positions], variances[:, positions])

    def compute_log_densities(self, values):
        roots = np.sqrt(values)
        return norm.logpdf(roots, self.means, np.sqrt(self.variances)) - np.log(2 * roots)

    def format_density(self, value, class_index, index):
        return build_formula("RootNormal({})", value)

    def build_grid(self, index):
        roots = IntegrationGrid.from_normals(self.means[:, index], self.variances[:, index]).values
        return IntegrationGrid.from_values(roots[roots > 0] ** 2)


@pytest.fixture
def root_model(monkeypatch):
    monkeypatch.setitem(NUMERIC_DENSITIES, "square_root_normal", f"{__name__}:RootNormal")
    return lambda: bk.NaiveBayes(numeric={"x": "square_root_normal"}, var_prior=0)


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    y = np.arange(120) % 2
    x, z = random.normal(5 + y, 0.7) ** 2, random.normal(y)
    return pl.DataFrame({"x": x, "z": z, "label": random.choice(["a", "b"], 120), "y": y})


def test_registered_density_is_fitted_and_explained(root_model, table):
    model = root_model().fit(table, "y")
    roots = np.sqrt(table["x"].to_numpy()).reshape(-1, 2)
    expected = norm.pdf(5, roots.mean(axis=0), roots.std(axis=0)) / 10 * model.class_prior_
    row = {"x": 25.0, "z": None, "label": None}
    assert_allclose(np.exp(model.predict_joint_log_proba(row))[0], expected)
    assert_allclose(list(model.explain(row).joint.values()), expected)
    assert "RootNormal(25)" in str(model.explain(row))
    assert model.explain(row | {"x": None}).value_of_information["x"] > 0.1
    assert model.kinds_["x"] == "square_root_normal"


def test_registered_density_is_streamed_merged_and_saved(root_model, table, tmp_path):
    table.write_parquet(tmp_path / "rows.parquet")
    first, second = table[:50], table[50:].select(reversed(table.columns))
    bk.save(root_model().fit(first, "y"), tmp_path / "model")
    models = [
        root_model().fit(bk.scan_table(tmp_path / "rows.parquet"), "y"),
        bk.merge([root_model().fit(part, "y") for part in (first, second)]),
        bk.load(tmp_path / "model").partial_fit(second, "y"),
    ]
    expected = root_model().fit(table, "y").predict_proba(table)
    for model in models:
        assert_allclose(model.predict_proba(table), expected, atol=1e-12)


@pytest.mark.usefixtures("root_model")
def test_registered_density_migrates_a_column_that_was_counted_as_states(table):
    def fit_chunks(first_values):
        first = pl.DataFrame({"x": first_values * 15, "y": [0, 1, 1] * 20})
        model = bk.NaiveBayes(numeric="square_root_normal").partial_fit(first, "y")
        assert model.kinds_ == {"x": "categorical"}
        return first, model.partial_fit(table["x", "y"], "y")

    first, model = fit_chunks([1.0, 4.0, 9.0, 16.0])
    whole = pl.concat([first, table["x", "y"]])
    expected = bk.NaiveBayes(numeric="square_root_normal").fit(whole, "y")
    assert_allclose(model.predict_proba(whole), expected.predict_proba(whole))
    with pytest.raises(bk.InputError, match=r"holds -1\.0: it must be positive"):
        fit_chunks([-1.0, 4.0, 9.0, 16.0])


def test_registered_density_rejects_values_outside_its_domain(root_model, table):
    with pytest.raises(bk.InputError, match="it must be positive"):
        root_model().fit(table.with_columns(x=pl.col("x") - 25), "y")
    with pytest.raises(bk.InputError, match="it must be positive"):
        root_model().fit(table, "y").predict({"x": 0.0, "z": 0.0, "label": "a"})


@pytest.mark.parametrize("name", list(NUMERIC_DENSITIES))
def test_column_likelihoods_sum_to_the_compiled_scores(name):
    random = np.random.default_rng(0)
    y = np.arange(90) % 3
    X = random.poisson(20 + 5 * y[:, None], (90, 3)).astype(float)
    X[y == 2, 1] = X[::7, 0] = np.nan
    model = bk.NaiveBayes(numeric=name, categorical=[]).fit(X, y)
    [density] = model.distributions_
    expected = np.log(model.class_prior_) + density.compute_log_likelihoods(X).sum(axis=2)
    assert_allclose(model.predict_joint_log_proba(X), expected)


def test_public_parameters_reproduce_the_scores(table):
    model = bk.GaussianBayes().fit(table, "y")
    tables, density = model.distributions_
    assert (tables.names, density.names) == (["label"], ["x", "z"])
    assert model.parents_ == {"x": [], "z": [], "label": []}
    normals = map(multivariate_normal, density.means, density.covariances, strict=True)
    likelihoods = tables.probabilities["label"][:, 1] * [each.pdf([30, 1]) for each in normals]
    actual = model.predict_joint_log_proba({"x": 30.0, "z": 1.0, "label": "b"})[0]
    assert_allclose(actual, np.log(model.class_prior_ * likelihoods))


def test_value_of_information_includes_point_masses():
    values = np.random.default_rng(0).uniform(1, 2, 60)
    x = np.r_[np.zeros(240), values, np.zeros(60), np.tile(values, 4)]
    model = bk.NaiveBayes(numeric="kde").fit({"x": x}, np.repeat(["a", "b"], 300))
    # Whether x is 0 predicts the class in 80% of the rows.
    gain = model.explain({"x": None}).value_of_information["x"]
    assert gain == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize(
    ("name", "draw_values"),
    [
        ("gaussian", lambda random, y: random.normal(np.array([0, 1, 1e9])[y])),
        ("lognormal", lambda random, y: random.lognormal(np.array([0, 1e-3, 20])[y], 1e-3)),
        ("poisson", lambda random, y: random.poisson(np.array([0.01, 5, 1e5])[y])),
        ("poisson", lambda random, y: random.poisson(1e9 + 1e4 * y)),
        ("kde", lambda random, y: random.normal(y) + 1e4 * (random.random(len(y)) < 0.1)),
        ("kde", lambda random, y: random.standard_cauchy(len(y)) + 1e9 * (y == 2)),
    ],
)
def test_grid_integrates_densities_of_very_different_scales(name, draw_values):
    y = np.arange(900) % 3
    X = draw_values(np.random.default_rng(0), y).astype(float)[:, None]
    [density] = bk.NaiveBayes(numeric=name, alpha=0).fit(X, y).distributions_
    values, weights = density.build_grid(0)
    integrals = weights @ np.exp(density.compute_log_likelihoods(values[:, None])[..., 0])
    assert_allclose(integrals, 1, atol=1e-3)


def test_value_of_information_of_small_counts_beside_a_large_rate():
    y, rates = np.arange(300) % 3, np.array([2, 5, 100_000])
    X = np.random.default_rng(0).poisson(rates[y])
    model = bk.NaiveBayes(numeric="poisson", alpha=0).fit({"x": X}, y)
    joint = poisson.pmf(np.arange(110_000)[:, None], X.reshape(-1, 3).mean(axis=0)) / 3
    gain = model.explain({"x": None}).value_of_information["x"]
    assert gain == pytest.approx(joint.max(axis=1).sum() - 1 / 3, abs=1e-6)

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import trapezoid

import bayeskit as bk


def create_model(**settings):
    return bk.NaiveBayes(numeric={"x": "kde"}, **settings)


def create_zero_inflated():
    steps = np.arange(1.0, 21)
    return np.r_[np.zeros(80), steps, np.zeros(80), 20 * steps], np.repeat(["a", "b"], 100)


def get_masses(model):
    return [v for masses in model.distributions_[-1].point_masses.values() for v in masses.values]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (-1.8, 32), (1e-9, 0), (0.1, 1e6)])
def test_shared_mass_favours_no_class_in_any_units(scale, shift):
    x, y = create_zero_inflated()
    model = create_model().fit({"x": x * scale + shift}, y)
    assert model.predict_proba({"x": shift})[0, 0] == pytest.approx(0.5)
    assert model.predict({"x": np.array([10, 200]) * scale + shift}).tolist() == ["a", "b"]


def test_mass_given_by_weights_equals_repeated_rows():
    x, y = create_zero_inflated()
    rows = np.r_[0, 80:101, 180:200]
    weighted = create_model().fit({"x": x[rows]}, y[rows], np.where(x[rows] == 0, 80, 1))
    expected = create_model().fit({"x": x}, y).predict_proba({"x": x})
    assert_allclose(weighted.predict_proba({"x": x}), expected)


@pytest.mark.slow
@pytest.mark.parametrize("row_count", [400, 20_000])
@pytest.mark.parametrize("seed", range(3))
def test_masses_match_their_frequencies_after_chunks_merging_and_saving(seed, row_count, tmp_path):
    random, y = np.random.default_rng(seed), np.arange(row_count) % 2
    x, draws = random.lognormal(y, 0.5 + 1.5 * y), random.random(row_count)
    masses = [-1, 0, 1 / 3, 36.6]
    x = np.select([draws < 0.1, draws < 0.3, draws < 0.4 + 0.2 * y, draws > 0.9 + y], masses, x)
    expected = [[(x[y == c] == mass).mean() / 2 for c in (0, 1)] for mass in masses]
    whole, chunked = create_model(alpha=0).fit({"x": x}, y), create_model(alpha=0)
    chunks = np.array_split(np.arange(row_count), 7)
    for rows in chunks:
        bk.save(chunked.partial_fit({"x": x[rows]}, y[rows]), tmp_path / "model")
        chunked = bk.load(tmp_path / "model")
    merged = bk.merge([create_model(alpha=0).fit({"x": x[rows]}, y[rows]) for rows in chunks])
    for model in (whole, chunked, merged):
        assert_allclose(np.exp(model.predict_joint_log_proba({"x": masses})), expected)
        assert_allclose(model.predict_proba({"x": x}), whole.predict_proba({"x": x}), atol=1e-8)


@pytest.mark.parametrize("row_count", [200, 5000])
def test_mass_and_density_sum_to_one(row_count):
    x = np.random.default_rng(0).normal(size=row_count)
    x[: row_count // 4] = 0.123
    model, grid = create_model().fit({"x": x}, np.zeros(row_count)), np.linspace(-8, 8, 2000)
    density = np.exp(model.predict_joint_log_proba({"x": grid})[:, 0])
    assert trapezoid(density, grid) == pytest.approx(0.75)
    assert density.max() < 0.4
    assert np.exp(model.predict_joint_log_proba({"x": [0.123, None]})[:, 0]) == pytest.approx(
        [0.25, 1]
    )


def test_fractional_weights_keep_masses_and_create_none(tmp_path):
    x, y = create_zero_inflated()
    weights = np.random.default_rng(0).lognormal(0, 1, len(x))
    weights[90] = 500.5
    bk.save(create_model().fit({"x": x}, y, weights), tmp_path / "model")
    assert get_masses(bk.load(tmp_path / "model")) == [0]


def test_class_that_holds_only_the_mass():
    x = np.r_[np.zeros(50), np.linspace(-2, 2, 50)]
    model = create_model().fit({"x": x}, np.repeat(["a", "b"], 50))
    assert model.predict({"x": [0, 1e-3, 50]}).tolist() == ["a", "b", "b"]


@pytest.mark.parametrize("deviation", [0.5, 1.5, 5, 40])
@pytest.mark.parametrize("row_count", [100, 3000])
def test_rounded_data_has_no_masses(deviation, row_count):
    y = np.arange(row_count) % 2
    x = np.random.default_rng(0).normal(y * deviation, deviation).round()
    assert get_masses(create_model().fit({"x": x}, y)) == []


def test_explanation_names_the_mass():
    x, y = create_zero_inflated()
    model = create_model().fit({"x": x}, y)
    assert "point mass = 0.8" in model.explain({"x": 0}).to_text()
    assert model.explain({"x": 0}).posterior["a"] == pytest.approx(0.5)
    assert "point mass" not in model.explain({"x": 3}).to_text()


WEIGHT_SAMPLERS = {
    "fractional": lambda random, size: random.lognormal(0, 1.5, size),
    "small": lambda random, size: random.uniform(0, 0.01, size),
    "large": lambda random, size: random.lognormal(15, 2, size),
    "mixed": lambda random, size: random.choice([0, 0.3, 1, 3, 40.5], size),
    "unit": lambda random, size: np.ones(size),
}


def draw_late_numeric_chunks(random, sample_weights):
    """Return three chunks. `x` has a few integers in the first two, and fractions in the last."""
    frequencies = [0.7, 0.1, 0.08, 0.06, 0.04, 0.02]
    early = random.choice([0, 1, 2, 4, 7, 9], (2, 30), p=frequencies)
    return [
        {
            "x": np.where(random.random(len(x)) < 0.1, np.nan, x),
            "label": random.choice([*"uvw"], len(x)),
            "y": random.choice([*classes], len(x)),
            "weight": sample_weights(random, len(x)),
        }
        for x, classes in zip([*early, random.normal(4, 3, 60)], ["bc", "abc", "ab"], strict=True)
    ]


def concatenate_chunks(chunks):
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def assert_same_density(actual, expected, rows):
    assert get_masses(actual) == get_masses(expected)
    features = {name: rows[name] for name in ("x", "label")}
    assert_allclose(actual.predict_proba(features), expected.predict_proba(features), atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("weighting", WEIGHT_SAMPLERS)
@pytest.mark.parametrize("seed", range(1, 4))
def test_masses_do_not_depend_on_when_a_column_becomes_numeric(seed, weighting, tmp_path):
    chunks = draw_late_numeric_chunks(np.random.default_rng(seed), WEIGHT_SAMPLERS[weighting])
    rows = concatenate_chunks(chunks)
    whole = bk.NaiveBayes(numeric="kde").fit(rows, "y", "weight")
    chunked = bk.NaiveBayes(numeric="kde")
    for chunk in chunks:
        bk.save(chunked.partial_fit(chunk, "y", sample_weight="weight"), tmp_path / "model")
        chunked = bk.load(tmp_path / "model")
    chunks[1] = dict(reversed(chunks[1].items()))
    merged = bk.merge(bk.NaiveBayes(numeric="kde").fit(chunk, "y", "weight") for chunk in chunks)
    assert_same_density(chunked, whole, rows)
    assert_same_density(merged, whole, rows)


@pytest.mark.parametrize("weighting", WEIGHT_SAMPLERS)
@pytest.mark.parametrize("seed", range(1, 4))
def test_decay_keeps_the_row_counts_of_a_column_that_becomes_numeric(seed, weighting):
    chunks = draw_late_numeric_chunks(np.random.default_rng(seed), WEIGHT_SAMPLERS[weighting])
    model = bk.NaiveBayes(numeric="kde")
    for chunk in chunks:
        model.partial_fit(chunk, "y", sample_weight="weight", decay=0.013)
    rows = concatenate_chunks(chunks)
    weights = rows.pop("weight")
    repeats = np.where(weights % 1, 1, weights).astype(int)
    weights = weights * np.repeat([0.013**2, 0.013, 1], [30, 30, 60]) / np.maximum(repeats, 1)
    rows = {name: values.repeat(repeats) for name, values in rows.items()}
    expected = bk.NaiveBayes(numeric="kde").fit(rows, "y", weights.repeat(repeats))
    assert_same_density(model, expected, rows)


@pytest.mark.slow
@pytest.mark.parametrize(("zero_weight", "chunk_size", "period"), [(8, 100, 5), (3e4, 1500, 25)])
def test_mass_that_starts_late_accumulates_across_saves(zero_weight, chunk_size, period, tmp_path):
    x = np.random.default_rng(0).normal(size=12_000 + 30 * chunk_size)
    x[0], x[12_000::period] = 0, 0.5
    y, weights = np.zeros(len(x)), np.where(x == 0, zero_weight, 1)
    model = create_model()
    for rows in np.split(np.arange(len(x)), range(12_000, len(x), chunk_size)):
        bk.save(model.partial_fit({"x": x[rows]}, y[rows], None, weights[rows]), tmp_path / "model")
        model = bk.load(tmp_path / "model")
    whole = create_model().fit({"x": x}, y, weights)
    assert 0.5 in get_masses(whole)
    assert_allclose(*(each.predict_joint_log_proba({"x": x[-99:]}) for each in (model, whole)))


@pytest.mark.parametrize(("heavy_count", "expected"), [(6, []), (12, [0.5])])
def test_heavy_rows_of_the_last_chunk_need_the_same_row_count(heavy_count, expected, tmp_path):
    x, y, weights = np.random.default_rng(0).normal(size=4000), np.zeros(4000), np.ones(4000)
    x[-heavy_count:], weights[-heavy_count:] = 0.5, 50.5
    chunked = create_model().fit({"x": x[:-100]}, y[:-100])
    bk.save(chunked.partial_fit({"x": x[-100:]}, y[-100:], None, weights[-100:]), tmp_path / "m")
    for model in (create_model().fit({"x": x}, y, weights), chunked, bk.load(tmp_path / "m")):
        assert get_masses(model) == expected


@pytest.mark.parametrize("decimals", [3, 12])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_mass_of_a_small_class_is_counted_in_a_large_class(decimals, is_sorted):
    random = np.random.default_rng(0)
    y = np.arange(40_000) % 50 == 0
    y = np.sort(y) if is_sorted else y
    x = random.normal(y).round(decimals)
    x[random.random(len(y)) < np.where(y, 0.1, 0.0015)] = mass = -3.50005
    parts = np.array_split(np.arange(len(y)), 8)
    chunked = create_model()
    for rows in parts:
        chunked.partial_fit({"x": x[rows]}, y[rows], classes=[False, True])
    merged = bk.merge(create_model().fit({"x": x[rows]}, y[rows]) for rows in parts)
    for model in create_model().fit({"x": x}, y), chunked, merged:
        posterior = model.predict_proba({"x": [mass]})[0, 1]
        assert posterior == pytest.approx(y[x == mass].mean(), abs=0.03 if is_sorted else 0.002)


@pytest.mark.parametrize("distribution", ["normal", "uniform", "lognormal"])
def test_mass_of_a_rare_class_is_found_among_centroids(distribution):
    y = np.arange(40_000) % 200 == 0
    x = getattr(np.random.default_rng(0), distribution)(size=len(y))
    x[:4000:200] = x[1:11] = 0.5
    model = create_model().fit({"x": x}, y)
    assert get_masses(model) == [0.5]
    assert model.predict_proba({"x": [0.5]})[0, 1] == pytest.approx(20 / 30, abs=0.002)

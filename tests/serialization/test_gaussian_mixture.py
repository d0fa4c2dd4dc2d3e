from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import bayeskit as bk
from bayeskit.mixtures.gaussian.model import GaussianMixture
from bayeskit.serialization.archive import open_archive, write_archive

VERSION_1_FILE = Path(__file__).parents[1] / "saved" / "version-1-gaussian-mixture.bayes"
"""Two full components, fitted to the corners of squares of side 2 around (1, 1) and (11, 21)."""


def get_public_attributes(model):
    return {name: value for name, value in vars(model).items() if not name.startswith("_")}


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("has_names", [False, True])
def test_round_trip_preserves_mixture(covariance_type, has_names, tmp_path):
    X = np.random.default_rng(0).normal(size=(90, 2)) + 9 * np.arange(90)[:, None] % 27
    X[::7, 0] = np.nan
    X = {"密度": X[:, 0], "b": X[:, 1]} if has_names else X
    model = GaussianMixture(range(2, 5), covariance_type=covariance_type, random_state=1).fit(X)
    bk.save(model, first := tmp_path / "first")
    loaded = bk.load(first)
    assert_equal(get_public_attributes(loaded), get_public_attributes(model))
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert type(loaded) is GaussianMixture
    assert type(bk.load(first, plain=True)) is GaussianMixture
    bk.save(loaded, second := tmp_path / "second")
    assert first.read_bytes() == second.read_bytes()
    assert loaded.set_params(warm_start=True).fit(X).lower_bound_ > model.lower_bound_ - 1e-12


def test_omits_random_generator(tmp_path):
    model = GaussianMixture(random_state=np.random.default_rng(0)).fit([[0], [1]])
    bk.save(model, tmp_path / "model")
    assert bk.load(tmp_path / "model").random_state is None


def test_loads_version_1_file():
    model = bk.load(VERSION_1_FILE)
    assert_allclose(model.score({"y": 21, "x": 12}), -np.log(4 * np.pi) - 0.5)


@pytest.mark.parametrize("names", [[0, 1], ["filled", "states"]])
def test_loads_version_1_file_with_any_column_names(names, tmp_path):
    with open_archive(VERSION_1_FILE) as (header, arrays):
        write_archive(tmp_path / "model", header | {"columns": names}, arrays)
    X = [[12, 21]] if names == [0, 1] else {"filled": 12, "states": 21}
    assert_allclose(bk.load(tmp_path / "model").score(X), -np.log(4 * np.pi) - 0.5)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("columns", ["x", "x"], "same name"),
        ("columns", ["x"], "means have the wrong type or shape"),
        ("weight", 0, "history is invalid"),
        ("components/weights", np.array([1.5, -0.5]), "not a distribution"),
        ("components/means", np.full((2, 2), np.nan), "not all finite"),
        ("components/covariances", np.ones((2, 2, 2)), "not positive definite"),
    ],
)
def test_rejects_invalid_content(key, value, message, tmp_path):
    with open_archive(VERSION_1_FILE) as (header, arrays):
        (header if key in header else arrays)[key] = value
    write_archive(tmp_path / "model", header, arrays)
    with pytest.raises(bk.InputError, match=message):
        bk.load(tmp_path / "model")

"""The choice between the two mixtures, and their fitted states."""

import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeskit as bk
from bayeskit.mixtures.clustering import fit_mixture
from bayeskit.mixtures.row_initialization import RowInitialization
from tests.mixtures.samples import draw_blobs

NUMBERS = pl.DataFrame(draw_blobs(90, 2)[0], ["x", "y"])
MIXED = NUMBERS.with_columns(colour=pl.Series(["red", "green", "blue"] * 30))


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        (NUMBERS, {}, "GaussianMixture"),
        (NUMBERS.to_numpy(), {}, "GaussianMixture"),
        (NUMBERS, {"model": "latent"}, "LatentClass"),
        (MIXED, {}, "LatentClass"),
        (NUMBERS.with_columns(flag=pl.int_range(90) % 2), {}, "LatentClass"),
    ],
)
def test_selects_model_by_column_types(table, options, expected):
    model = fit_mixture(table, n_components=2, random_state=0, **options)
    assert type(model).__name__ == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gaussian"}, "leave out 'colour'"),
        ({"model": "kmeans"}, "model must be"),
        ({"model": "latent", "initialization": RowInitialization(MIXED, [1])}, "model must be"),
    ],
)
def test_rejects_unsuitable_model(options, message):
    with pytest.raises(bk.InputError, match=message):
        fit_mixture(MIXED, **options)


@pytest.mark.parametrize("table", [NUMBERS, NUMBERS.lazy(), NUMBERS.to_numpy()])
def test_initializes_means_from_rows(table):
    initialization = RowInitialization(table, [90, 1], variance=2, step_count=1)
    state = fit_mixture(table, initialization=initialization).get_fitted_state()
    assert_array_equal(state.initial_components.means, NUMBERS.to_numpy()[[89, 0]])
    assert_allclose(state.initial_components.variances, 2)
    assert len(state.history) == 1


@pytest.mark.parametrize("row_number", [0, 91])
def test_rejects_row_number_out_of_range(row_number):
    with pytest.raises(bk.InputError, match=f"row_numbers names row {row_number}, but"):
        fit_mixture(NUMBERS, initialization=RowInitialization(NUMBERS, [1, row_number]))


@pytest.mark.parametrize("model_type", [bk.GaussianMixture, bk.LatentClass])
def test_fitted_state_determines_predictions(model_type):
    model, copy = model_type(3, random_state=0).fit(NUMBERS), model_type()
    copy.set_fitted_state(state := model.get_fitted_state())
    assert state.numeric_names == ["x", "y"]
    assert_allclose(state.weights @ state.means, NUMBERS.mean().row(0), rtol=0.02)
    assert_array_equal(copy.predict_proba(NUMBERS), model.predict_proba(NUMBERS))

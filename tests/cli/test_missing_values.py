"""The command fits incomplete tables by EM."""

import pytest
from numpy.testing import assert_allclose

import bayeskit as bk
from tests.classifiers.test_missing_values import (
    predict_chain,
    sample_chain,
    sample_correlated_pair,
)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["tan", "spode", "network"])
def test_discrete_models_are_unbiased(command, model):
    sample_chain(40_000).write_csv("chain.csv")
    command(f"fit chain.csv --target y --model {model} -o model")
    assert_allclose(predict_chain(bk.load("model")), [0.30, 0.66], atol=0.015)
    command(f"evaluate chain.csv --target y --model {model} --folds 2")


def test_gaussian_model_is_unbiased(command):
    sample_correlated_pair(40_000).write_csv("pair.csv")
    command("fit pair.csv --target y --model gaussian -o model")
    assert_allclose(bk.load("model").means_[:, 1], 0, atol=0.03)

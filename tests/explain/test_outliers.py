"""The warning about numbers that are far from every class, in tables of many blocks."""

import numpy as np
import pytest

import bayeskit as bk
from bayeskit._runtime import parallel
from bayeskit._runtime.exceptions import defer_warnings
from bayeskit.data.table import to_table
from bayeskit.results.predictions import create_predictor


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_counts_outliers_within_the_thread_limit(n_jobs, monkeypatch):
    X = np.random.default_rng(0).normal(size=(20_000, 30))
    model = bk.NaiveBayes(n_jobs=n_jobs).fit(X[:200], np.arange(200) % 2)
    X[1000::1000, 4] = np.arange(71, 90)
    if n_jobs == 1:
        monkeypatch.delattr(parallel, "ThreadPoolExecutor")
    with defer_warnings() as warnings:
        create_predictor(model).compute_posterior(to_table(X))
    [(format_message, counts, _)] = warnings.values()
    assert format_message(counts).startswith("column 4: 19 rows hold a number")
    assert "(such as 71)" in format_message(counts)

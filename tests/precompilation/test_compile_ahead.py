"""A child process compiles a job's largest kernels, on a command's first run only."""

import threading

import numba
import numpy as np
import pytest

import bayeskit as bk
from bayeskit._runtime.jit import Kernel
from bayeskit._runtime.parallel import limit_threads
from bayeskit.classifiers.ensemble import tree_growth
from bayeskit.precompilation import compile_ahead


def record_signatures(run, monkeypatch):
    signatures, call_kernel = set(), Kernel.__call__

    def record_call(kernel, *args):
        signatures.add((kernel.__name__, *map(numba.typeof, args)))
        return call_kernel(kernel, *args)

    with monkeypatch.context() as patch:
        patch.setattr(Kernel, "__call__", record_call)
        run()
    return signatures


def test_compiles_signatures_of_real_fit_and_prediction(monkeypatch):
    X = np.random.default_rng(0).normal(size=(200, 1))
    used = record_signatures(lambda: bk.AutoBayes().fit(X, X[:, 0] > 0).predict(X), monkeypatch)
    compiled = record_signatures(compile_ahead.call_ensemble_kernels, monkeypatch)
    names = {name for name, *_ in compiled}
    assert names >= {
        "_build_trees",
        "_multiply_estimates",
        "_find_split",
        "_partition_rows",
        "_add_logs",
    }
    assert compiled == {signature for signature in used if signature[0] in names}


@pytest.mark.parametrize("weights", [None, np.linspace(1, 2, 50)])
def test_compiles_signature_of_real_search(monkeypatch, weights):
    X = np.random.default_rng(0).integers(3, size=(50, 3))
    used = record_signatures(lambda: bk.learn_network(X, sample_weight=weights), monkeypatch)
    compiled = record_signatures(compile_ahead.call_search_kernel, monkeypatch)
    expected = {signature for signature in used if signature[0] == "score_family_additions"}
    assert expected
    assert expected <= compiled


@pytest.mark.parametrize(
    ("n_jobs", "is_cached", "expected"), [(2, False, True), (2, True, False), (1, False, False)]
)
def test_starts_child_only_for_empty_cache_and_spare_core(
    monkeypatch, tmp_path, n_jobs, is_cached, expected
):
    started = threading.Event()
    monkeypatch.setattr(compile_ahead, "run_python", lambda *_: started.set())
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    if is_cached:
        numba.njit(cache=True)(tree_growth._partition_rows.function).recompile()  # writes an index
    with limit_threads(n_jobs), compile_ahead.compile_ensemble_ahead():
        assert started.wait(10 if expected else 0.05) == expected

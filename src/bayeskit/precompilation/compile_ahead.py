"""Compile a job's largest kernels on a second core, while a command's first run starts.

Numba compiles one function at a time in a process. A job reaches these kernels last, and by then
a child process has put them in the cache. Nothing waits for the child: a kernel that it has not
finished is compiled as usual.
"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

lazy import numpy as np

from bayeskit._runtime.jit import interpret_below
from bayeskit._runtime.parallel import run_in_background
from bayeskit._runtime.subprocesses import run_python
lazy from bayeskit._runtime.cache_locator import has_empty_cache
lazy from bayeskit._runtime.simd import SIMD_WIDTH
lazy from bayeskit.classifiers.ensemble import tree_growth
lazy from bayeskit.distributions.backoff import BackoffEstimator, ContextTrees
lazy from bayeskit.distributions.backoff_lookup import BackoffLookup
lazy from bayeskit.networks.encoding.table_encoding import encode_dataset
lazy from bayeskit.networks.structure_learning import family_kernel
lazy from bayeskit.networks.structure_learning.scores import Scorer
lazy from bayeskit.stats.family_counts import FamilyKeyLayout, SparseCells, count_family_cells

_ROW_COUNT = 20


def compile_ensemble_ahead() -> AbstractContextManager[object]:
    """Compile AutoBayes's largest kernels during the block, unless they are cached."""
    return _run_in_child(call_ensemble_kernels, tree_growth.grow_tree)


def compile_search_ahead() -> AbstractContextManager[object]:
    """Compile the discrete family score during the block, unless it is cached."""
    return _run_in_child(call_search_kernel, family_kernel.score_family_additions.function)


def _run_in_child(
    call_kernels: Callable[[], None], function: Callable[..., object]
) -> AbstractContextManager[object]:
    """Run `call_kernels` in a child process, if the file of `function` has no cached kernel."""
    if has_empty_cache(function):
        return run_in_background(partial(run_python, "-m", __name__, call_kernels.__name__))
    return nullcontext()


def call_ensemble_kernels() -> None:
    """Call AutoBayes's kernels on tiny inputs, with the signatures of a real fit and prediction.

    A single fit needs the back-off and tree kernels in time. An evaluation fits other models first,
    which leaves time for the rest.
    """
    families = FamilyKeyLayout.from_scopes([[0]], np.array([2]), 2)
    contexts = ContextTrees.from_cells(families, SparseCells.allocate_cells(1))
    estimator = BackoffEstimator(families, contexts, np.ones(1), 1.0)
    states, weights = np.zeros((1, 1), np.uint32), np.ones((2, 1))
    list(estimator.iter_products(states, np.arange(2)))

    rows = np.arange(_ROW_COUNT, dtype=np.uint32)
    bins = (1 + rows[:, None] % 2).astype(np.uint8)
    statistics = np.ones((_ROW_COUNT, SIMD_WIDTH))
    statistics[::2, 1:3] = -1
    data = tree_growth.BinnedRows(bins, np.array([2]), np.array([True]), 2)
    tree_growth.grow_tree(data, statistics, rows, np.random.default_rng(0))

    count_family_cells(families, states, states[0], weights[0])
    lookup = BackoffLookup(estimator, np.array([True]))
    lookup.sum_log_probabilities(states, weights, weights, np.zeros(1, np.int64))


def call_search_kernel() -> None:
    """Score one family of a tiny table, with the signature of a real search."""
    with interpret_below(sys.maxsize):  # the parent process compiles the encoder's kernels
        scorer = Scorer(encode_dataset(np.eye(2, dtype=int)), "bic")
    scorer.score_family(0, 0)


if __name__ == "__main__":
    globals()[sys.argv[1]]()

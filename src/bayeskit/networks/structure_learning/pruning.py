"""Removal of the arcs that only drawn values support.

Structural EM scores completed rows, in which values drawn under an arc are evidence for it. Between
variables that are seldom observed together, an arc can sustain itself that way. The likelihood of
the observed cells has no such feedback.
"""

import math

import numpy as np
lazy from scipy.special import chdtri

from bayeskit._runtime.array_types import IntArray
from bayeskit.distributions.conditional_tables import DirichletPrior
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.networks.parameter_learning.estimation import build_smoothed_network, run_parameter_em
from bayeskit.networks.parameter_learning.expectation import ExpectationStep
from bayeskit.networks.structure_learning.completion import Completion
from bayeskit.networks.structure_learning.scores import Scorer, list_set_bits, to_parent_lists
from bayeskit.networks.structure_learning.search import StructureSearch
from bayeskit.stats.em import EM

_MAX_OBSERVED_FRACTION = 0.25  # of the rows; an arc whose ends more rows observe is not tested
_SIGNIFICANCE_LEVEL = 0.01
_SAFETY_FACTOR = 2  # by which an untested arc's estimated observed gain exceeds its threshold
_MAX_EM_STEPS, _EM_GAIN = 200, 3e-3  # the gain is that of the log-likelihood of all rows
_MAX_OPERATIONS = 2e9  # for all tests together


def prune_unsupported_arcs(
    completion: Completion, search: StructureSearch, graph: list[int]
) -> list[int]:
    """Return `graph` without the doubtful arcs that the observed cells do not support.

    An arc is removed if its gain in observed log-likelihood neither exceeds its penalty nor passes
    a likelihood-ratio test. The penalty is AIC's under AIC, and otherwise BIC's.
    """
    if search.method == "tree" or search.score == "loglik":
        return graph
    dataset, remaining_operations = completion.distinct, _MAX_OPERATIONS

    def compute_log_likelihood(candidate: list[int]) -> float | None:
        """Return the observed log-likelihood after EM, or None past the operation budget."""
        nonlocal remaining_operations
        families = dataset.build_family_layout(to_parent_lists(candidate))
        counts = families.count_cells(completion.filled.rows, completion.filled.weights)
        start = build_smoothed_network(dataset, families, counts)
        expectation = ExpectationStep(start, dataset)
        if search.is_expired() or expectation.cost * _MAX_EM_STEPS > remaining_operations:
            return None
        em = EM(_MAX_EM_STEPS, _EM_GAIN / expectation.weight)
        history = run_parameter_em(
            expectation, DirichletPrior(0.0), em, lambda: start.entries, quiet=True
        ).history
        remaining_operations -= expectation.cost * len(history)
        return history[-1]

    if not (fractions := _find_seldom_observed_arcs(completion, search, graph)):
        return graph
    scorer = Scorer(completion.filled, "aic" if search.score == "aic" else "bic")
    current = None
    for (parent, child), fraction in fractions.items():
        candidate = graph.copy()
        candidate[child] ^= 1 << parent
        parameter_count = _count_arc_parameters(dataset.sizes, parent, child, candidate[child])
        penalty = scorer.penalty * parameter_count
        threshold = min(penalty, chdtri(parameter_count, _SIGNIFICANCE_LEVEL) / 2)
        score_with_arc = scorer.score_family(child, graph[child])
        gain = score_with_arc - scorer.score_family(child, candidate[child]) + penalty
        if gain * fraction > _SAFETY_FACTOR * threshold:
            continue
        current = compute_log_likelihood(graph) if current is None else current
        if current is None or (reduced := compute_log_likelihood(candidate)) is None:
            break
        if current - reduced < threshold:
            graph, current = candidate, reduced
    return graph


def _find_seldom_observed_arcs(
    completion: Completion, search: StructureSearch, graph: list[int]
) -> dict[tuple[int, int], float]:
    """Return, by (parent, child), the fraction of the rows that observe both; smallest first."""
    dataset, fractions = completion.distinct, {}
    for child, parents in enumerate(graph):
        for parent in list_set_bits(parents & ~search.constraints.required[child]):
            is_observed = (dataset.rows[:, [parent, child]] != UNOBSERVED).all(axis=1)
            fraction = float(np.average(is_observed, weights=dataset.weights))
            if fraction < _MAX_OBSERVED_FRACTION:
                fractions[parent, child] = fraction
    return dict(sorted(fractions.items(), key=lambda item: item[1]))


def _count_arc_parameters(sizes: IntArray, parent: int, child: int, other_parents: int) -> int:
    configuration_count = math.prod(int(sizes[v]) for v in list_set_bits(other_parents))
    return configuration_count * int(sizes[parent] - 1) * int(sizes[child] - 1)

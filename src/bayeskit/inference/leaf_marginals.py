"""The posteriors of unobserved noisy leaves, which would couple their parents in a shared plan.

P(Y ≤ y | e) = P(leak ≤ y) · E[Π_i P(Z_i ≤ y | x_i) | e]. The expectation is P(e) with one more
weight on each parent, divided by P(e). So every level of every leaf can use the same plan.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched, chain, islice

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.cancellation import MAX_CALL_OPERATIONS
from bayeskit._runtime.exceptions import TooLarge
from bayeskit._runtime.memory import get_memory_limit
from bayeskit._runtime.parallel import get_thread_count, limit_threads, map_parallel
from bayeskit._runtime.progress import suppress_progress
from bayeskit.distributions.noisy import NoisyFamily
from bayeskit.graph.dag import find_reachable
from bayeskit.inference.decomposition import decompose_network
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.finding_sweep import SWEEP_SPEEDUP, FindingSweep
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.noisy_findings import Findings, fix_observed_parents
from bayeskit.inference.query_plan import QuerySignature
from bayeskit.inference.query_progress import track_query
from bayeskit.inference.variable_elimination import (
    UNDERFLOW_THRESHOLD,
    VariableElimination,
)

_MIN_DIFFERENCE = 1e-8  # a smaller difference of two probabilities has under 7 significant digits
_MAX_BATCH_SIZE = 64

type Weights = dict[int, FloatArray]
"""A weight for each state of some variables."""


class _Expectation:
    """E[Π weights | evidence] for weights on `causes`, by one plan."""

    def __init__(
        self, model: IndexedNetwork, evidence: Evidence, findings: Findings, causes: set[int]
    ) -> None:
        parts = decompose_network(model, evidence, findings, causes)
        self._indices, self._engine = parts.indices, VariableElimination(parts.network)
        uniform = {parts.indices[cause]: np.ones(model.sizes[cause]) for cause in causes}
        hard, soft = parts.evidence.hard, uniform | parts.evidence.soft
        plan = self._engine.get_plan(QuerySignature(frozenset(hard), frozenset(soft)))
        self.cost, self.cell_count = plan.total_cost, plan.pool_size
        self._evidence = Evidence(hard, soft)
        self._log_total: float | None = None

    def __call__(self, batch: Sequence[Weights]) -> list[float]:
        if self._log_total is None:
            self._log_total = self._compute_log_total({})
        return [np.exp(self._compute_log_total(weights) - self._log_total) for weights in batch]

    def _compute_log_total(self, weights: Weights) -> float:
        soft = self._evidence.soft
        changes = {self._indices[v]: soft[self._indices[v]] * w for v, w in weights.items()}
        return self._engine.compute_log_evidence(self._evidence._replace(soft=soft | changes))


class _SweepExpectation:
    """The same, where only the positive findings make the `causes` depend on one another."""

    def __init__(
        self, model: IndexedNetwork, evidence: Evidence, findings: Findings, causes: set[int]
    ) -> None:
        self._sweep = sweep = FindingSweep([*findings.positives.values()])
        self.cost, self.cell_count = sweep.cost // SWEEP_SPEEDUP, 3 * sweep.table_size
        parts = decompose_network(model, evidence, findings._replace(positives={}), causes)
        flat = VariableElimination(parts.network).compute_marginals(parts.evidence)
        marginals = np.split(flat, parts.network.offsets[1:])
        self._priors = {variable: marginals[index] for variable, index in parts.indices.items()}
        self._base = np.concatenate(
            [np.empty(0), *map(self._priors.__getitem__, sweep.state_starts)]
        )

    @cached_property
    def total(self) -> float:
        """P(positive findings | other evidence)."""
        return float(self._sweep.compute_probabilities(self._base[None])[0])

    def __call__(self, batch: Sequence[Weights]) -> list[float]:
        starts = self._sweep.state_starts
        rows, factors = np.tile(self._base, (len(batch), 1)), np.ones(len(batch))
        for index, weights in enumerate(batch):
            for cause, weight in weights.items():
                if cause in starts:
                    rows[index, starts[cause] : starts[cause] + len(weight)] *= weight
                else:
                    factors[index] *= self._priors[cause] @ weight
        return [*factors * self._sweep.compute_probabilities(rows) / self.total]


def compute_leaf_marginals(
    model: IndexedNetwork, evidence: Evidence, findings: Findings, leaves: Sequence[int]
) -> dict[int, FloatArray]:
    """Return the posteriors of `leaves`, except those that need a query of their own.

    Those are all of them if no shared plan fits, and any with a probability so small that
    the difference of two cumulative ones is inaccurate. `evidence` must be possible.
    """
    families = [fix_observed_parents(model.get_noisy_family(leaf), evidence) for leaf in leaves]
    causes = {cause for family in families for cause in family.parents}
    if (expectation := _select_expectation(model, evidence, findings, causes)) is None:
        return {}
    queries = [weights for family in families for weights in iter_level_weights(family)]
    batch_size = int(np.clip(MAX_CALL_OPERATIONS // (expectation.cost + 1), 1, _MAX_BATCH_SIZE))
    batches = [*batched(queries, batch_size, strict=False)]
    max_thread_count = max(int(get_memory_limit() / 8 / expectation.cell_count), 1)

    def run_batch(batch: Sequence[Weights]) -> list[float]:
        with suppress_progress():
            return expectation(batch)

    with limit_threads(min(get_thread_count(), max_thread_count)):
        operation_count = len(queries) * expectation.cost
        results = map_parallel(run_batch, batches, cell_count=operation_count)
        values = chain.from_iterable([*track_query(results, len(batches), operation_count)])
    marginals = {}
    for leaf, (_, effects, leak) in zip(leaves, families, strict=True):
        cumulative = leak.cumsum() * [*islice(values, len(leak) - 1), 1]
        is_reachable = np.vstack([leak, *effects]).any(axis=0)
        probabilities = np.diff(cumulative, prepend=0) * is_reachable
        if probabilities[1:][is_reachable[1:]].min(initial=1) >= _MIN_DIFFERENCE:
            marginals[leaf] = probabilities[np.argsort(model.get_levels(leaf))]
    return marginals


def iter_level_weights(family: NoisyFamily) -> Iterator[Weights]:
    """Yield P(Z_i ≤ level | x_i) by parent, for each level but the greatest."""
    cumulative = [effect.cumsum(axis=1) for effect in family.effects]
    for level in range(len(family.leak) - 1):
        yield {v: table[:, level] for v, table in zip(family.parents, cumulative, strict=True)}


def _select_expectation(
    model: IndexedNetwork, evidence: Evidence, findings: Findings, causes: set[int]
) -> _Expectation | _SweepExpectation | None:
    """Return the faster method, or None if neither fits in memory."""
    try:
        planned: _Expectation | None = _Expectation(model, evidence, findings, causes)
    except TooLarge:
        planned = None
    if _are_independent(model, evidence, causes):
        swept = _SweepExpectation(model, evidence, findings, causes)
        is_faster = planned is None or swept.cost <= planned.cost
        if (
            is_faster
            and 8 * swept.cell_count <= get_memory_limit()
            and swept.total > UNDERFLOW_THRESHOLD
        ):
            return swept
    return planned


def _are_independent(model: IndexedNetwork, evidence: Evidence, causes: set[int]) -> bool:
    """Whether no relevant family, other than a finding's, has two unobserved variables."""
    relevant = find_reachable(model.parents, [*causes, *evidence.hard, *evidence.soft])
    return all(
        sum(member not in evidence.hard for member in model.families.scopes[variable]) <= 1
        for variable in relevant - (model.distributions.keys() & evidence.hard.keys())
    )

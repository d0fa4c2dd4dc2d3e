"""A search for modes that all Gibbs chains missed, by short chains from extreme starts.

Chains that agree may all be in one mode. Another shows as a start from which a chain does not
return: a hub held in one state until its neighbours follow, or all variables in their first state
or in their last.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from bayeskit._runtime.array_types import IntArray
from bayeskit._runtime.random_state import spawn_generator
from bayeskit.inference.block_sampling import BlockSampler
from bayeskit.inference.factors import PackedFactors
from bayeskit.inference.sampling_estimates import SampleEstimate

_MAX_STARTS = 18
_CLAMPED_SWEEPS, _PROBE_SWEEPS = 20, 100
_ATTEMPTS = 10  # a chain is trapped if it differs in so many consecutive runs of _PROBE_SWEEPS
_MIN_DIFFERENCE, _MAX_STANDARD_ERRORS = 0.1, 5


def has_missed_mode(
    sampler: BlockSampler,
    other_variables: PackedFactors,
    targets: PackedFactors,
    estimate: SampleEstimate,
    hubs: Sequence[int],
    seed: int,
) -> bool:
    """Return whether a chain from some extreme start disagrees with `estimate` on `targets`.

    `other_variables` holds the cumulative conditionals of the variables outside `sampler`.
    """
    generator, pool = spawn_generator(seed), sampler.create_pool()
    independent_variances = np.abs(estimate.means * (1 - estimate.means))
    variances = np.maximum(estimate.variances * estimate.effective_size, independent_variances)
    thresholds = _MIN_DIFFERENCE + _MAX_STANDARD_ERRORS * np.sqrt(variances / _PROBE_SWEEPS)

    def is_probe_consistent(chain_state: IntArray) -> bool:
        states = sampler.run_sweeps(pool, chain_state, _PROBE_SWEEPS, generator)
        other_variables.draw_states(states, generator)
        counts = np.zeros(len(targets.entries))
        targets.accumulate_counts(states, np.ones(_PROBE_SWEEPS), counts)
        return bool((np.abs(counts / _PROBE_SWEEPS - estimate.means) <= thresholds).all())

    for chain_state in islice(_generate_starts(sampler, hubs, generator), _MAX_STARTS):
        if not any(is_probe_consistent(chain_state) for _ in range(_ATTEMPTS)):
            return True
    return False


def _generate_starts(
    sampler: BlockSampler, hubs: Sequence[int], generator: np.random.Generator
) -> Iterator[IntArray]:
    sizes = sampler.network.sizes
    yield np.zeros_like(sizes)
    yield sizes - 1
    for hub in hubs:
        for state in range(sizes[hub]):
            chain_state, pool = generator.integers(sizes), sampler.create_clamped_pool(hub, state)
            sampler.run_sweeps(pool, chain_state, _CLAMPED_SWEEPS, generator)
            yield chain_state

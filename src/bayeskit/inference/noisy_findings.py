"""Observed noisy variables (findings), reduced to weights on their parents and binary events.

Y = k means that no effect exceeds k, and that some effect reaches k. The first condition is a
product of one weight for each parent. Given the first, the second is a binary noisy-OR, and it is
certain if k is the least level. So a negative finding costs linear time, and couples no parents.
"""

from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit.distributions.noisy import NoisyFamily, combine_effects
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.stats.smoothing import compute_log


class Findings(NamedTuple):
    """P(findings | parents) = exp(`log_scale` + Σ `log_weights`) · Π P(each of `positives`)."""

    log_weights: dict[int, FloatArray]
    """The log weight of each state of each unobserved parent."""
    log_scale: float
    positives: dict[int, NoisyFamily]
    """For each finding above its least level, a binary noisy-OR that is known to be active."""


def absorb_findings(model: IndexedNetwork, evidence: Evidence) -> Findings:
    """Reduce the noisy variables that `evidence` observes, in time linear in their links."""
    log_weights: dict[int, FloatArray] = {}
    log_scale, positives = 0.0, {}
    for variable in sorted(model.distributions.keys() & evidence.hard.keys()):
        level = int(np.argmax(model.get_levels(variable) == evidence.hard[variable]))
        parents, effects, leak = fix_observed_parents(model.get_noisy_family(variable), evidence)
        rows = np.vstack([*effects, leak])
        starts = [*accumulate(map(len, effects), initial=0)]
        spans = dict(zip(parents, starmap(slice, pairwise(starts)), strict=True))
        log_cumulative = compute_log(rows[:, : level + 1].sum(axis=1))
        log_scale += float(log_cumulative[-1])
        for parent, span in spans.items():
            log_weights[parent] = log_weights.get(parent, 0) + log_cumulative[span]
        if level:
            pairs = _truncate_effects(rows, level)
            activation_probabilities = pairs[:, 1].tolist()
            causes = [v for v, span in spans.items() if any(activation_probabilities[span])]
            positives[variable] = NoisyFamily(causes, [pairs[spans[v]] for v in causes], pairs[-1])
    return Findings(log_weights, log_scale, positives)


def fix_observed_parents(family: NoisyFamily, evidence: Evidence) -> NoisyFamily:
    """Return `family` with the effects of its observed parents merged into its leak."""
    if evidence.hard.keys().isdisjoint(family.parents):
        return family
    parents, effects, leak = [], [], family.leak
    for parent, effect in zip(family.parents, family.effects, strict=True):
        if (state := evidence.hard.get(parent)) is None:
            parents.append(parent)
            effects.append(effect)
        elif any(effect[state, 1:].tolist()):
            leak = combine_effects(leak, [effect[state, None]])[0]
    return NoisyFamily(parents, effects, leak)


def _truncate_effects(effects: FloatArray, level: int) -> FloatArray:
    """Return P(Z < `level`) and P(Z = `level`) given Z ≤ `level`; (1, 0) if that is impossible."""
    pair = np.stack([effects[:, :level].sum(axis=1), effects[:, level]], axis=-1)
    pair[..., 0] += ~pair.any(axis=-1)
    return pair / pair.sum(axis=-1, keepdims=True)

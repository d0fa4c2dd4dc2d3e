"""Exponential forgetting: the statistics of old rows, with their weights multiplied by a factor."""

from dataclasses import replace
from numbers import Real
from typing import Any

from bayeskit._runtime.exceptions import InputError
from bayeskit.stats.sufficient_statistics import StatisticsSpec, SufficientStatistics


def validate_decay(decay: Any) -> float:
    """Return `decay` as a float, or raise unless it is in (0, 1]."""
    if not isinstance(decay, Real) or isinstance(decay, bool) or not 0 < float(decay) <= 1:
        advice = t". To discard all old rows, fit again" if str(decay) in ("0", "0.0") else ""
        raise InputError(t"decay must be a number above 0 and at most 1, not {decay!r}{advice}")
    return float(decay)


def decay_statistics(
    spec: StatisticsSpec, summary: SufficientStatistics, decay: float
) -> SufficientStatistics:
    """Return a copy of `summary` in which every row's weight is multiplied by `decay`."""
    state = summary.schema_state
    statistics = summary.convert_statistics(spec, state.schema)
    for statistic in statistics:
        statistic.scale_weights(decay)
    # Type inference counts a row of weight below 1 as one row.
    state = replace(state, effective_rows=max(decay * state.effective_rows, float(state.n_rows)))
    return SufficientStatistics(state, summary.classes, statistics)

"""Fitting of a conditional linear Gaussian graph: by moments, or by EM if values are missing."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray
from bayeskit._runtime.exceptions import (
    InputError,
    TooLarge,
    defer_warnings,
    format_list,
    format_value,
)
from bayeskit._runtime.jit import divide_threshold
from bayeskit.distributions.conditional_tables import DirichletPrior, NetworkFit
from bayeskit.graph.dag import Parents
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.hybrid.model import HybridNetwork
from bayeskit.networks.encoding.dataset import NetworkStatistics
from bayeskit.networks.encoding.hybrid_dataset import HybridDataset, HybridSource
from bayeskit.networks.parameter_learning.estimation import configure_em
from bayeskit.networks.parameter_learning.fitting import (
    RANDOM_START_COUNT,
    EMOptions,
    select_start,
)
from bayeskit.networks.parameter_learning.hybrid_expectation import (
    HybridParameters,
    compute_expected_statistics,
)
from bayeskit.networks.parameter_learning.hybrid_layout import (
    ContinuousFamily,
    HybridLayout,
    HybridStatistics,
    merge_moments,
)
from bayeskit.networks.parameter_learning.initialization import perturb_tables
from bayeskit.networks.parameter_learning.regression import Regressions, estimate_regressions
from bayeskit.stats.group_moments import GroupMoments

_COLLAPSE_RATIO = 100
_TYPICAL_STEP_COUNT = 20


class _FirstPass(NamedTuple):
    """The statistics of the observed cells."""

    discrete: NetworkStatistics
    moments: list[GroupMoments] | None
    """None if any value is missing."""

    def merge_statistics(self, other: _FirstPass) -> _FirstPass:
        moments = self.moments and other.moments and merge_moments(self.moments, other.moments)
        return _FirstPass(self.discrete.merge_statistics(other.discrete), moments)


def fit_hybrid_network(
    source: HybridSource,
    parents: Parents,
    prior: DirichletPrior,
    options: EMOptions,
    generator: np.random.Generator,
    reference: HybridNetwork | None = None,
    is_expired: Callable[[], bool] = lambda: False,
) -> tuple[HybridNetwork, NetworkFit]:
    """Fit a graph. `prior` smooths the discrete tables, and `reference` seeds the start "auto"."""
    layout = HybridLayout(source, parents)
    observed, moments = source.map_reduce(
        partial(_summarize_chunk, layout), _FirstPass.merge_statistics, "Counting"
    )
    n_init = 1 if options.n_init is None else options.n_init
    em = configure_em(observed, options.max_iter, options.tol, n_init)  # validates the options
    if moments:
        fit = NetworkFit(observed.counts, prior)
        return layout.build_network(fit, layout.estimate_regressions(moments)), fit

    with suppress(TooLarge), defer_warnings():
        source = source.collect_rows()
    initializer = HybridInitializer(layout, source, observed, options.start, reference)
    if initializer.is_random and options.n_init is None:
        em = replace(em, n_init=RANDOM_START_COUNT)

    # Configurations grow exponentially with the parents, but a step needs only those with rows.
    with defer_warnings():
        masks = source.map_reduce(
            partial(_find_possible_configurations, layout),
            lambda first, second: [*map(np.logical_or, first, second, strict=True)],
            "Counting",
        )
    layout = layout.restrict_configurations(masks)
    floors = _VarianceFloors(initializer.min_variances)

    def compute_expectation(parameters: HybridParameters) -> tuple[HybridStatistics, float]:
        with defer_warnings():  # the first pass emitted them
            statistics, log_likelihood = source.map_reduce(
                partial(compute_expected_statistics, layout, parameters),
                lambda first, second: (first[0].merge_statistics(second[0]), first[1] + second[1]),
                "E step",
            )
        log_prior = layout.tables.compute_log_prior(parameters.discrete.entries, prior)
        return statistics, log_likelihood + log_prior

    def estimate_parameters(statistics: HybridStatistics) -> HybridParameters:
        entries = layout.tables.estimate_probabilities(statistics.counts, prior)
        discrete = replace(initializer.discrete, entries=entries)
        regressions = layout.estimate_regressions(statistics.moments)
        return HybridParameters(discrete, floors.apply_floors(regressions))

    def create_start() -> HybridParameters:
        floors.reset_floors()
        discrete, regressions = initializer.create_start(generator)
        pairs = zip(layout.families, regressions, strict=True)
        return HybridParameters(
            discrete, [family.select_regressions(each) for family, each in pairs]
        )

    # Every step calls several kernels for each family.
    with divide_threshold(_TYPICAL_STEP_COUNT * len(layout.families)):
        best = em.run(
            create_start,
            compute_expectation,
            estimate_parameters,
            observed.total_weight,
            expired=is_expired,
        )
    fit = NetworkFit(best.statistics.counts, prior, tuple(best.history), best.converged)
    fit = fit._replace(incomplete_variables=frozenset(observed.is_incomplete.nonzero()[0].tolist()))
    return layout.build_network(fit, best.parameters.regressions), fit


class _VarianceFloors:
    """Stops a configuration from collapsing onto a few rows repeatedly in one run of EM.

    A collapse ends when `estimate_regressions` falls back on the pooled regression, so that the
    variance jumps. That variance is the configuration's minimum from then on.
    """

    def __init__(self, min_variances: dict[int, FloatArray]) -> None:
        self._min_variances = min_variances
        self.reset_floors()

    def reset_floors(self) -> None:
        """Begin a run."""
        self._previous: dict[int, FloatArray] = {}
        self._floors = self._min_variances.copy()

    def apply_floors(self, regressions: list[Regressions]) -> list[Regressions]:
        """Return the results of an M step, with no variance under its floor."""
        for index, (_, _, variances) in enumerate(regressions):
            has_collapsed = variances > _COLLAPSE_RATIO * self._previous.get(index, variances)
            self._floors[index] = np.where(has_collapsed, variances, self._floors.get(index, 0))
            self._previous[index] = np.maximum(variances, self._floors[index])
        return [each._replace(variances=self._previous[i]) for i, each in enumerate(regressions)]


class HybridInitializer:
    """Creates the parameters from which EM starts.

    By default a continuous variable has no slopes, and its observed mean and variance in each
    configuration. Under a hidden parent it takes the parameters of `reference` if they distinguish
    that parent's states, and otherwise random means.

    Attributes
    ----------
    min_variances : dict
        By family, the variance of each variable whose observed values are all equal. Its missing
        values would otherwise shrink that variance at every step.
    """

    def __init__(
        self,
        layout: HybridLayout,
        source: HybridSource,
        observed: NetworkStatistics,
        start: object = "auto",
        reference: HybridNetwork | None = None,
    ) -> None:
        if not isinstance(start, HybridNetwork | str):
            raise InputError("start has no continuous variable. Pass it as the structure too")
        discrete_start = start.discrete if isinstance(start, HybridNetwork) else start
        self.discrete, self._random_tables = select_start(
            layout.variables,
            layout.tables,
            observed,
            discrete_start,
            reference.discrete if reference else None,
        )
        self._regressions: list[Regressions] = []
        self._random_families: list[int] = []
        with defer_warnings():
            marginals = source.map_reduce(
                partial(_compute_marginal_moments, layout), merge_moments, "Counting"
            )
        self.min_variances = {
            index: estimate_regressions(moments).variances[:1]
            for index, moments in enumerate(marginals)
            if moments.weights.any() and not moments.prepend_total().scatter[0].any()
        }
        if isinstance(start, HybridNetwork):
            self._regressions = [_copy_regressions(start, layout, each) for each in layout.families]
            return
        for index, (family, moments) in enumerate(zip(layout.families, marginals, strict=True)):
            if not moments.weights.any():
                name = format_value(layout.variables.names[family.variable])
                raise InputError(t"the continuous variable {name} has no observed value")
            means, _, variances = (array[:-1] for array in estimate_regressions(moments))
            slopes = np.zeros((len(means), len(family.columns) - 1))
            regressions = Regressions(means, slopes, variances)
            is_hidden = ~observed.is_observed[family.discrete_parents]
            is_random = start == "random" or (start == "auto" and is_hidden.any())
            if is_random and start == "auto" and reference:
                copied = _copy_regressions(reference, layout, family)
                if _has_distinct_states(copied, family, np.flatnonzero(is_hidden).tolist()):
                    regressions, is_random = copied, False
            self._regressions.append(regressions)
            if is_random:
                self._random_families.append(index)

    @property
    def is_random(self) -> bool:
        """Whether starts differ from each other."""
        return bool(self._random_tables or self._random_families)

    def create_start(self, generator: np.random.Generator) -> HybridParameters:
        """Return the parameters of one start."""
        entries = perturb_tables(self.discrete, self._random_tables, generator)
        regressions = self._regressions.copy()
        for index in self._random_families:
            means, slopes, variances = regressions[index]
            regressions[index] = Regressions(
                generator.normal(means, variances**0.5), slopes, variances
            )
        return HybridParameters(replace(self.discrete, entries=entries), regressions)


def summarize_observed_states(layout: HybridLayout, dataset: HybridDataset) -> NetworkStatistics:
    """Count the discrete families, and find the variables that have missing values."""
    is_observed, weights = np.ones(len(dataset.names), bool), dataset.row_weights
    is_observed[dataset.discrete] = dataset.discrete_states.max(axis=1) > UNOBSERVED
    totals = float(weights.sum()), float(np.maximum(weights, 1).sum())
    return NetworkStatistics(
        layout.count_cells(dataset), is_observed, dataset.is_incomplete, *totals
    )


def _summarize_chunk(layout: HybridLayout, dataset: HybridDataset) -> _FirstPass:
    row_counts = np.maximum(dataset.row_weights, 1)
    moments = layout.compute_moments(dataset, row_counts) if dataset.is_complete else None
    return _FirstPass(summarize_observed_states(layout, dataset), moments)


def _find_possible_configurations(layout: HybridLayout, dataset: HybridDataset) -> list[BoolArray]:
    return [family.find_possible_configurations(dataset.rows) for family in layout.families]


def _compute_marginal_moments(layout: HybridLayout, dataset: HybridDataset) -> list[GroupMoments]:
    """Return each variable's moments by configuration, and last where a parent is missing."""
    moments = []
    for family in layout.families:
        groups = family.find_groups(dataset.rows)
        groups[(dataset.rows[:, family.discrete_parents] == UNOBSERVED).any(axis=1)] = (
            family.group_count
        )
        values = dataset.columns.values[family.columns[-1]][:, None]
        kept = ~np.isnan(values[:, 0])
        weights = dataset.row_weights[kept]
        moments.append(
            GroupMoments.from_rows(
                values[kept], groups[kept], family.group_count + 1, weights, np.maximum(weights, 1)
            )
        )
    return moments


def _copy_regressions(
    network: HybridNetwork, layout: HybridLayout, family: ContinuousFamily
) -> Regressions:
    """Return the parameters that `network` gives `family`, whose parents must be the same."""
    names = layout.variables.names
    name, parents = names[family.variable], [names[u] for u in layout.parents[family.variable]]
    v = network.discrete.index_by_name.get(name, -1)
    if v not in network.gaussians or [network.names[u] for u in network.parents[v]] != parents:
        raise InputError(
            t"start must give {format_value(name)} a LinearGaussian with the parents "
            t"{format_list(parents) or t'none'}. Pass it as the structure too"
        )
    source = network.families[v]
    if not source.variances.all():
        raise InputError(t"EM cannot start from the variance 0 of {format_value(name)}")
    slopes = source.coefficients.reshape(family.group_count, len(family.columns) - 1)
    return Regressions(source.intercepts.ravel(), slopes, source.variances.ravel())


def _has_distinct_states(
    regressions: Regressions, family: ContinuousFamily, axes: list[int]
) -> bool:
    """Return whether the parameters differ between all states of each parent at `axes`."""
    parameters = np.column_stack(regressions).reshape(*family.shape, -1)
    return all(
        len(np.unique(parameters, axis=axis).swapaxes(0, axis)) == family.shape[axis]
        for axis in axes
    )

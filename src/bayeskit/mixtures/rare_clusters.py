"""The search for clusters that are too rare for a sample, or for k-means++ seeds, to include.

Such a cluster's rows are the least likely under the fitted mixture. A component that explains
them is inserted, as in greedy mixture learning (Verbeek, Vlassis and Kröse, 2003).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit.mixtures.comparison import ModelComparison
from bayeskit.mixtures.model_selection import MixtureFitter, ModelSelection
from bayeskit.mixtures.scoring import Posterior, compute_bic
from bayeskit.stats.em import EMResult

MIN_TOTAL_WEIGHT = 1_000
"""Up to this total weight the starts are drawn from every row, and there is no search."""

_EXTRA_STEP_COUNT = 5
"""Steps of EM after convergence, since `tol` for each row hides the gains of a rare cluster."""

_OUTLIER_COUNT = 256
_SEED_RANKS = (0, 3, 15, 63)
_SPLIT_SEED_COUNT = 4  # for each rare component; its least likely row is often an isolated one
_REFINEMENT_COUNT = 2
_MIN_CLUSTER_SIZE = 5
_MAX_RARE_WEIGHT = 0.01


class Outliers(NamedTuple):
    """The least likely rows, in ascending order of log-likelihood."""

    log_likelihoods: FloatArray
    weights: FloatArray
    cells: Array
    """(rows, columns)."""

    def merge(self, other: Outliers) -> Outliers:
        """Return the least likely rows of both."""
        log_likelihoods, weights, cells = map(np.concatenate, zip(self, other, strict=True))
        indices, weights = select_outliers(log_likelihoods, weights)
        return Outliers(log_likelihoods[indices], weights, cells[indices])


def select_outliers(
    log_likelihoods: FloatArray, weights: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return the indices and weights of the least likely rows. A weight of 2 counts as two rows."""
    count = min(_OUTLIER_COUNT, len(weights))
    threshold = np.partition(log_likelihoods, count - 1)[count - 1]
    indices = np.flatnonzero(log_likelihoods <= threshold)
    indices = indices[log_likelihoods[indices].argsort(kind="stable")[:count]]
    row_counts = np.maximum(weights[indices], 1)
    capacities = _OUTLIER_COUNT - (row_counts.cumsum() - row_counts)
    return indices[capacities > 0], np.minimum(weights[indices], capacities)[capacities > 0]


class _Proposal[P](NamedTuple):
    """A mixture with an inserted component, which takes `row_count` of the outliers."""

    gain: float
    """A lower bound on the increase in log-likelihood."""
    row_count: float
    parameters: P


class RareClusterSearch[P, S, C, R](ABC):
    """The search, for parameters P, expected statistics S, chunks C and encoded outliers R.

    The methods that process a chunk are static, so that a remote worker receives no data set.
    """

    def __init__(self, fitter: MixtureFitter[P, S]) -> None:
        self.fitter, self.total_weight = fitter, fitter.total_weight

    @staticmethod
    @abstractmethod
    def read_cells(chunk: C, row_indices: IntArray) -> Array:
        """Return some rows of `chunk`, as (rows, columns)."""

    @abstractmethod
    def encode_outliers(self, outliers: Outliers) -> R:
        """Return the rows in the form that the mixture scores."""

    @abstractmethod
    def score_outliers(self, parameters: P, rows: R) -> Posterior:
        """Return the posterior of encoded outliers."""

    @abstractmethod
    def insert_component(self, fit: EMResult[P, S], rows: R, weights: FloatArray) -> P:
        """Return the parameters with a last component, estimated from the weighted `rows`."""

    @abstractmethod
    def remove_component(self, fit: EMResult[P, S], index: int) -> P:
        """Return the parameters without the component at `index`."""

    def improve_selection(
        self, selection: ModelSelection[P, S], component_counts: Container[int]
    ) -> ModelSelection[P, S]:
        """Insert and remove components for as long as that lowers the BIC.

        Parameters
        ----------
        selection : ModelSelection
            A run of EM on all rows, and the BICs so far.
        component_counts : container of int
            The numbers of components that are allowed.

        Returns
        -------
        ModelSelection
            `selection` itself if nothing improves it. An improvement discards a sample's BICs.
        """
        fit = selection.fit
        count = len(self.fitter.get_weights(fit.parameters))
        if self.total_weight <= MIN_TOTAL_WEIGHT or (count == 1 and 2 not in component_counts):
            return selection
        records = {} if selection.comparison.is_sampled else dict(selection.comparison.candidates)
        while candidates := list(self._fit_candidates(fit, component_counts)):
            current_bic = self.fitter.compute_bic(fit)
            scored = [(self.fitter.compute_bic(candidate), candidate) for candidate in candidates]
            best_bic, best_fit = min(scored, key=itemgetter(0))
            if best_bic >= current_bic - math.log(self.total_weight):
                break
            if count not in records:
                records[count] = self.fitter.summarize_fit(fit)
            fit = self.fitter.refine_fit(best_fit)
            count = len(self.fitter.get_weights(fit.parameters))
            records[count] = self.fitter.summarize_fit(fit)
            comparison = ModelComparison(dict(sorted(records.items())), records[count].entropy)
            selection = ModelSelection(fit, comparison)
        return selection

    def _fit_candidates(
        self, fit: EMResult[P, S], component_counts: Container[int]
    ) -> Iterator[EMResult[P, S]]:
        """Yield the runs with a component inserted, replaced or removed that may improve `fit`."""
        weights = self.fitter.get_weights(fit.parameters)
        if (start := self._propose_insertion(fit)) is not None:
            larger = self.fitter.run_em(start, _EXTRA_STEP_COUNT)
            if len(weights) + 1 in component_counts:
                yield larger
            yield self._refit_without_redundant_component(larger, len(weights))
        # Starts often reach a rare cluster only after they have split a common one.
        if len(weights) - 1 in component_counts and weights.min() < _MAX_RARE_WEIGHT:
            yield self._refit_without_redundant_component(fit, len(weights))

    def _refit_without_redundant_component(self, fit: EMResult[P, S], count: int) -> EMResult[P, S]:
        """Remove the one of the first `count` components that overlaps most with the others."""
        products = self.fitter.sum_posteriors(_sum_responsibility_products, fit.parameters)
        exclusive_fractions = products.diagonal() / np.maximum(products.sum(axis=1), 1e-300)
        redundant_index = int(exclusive_fractions[:count].argmin())
        return self.fitter.run_em(self.remove_component(fit, redundant_index), _EXTRA_STEP_COUNT)

    def _propose_insertion(self, fit: EMResult[P, S]) -> P | None:
        """Return a start with one more component, or None if none is promising.

        The gain is measured before the other components adapt, so half the BIC penalty suffices.
        """
        score_chunk = partial(self.fitter.map_posteriors, _get_log_likelihoods, fit.parameters)
        find_outliers = partial(self._find_chunk_outliers, score_chunk)
        outliers = self.fitter.chunks.map_reduce(find_outliers, Outliers.merge, "Scoring")
        rows = self.encode_outliers(outliers)
        ranks = np.maximum(outliers.weights, 1).cumsum()
        seeds = ranks.searchsorted(_SEED_RANKS, "right").clip(max=len(ranks) - 1)
        grow_component = partial(self._grow_component, fit, outliers, rows)
        proposals = [*map(grow_component, np.unique(seeds).tolist())]
        weights = self.fitter.get_weights(fit.parameters)
        parameter_count = self.fitter.count_parameters(fit) // len(weights) + 1
        for gain, row_count, start in sorted(proposals, key=attrgetter("gain"), reverse=True):
            is_large_enough = round(row_count) >= _MIN_CLUSTER_SIZE
            if is_large_enough and compute_bic(parameter_count, 2 * gain, self.total_weight) < 0:
                return start
        # One wide component may cover several rare clusters. Only EM shows what a split gains.
        responsibilities = self.score_outliers(fit.parameters, rows).responsibilities
        is_member = responsibilities[weights < _MAX_RARE_WEIGHT] > 0.99
        is_seed = is_member & (is_member.cumsum(axis=1) <= _SPLIT_SEED_COUNT)
        proposals = [*map(grow_component, is_seed.nonzero()[1].tolist())]
        splits = [split for split in proposals if split.row_count >= 2]
        return max(splits, key=attrgetter("gain")).parameters if splits else None

    def _grow_component(
        self, fit: EMResult[P, S], outliers: Outliers, rows: R, seed: int
    ) -> _Proposal[P]:
        """Fit a component around one outlier."""
        weights = np.zeros(len(outliers.weights))
        weights[seed] = min(outliers.weights[seed], 1)
        for _ in range(1 + _REFINEMENT_COUNT):
            parameters = self.insert_component(fit, rows, weights)
            responsibilities, log_likelihoods = self.score_outliers(parameters, rows)
            weights = outliers.weights * responsibilities[-1]
            if (row_count := float(responsibilities[-1] @ np.maximum(outliers.weights, 1))) < 1:
                break
        gain = outliers.weights @ (log_likelihoods - outliers.log_likelihoods)
        gain -= weights.sum()  # the other rows lose mixing weight
        return _Proposal(float(gain), row_count, parameters)

    @classmethod
    def _find_chunk_outliers(cls, score_chunk: Callable[[C], list[Any]], chunk: C) -> Outliers:
        log_likelihoods, row_weights = map(np.concatenate, zip(*score_chunk(chunk), strict=True))
        indices, weights = select_outliers(log_likelihoods, row_weights)
        return Outliers(log_likelihoods[indices], weights, cls.read_cells(chunk, indices))


def _get_log_likelihoods(posterior: Posterior, weights: FloatArray) -> tuple[FloatArray, ...]:
    return posterior.log_likelihoods, weights


def _sum_responsibility_products(posterior: Posterior, weights: FloatArray) -> FloatArray:
    """Return Σ w·γ·γᵀ over a block of rows, as (components, components)."""
    return np.einsum("ci,ki->ck", posterior.responsibilities * weights, posterior.responsibilities)

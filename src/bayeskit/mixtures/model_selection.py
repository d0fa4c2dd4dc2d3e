"""The search over the number of components, by the Bayesian information criterion."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import islice
from numbers import Integral
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import InputError, TooLarge, format_count
from bayeskit._runtime.messages import localize_text
from bayeskit.data.streams.batch_cache import BatchCache
from bayeskit.mixtures.comparison import (
    Candidate,
    ModelComparison,
    normalize_entropy,
    sum_entropies,
)
from bayeskit.mixtures.scoring import Posterior, compute_bic
from bayeskit.stats.em import EMResult

_MAX_CANDIDATE_COUNT = 1_000


class SearchSpace(NamedTuple):
    """The numbers of components to compare."""

    component_counts: Sequence[int]
    """In ascending order."""
    lookahead: float = math.inf
    """The search stops this many components past the best number so far."""

    @classmethod
    def from_setting(
        cls, n_components: Any, row_count: int, lookahead: int, max_count: int | None = None
    ) -> SearchSpace:
        """Parse `n_components`. `lookahead` and `max_count` apply only to the value "bic"."""
        if isinstance(n_components, str) and n_components == "bic":
            return cls(range(1, min(row_count, max_count or row_count) + 1), lookahead)
        candidates = n_components if np.iterable(n_components) else [n_components]
        counts = list(islice(candidates, _MAX_CANDIDATE_COUNT + 1))
        if len(counts) > _MAX_CANDIDATE_COUNT:
            raise TooLarge(t"n_components may list up to {_MAX_CANDIDATE_COUNT:,} numbers")
        if not (counts and all(isinstance(count, Integral) and int(count) > 0 for count in counts)):
            allowed = localize_text('a whole number above 0, a list of those, or "bic"')
            raise InputError(t"n_components must be {allowed}, not {n_components!r}")
        if min(counts) > row_count:
            rows = format_count(row_count, "row")
            raise InputError(
                t"cannot find {min(counts):,} clusters in {rows} (n_samples={row_count})"
            )
        return cls(sorted({int(count) for count in counts if count <= row_count}))


class ModelSelection[P, S](NamedTuple):
    """The best run of EM on all rows, and the criteria of each number of components tried."""

    fit: EMResult[P, S]
    comparison: ModelComparison


class MixtureFitter[P, S](ABC):
    """Runs EM on one data set, for a mixture with parameters P and expected statistics S."""

    @property
    @abstractmethod
    def row_count(self) -> int:
        """The number of rows."""

    @property
    @abstractmethod
    def total_weight(self) -> float:
        """The sum of the rows' weights."""

    @property
    @abstractmethod
    def chunks(self) -> BatchCache[Any]:
        """The rows, prepared for scoring."""

    @staticmethod
    @abstractmethod
    def map_posteriors[R](
        process: Callable[[Posterior, FloatArray], R], parameters: P, chunk: Any
    ) -> list[R]:
        """Return `process(posterior, row weights)` for each block of `chunk`.

        It is static, so that a remote worker receives no data set.
        """

    @abstractmethod
    def create_sample_fitter(self) -> Self:
        """Return the fitter on whose rows restarts and numbers of components are compared."""

    @abstractmethod
    def run_restarts(self, component_count: int) -> EMResult[P, S]:
        """Return the best of the runs from `n_init` initialisations."""

    @abstractmethod
    def run_em(self, initial_parameters: P, extra_step_count: int = 0) -> EMResult[P, S]:
        """Run EM once, for up to `extra_step_count` steps past convergence."""

    @abstractmethod
    def resume_fit(self, sample_fit: EMResult[P, S]) -> EMResult[P, S]:
        """Run EM from the result of a run on a sample."""

    @abstractmethod
    def count_parameters(self, fit: EMResult[P, S]) -> int:
        """Return the number of free parameters."""

    @abstractmethod
    def compute_log_likelihood(self, fit: EMResult[P, S]) -> float:
        """Return the log-likelihood, with densities normalised over the rounded columns' grids."""

    @abstractmethod
    def get_weights(self, parameters: P) -> FloatArray:
        """Return the components' mixing weights."""

    @abstractmethod
    def refine_fit(self, fit: EMResult[P, S], deficit: float = 0) -> EMResult[P, S]:
        """Continue a run to the maximum, as `StoppingRule.refine_run` does."""

    def sum_posteriors[R](self, process: Callable[[Posterior, FloatArray], R], parameters: P) -> R:
        """Return the sum of `process(posterior, row weights)` over all blocks, in one pass."""
        map_chunk = partial(self.map_posteriors, process, parameters)
        return self.chunks.map_reduce(lambda chunk: reduce(add, map_chunk(chunk)), add, "Scoring")

    def compute_entropy_sum(self, parameters: P) -> float:
        """Return the weighted total entropy of the rows' responsibilities."""
        return self.sum_posteriors(sum_entropies, parameters)

    def compute_bic(self, fit: EMResult[P, S]) -> float:
        """Return the BIC of a run on this fitter's rows."""
        log_likelihood = self.compute_log_likelihood(fit)
        return compute_bic(self.count_parameters(fit), log_likelihood, self.total_weight)

    def summarize_fit(self, fit: EMResult[P, S]) -> Candidate:
        """Return the criteria of a run on this fitter's rows."""
        log_likelihood = self.compute_log_likelihood(fit)
        parameter_count = self.count_parameters(fit)
        bic = compute_bic(parameter_count, log_likelihood, self.total_weight)
        weights, entropy = self.get_weights(fit.parameters), 1.0
        if len(weights) > 1:
            total = self.compute_entropy_sum(fit.parameters)
            entropy = normalize_entropy(total / self.total_weight, len(weights))
        min_weight = min(float(weights.min()), 1.0)
        return Candidate(bic, float(log_likelihood), int(parameter_count), entropy, min_weight)

    def select_model(self, space: SearchSpace) -> ModelSelection[P, S]:
        """Return the run of lowest BIC.

        For a table in chunks, the candidates are compared on a sample, and only the best is then
        fitted to all rows.
        """
        sample_fitter = self.create_sample_fitter()
        fit, comparison = sample_fitter._compare_component_counts(space)
        if sample_fitter.row_count == self.row_count:
            return ModelSelection(fit, comparison)
        fit, candidates = self.refine_fit(self.resume_fit(fit)), comparison.candidates
        selected, is_sampled = self.summarize_fit(fit), len(candidates) > 1
        if not is_sampled:
            candidates = dict.fromkeys(candidates, selected)
        return ModelSelection(fit, ModelComparison(candidates, selected.entropy, is_sampled))

    def _compare_component_counts(self, space: SearchSpace) -> ModelSelection[P, S]:
        candidates: dict[int, Candidate] = {}
        best_bic = math.inf
        for count in space.component_counts:
            fit = plain_fit = self.run_restarts(count)
            if (deficit := (self.compute_bic(plain_fit) - best_bic) / 2) > 0:
                fit = self.refine_fit(plain_fit, deficit)
            if self.compute_bic(fit) <= best_bic:
                fit = self.refine_fit(plain_fit)  # the same steps as a fit of this count alone
            candidates[count] = self.summarize_fit(fit)
            best_count = min(candidates, key=lambda count: candidates[count].bic)
            if best_count == count:
                best_fit, best_bic = fit, candidates[count].bic
            elif count - best_count >= space.lookahead:
                break
        return ModelSelection(best_fit, ModelComparison(candidates, candidates[best_count].entropy))

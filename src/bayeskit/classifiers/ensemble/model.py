"""AutoBayes: a stacked ensemble of generative classifiers that needs no tuning."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NoReturn

import numpy as np

from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.exceptions import TooLarge
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit._runtime.messages import localize_text
from bayeskit._runtime.random_state import to_seed
from bayeskit.classifiers.base import TableScorer
from bayeskit.classifiers.ensemble.column_order import UnsavedMoments
from bayeskit.classifiers.ensemble.explanation import EnsembleLikelihood
from bayeskit.classifiers.ensemble.missingness import EvidenceEncoder
from bayeskit.classifiers.ensemble.record import EnsembleRecord, UnobservedCells
from bayeskit.classifiers.ensemble.stacked_ensemble import StackedEnsemble
from bayeskit.classifiers.ensemble.training import train_ensemble
from bayeskit.classifiers.ensemble.training_sample import compute_class_quotas
from bayeskit.classifiers.generative import FittedState, GenerativeClassifier
from bayeskit.classifiers.unobserved_columns import UnobservedColumns
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.encoder import TableEncoder
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.schema_inference import ColumnTypeOverrides
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.table import Table
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.conditional_independence import find_unobserved_densities
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.sufficient_statistics import StatisticsSpec
from bayeskit.stats.text_counts import TextStatistics, create_text_statistics

_MAX_CLASSES = 10_000  # more would leave the training sample too few rows of each
_SAMPLE_BYTES_PER_CELL = 48  # the sample is copied several times


class AutoBayes(GenerativeClassifier):
    """P(c | x) ∝ P(c) · Π_m P_m(x | c)^w_m, over members m of several kinds.

    The members are k-dependence tables with random cuts and parents, trees of likelihood ratios,
    Gaussians, Gaussian mixtures, and naive Bayes on text and on which values are missing. Their
    weights minimise the log loss of held-out rows, which also calibrates the probabilities. Every
    size follows from the data, never from the clock, so fits are repeatable.

    Parameters
    ----------
    random_state : int, Generator or None
        Seeds the cuts, the parents, the trees and, on a long table, the sample.
    prior_alpha : float, optional
        α for the class prior.
    class_prior, categorical, text, n_jobs
        As for `NaiveBayes`.
    """

    alpha = 1.0

    def __init__(
        self,
        random_state: Any = 0,
        prior_alpha: float | None = 1.0,
        class_prior: Any = None,
        categorical: Any = "auto",
        text: Any = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.random_state = random_state
        self.prior_alpha = prior_alpha
        self.class_prior = class_prior
        self.categorical = categorical
        self.text = text
        self.n_jobs = n_jobs

    @property
    def partial_fit(self) -> NoReturn:
        """Absent, as the members' weights are no sum of counts."""
        raise AttributeError(
            localize_text(
                "AutoBayes has no partial_fit: for a table too large to hold, fit it on scan_table"
            )
        )

    merge_models = partial_fit

    @property
    def members_(self) -> dict[str, float]:
        """Each member's weight: for "kdb" and "text", the mean over their columns."""
        return self._select_distributions(EnsembleLikelihood)[0].member_weights

    @property
    def column_weights_(self) -> dict[Any, float]:
        """The power of each column's own likelihood, over "kdb", "naive" and "text"."""
        return self._select_distributions(EnsembleLikelihood)[0].column_weights

    @property
    def kinds_(self) -> dict[Any, str]:
        """How each column is read: "categorical", "numeric", "text" or "identifier"."""
        kinds = super().kinds_.items()
        return {name: "numeric" if kind == "gaussian" else kind for name, kind in kinds}

    def _build_statistics_spec(self, names: ColumnNames) -> StatisticsSpec:
        overrides = ColumnTypeOverrides.from_arguments(names, self.categorical, (), self.text)
        return StatisticsSpec(overrides, np.zeros(len(names), bool), {}, _create_statistics)

    def _refine_fit(
        self, state: FittedState, source: TrainingSource, previous: FittedState | None
    ) -> FittedState:
        """Train the members and their weights on a sample."""
        _check_sample_memory(state)
        parts = train_ensemble(state.schema, state.statistics, source, to_seed(self.random_state))
        is_unobserved = find_unobserved_densities(state.statistics, UnsavedMoments)
        if is_unobserved.any():
            parts["unobserved"] = UnobservedCells(*np.nonzero(is_unobserved))
        state.summary.statistics[EnsembleRecord].parts = parts
        return self._build_fitted_state(state.summary, state.target)

    def _estimate_distributions(
        self, schema: Schema, statistics: Statistics
    ) -> list[ConditionalDistribution]:
        if not (members := statistics[EnsembleRecord]).parts:
            return []
        columns = np.flatnonzero(schema.column_types != ColumnType.IDENTIFIER)
        ensemble = StackedEnsemble(schema, members, statistics[TextStatistics])
        return [EnsembleLikelihood(schema, columns, ensemble)]

    def _find_unobserved_columns(
        self, schema: Schema, statistics: Statistics
    ) -> UnobservedColumns | None:
        if (cells := statistics[EnsembleRecord].parts.get("unobserved")) is None:
            return None
        has_rows = statistics[StateCounts].class_counts > 0
        is_unobserved = cells.build_mask(len(has_rows), len(schema.numeric))
        return UnobservedColumns(is_unobserved, has_rows, only_lower=True)

    def _create_encoder(self, table: Table) -> TableEncoder:
        missingness = self._fitted.summary.statistics[EnsembleRecord].parts.get("missingness")
        features = missingness.features if missingness else np.empty(0, np.intp)
        return EvidenceEncoder(self.schema_, table, features[features < len(self.schema_.discrete)])

    def _map_batches(self, scorer: TableScorer, process_batch: Callable[[slice], None]) -> None:
        # A batch must have enough rows to amortise a pass over the tables.
        scorer.row_cost = max(min(max(scorer.row_cost, 64), 512), scorer.row_cost // 32)
        with limit_blas_threads() if scorer.row_count > 1 else nullcontext():
            super()._map_batches(scorer, process_batch)


def _create_statistics(schema: Schema, class_count: int) -> Statistics:
    if class_count > _MAX_CLASSES:
        raise TooLarge(
            t"AutoBayes takes up to {_MAX_CLASSES:,} classes, not {class_count:,}. Use NaiveBayes"
        )
    statistics = Statistics(
        StateCounts(schema, class_count), EnsembleRecord(), UnsavedMoments(schema, class_count)
    )
    return statistics | create_text_statistics(schema, class_count)


def _check_sample_memory(state: FittedState) -> None:
    """Reject a table so wide that even the smallest sample of its rows exceeds the limit."""
    column_count = len(state.schema.names)
    sample_size = int(compute_class_quotas(state.class_prior.counts, column_count).sum())
    row_count = min(state.summary.schema_state.n_rows, sample_size)
    if (size := _SAMPLE_BYTES_PER_CELL * column_count * row_count) > get_memory_limit():
        raise build_memory_error(
            t"a sample of {column_count:,} columns", size, "Use NaiveBayes or fewer columns"
        )

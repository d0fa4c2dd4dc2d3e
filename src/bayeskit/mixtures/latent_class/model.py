"""Latent classes: naive Bayes with an unobserved class."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
lazy import polars as pl

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, TooLarge, emit_warning
from bayeskit._runtime.hyperparameters import raise_not_fitted
from bayeskit._runtime.parallel import limit_threads
from bayeskit._runtime.random_state import to_generator
from bayeskit._runtime.simd import SIMD_WIDTH
from bayeskit.data.cell_replacement import replace_columns
from bayeskit.data.encoder import TableEncoder
from bayeskit.data.schema import Schema
from bayeskit.data.schema_inference import SchemaInferenceState
from bayeskit.data.streams import apply_read_options, support_streams
from bayeskit.data.streams.training_stream import TrainingSource, to_unlabelled_source
from bayeskit.data.table import Table, to_table
from bayeskit.data.training_data import TrainingData, to_unlabelled_data
from bayeskit.derivation.steps import Steps
from bayeskit.distributions.conditional_independence import NaiveParameters, create_naive_statistics
from bayeskit.distributions.fitted_attributes import NaiveAttributes
from bayeskit.distributions.normalization import TIE_TOLERANCE
from bayeskit.distributions.responsibilities import EMHistory, LatentClassData
from bayeskit.io.labels import is_instance
from bayeskit.mixtures.base import Mixture
from bayeskit.mixtures.columns import infer_mixture_schema
from bayeskit.mixtures.em_derivation import UNKNOWN_START_MESSAGE, TraceOptions
from bayeskit.mixtures.latent_class.derivation import LatentClassTraceFormatter
from bayeskit.mixtures.latent_class.fitter import LatentClassFit, LatentClassFitter
from bayeskit.mixtures.latent_class.imputation import impute_columns
from bayeskit.mixtures.latent_class.initialization import MAX_SEED_COUNT
from bayeskit.mixtures.latent_class.likelihood import (
    compute_posterior,
    count_parameters,
    estimate_rounding_steps,
    normalize_over_grid,
)
from bayeskit.mixtures.latent_class.rare_clusters import LatentRareClusterSearch
from bayeskit.mixtures.latent_class.smoothing import FlooredSmoothing, build_smoothing
from bayeskit.mixtures.latent_class.state import LatentClassState
from bayeskit.mixtures.model_selection import ModelSelection, SearchSpace
from bayeskit.mixtures.rare_clusters import MIN_TOTAL_WEIGHT
from bayeskit.mixtures.scoring import Posterior, map_blocks
from bayeskit.mixtures.stopping_rule import StoppingRule
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.sufficient_statistics import SufficientStatistics, accumulate_statistics
lazy from bayeskit.mixtures.latent_class.standard_errors import compute_standard_errors

_BIC_LOOKAHEAD = 2
_MAX_BIC_CLASS_COUNT = 30
_RESTART_TOL = 1e-5
_RESTART_MAX_ITER = 500


class LatentClass(NaiveAttributes, Mixture):
    """P(x) = Σ_c P(c) · Π_j P(x_j | c), on any mix of labels, numbers, text and missing values.

    Clusters are numbered from 0, the largest first, unless initial parameters are given.

    Parameters
    ----------
    n_components : int, sequence of int or "bic"
        The number of clusters. Of several, the one of lowest BIC is kept. "bic" counts up from 1
        until the BIC stops falling.
    alpha : float
        Added to every count, as in naive Bayes. 0 gives maximum likelihood.
    var_prior : float
        The weight, in rows, of the column's prior variance in each cluster's variance.
    categorical : "auto", "all" or list
        The columns that are categorical, whatever they hold.
    text : "auto" or list
        The columns that hold free text.
    n_init : int
        The number of restarts, of which the best is kept.
    max_iter : int, optional
        The maximum number of steps in a run. By default a restart has 500, and the best 2,000.
    tol : float, optional
        EM has converged once a step gains less than this for each row. By default the restarts
        stop at 1e-5, and accelerated EM takes the best one to the maximum, unless
        `probabilities_init` is given.
    weights_init : array of shape (clusters,), optional
        The initial P(cluster).
    probabilities_init : dict, optional
        The initial ``{column: {state: P(state | cluster) for each cluster}}``.
    random_state : int, Generator or None
        Seeds the restarts.
    n_jobs : int, optional
        The maximum number of threads. None uses all cores.

    References
    ----------
    Lazarsfeld (1950); Goodman (1974).
    """

    _state: LatentClassState | None = None

    def __init__(
        self,
        n_components: Any = 2,
        *,
        alpha: float = 1.0,
        var_prior: float = 1.0,
        categorical: Any = "auto",
        text: Any = "auto",
        n_init: int = 10,
        max_iter: int | None = None,
        tol: float | None = None,
        weights_init: Any = None,
        probabilities_init: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.var_prior = var_prior
        self.categorical = categorical
        self.text = text
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.weights_init = weights_init
        self.probabilities_init = probabilities_init
        self.random_state = random_state
        self.n_jobs = n_jobs

    @support_streams
    def predict(self, X: Any) -> IntArray:
        """Return the most probable cluster of each row."""
        return self._map_posteriors(X, _select_best_classes)

    def impute(self, X: Any) -> Any:
        """Return a copy of a table with each missing value predicted from the rest of its row.

        A label is the most probable one, and a number is its conditional mean. Text is unchanged.
        """
        state = self.get_fitted_state()
        X = apply_read_options(X, self.read_options)
        table = state.align_table(to_table(X))
        columns = impute_columns(self, state.schema, table, self.predict_proba(table))
        return replace_columns(X, columns)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def get_fitted_state(self) -> LatentClassState:
        """Return the parameters and the record of the fit."""
        return self._state or raise_not_fitted(self)

    def set_fitted_state(self, state: LatentClassState) -> None:
        """Replace the parameters and the record of the fit, as `load` does."""
        self._state = state

    @property
    def n_components_(self) -> int:
        """The number of clusters."""
        return len(self._fitted.weights)

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters, as BIC counts them."""
        return count_parameters(self._fitted.schema, self._fitted.statistics)

    @property
    def bics_(self) -> dict[int, float]:
        """The BIC of each number of clusters that was tried."""
        return self._fitted.comparison.bics

    @property
    def weights_(self) -> FloatArray:
        """P(cluster)."""
        return self._fitted.weights.copy()

    @property
    def _fitted(self) -> LatentClassState:
        return self.get_fitted_state()

    def _fit(self, X: Any, sample_weight: Any) -> None:
        if is_instance(X, "scipy.sparse", "sparray", "spmatrix"):
            raise InputError("LatentClass does not take a sparse matrix: give it X.toarray()")
        seed = int(to_generator(self.random_state).integers(2**63))
        settings = self.get_hyperparameters()
        rows = to_unlabelled_source(X, sample_weight)
        schema_state, total_weight = infer_mixture_schema(rows, self.categorical, self.text)
        schema, space = schema_state.schema, _build_search_space(settings, schema_state)
        data = LatentClassData(schema, rows, schema_state.n_rows, total_weight)
        steps = np.zeros(len(schema.numeric))
        if self.probabilities_init is None:
            steps = estimate_rounding_steps(data)
        smoothing = build_smoothing(settings, schema, data.compute_max_variances(), steps)
        fitter = _create_fitter(settings, data, smoothing, seed)
        fit, comparison = _select_model(fitter, space)

        class_count = len(fit.parameters.prior)
        fit.warn_if_not_converged()
        if isinstance(self.n_components, str) and class_count == _MAX_BIC_CLASS_COUNT:
            emit_warning(
                t"BIC was still falling at {class_count} clusters. To try more, list the numbers"
            )
        statistics = _reorder_classes(schema, fit.statistics, fitter.order_classes(fit))
        statistics.add(EMHistory.from_result(fit, smoothing))
        summary = SufficientStatistics(schema_state, tuple(range(class_count)), statistics)
        self._state = LatentClassState.from_statistics(
            self.copy_hyperparameters(), summary, steps, comparison, seed
        )

    def _compute_standard_errors(self, rows: TrainingSource, *, robust: bool) -> pl.DataFrame:
        state = self.get_fitted_state()
        rows = rows.map_chunks(partial(_align_chunk, state))
        return compute_standard_errors(state, rows, robust=robust)

    def _estimate_normals(self) -> tuple[FloatArray, FloatArray]:
        return self._fitted.means, self._fitted.variances

    def _map_posteriors(
        self,
        X: Any,
        extract: Callable[[Posterior], Array],
        parameters: NaiveParameters | None = None,
    ) -> Array:
        state = self.get_fitted_state()
        table, parameters = state.align_table(to_table(X)), parameters or state.parameters

        def process_block(rows: slice) -> Array:
            return extract(compute_posterior(parameters, encoder, encoder.encode_batch(rows)))

        with limit_threads(self.n_jobs):
            encoder = TableEncoder(state.schema, table)
            row_width = encoder.width + len(parameters.prior) + SIMD_WIDTH
            blocks = map_blocks(process_block, table.n_rows, row_width, "Predicting")
        encoder.warn_of_unseen_values()
        return np.concatenate(blocks)

    def _score_rounded_rows(self, table: Table) -> FloatArray:
        state = self.get_fitted_state()
        parameters = normalize_over_grid(state.smoothing, state.statistics, state.parameters)
        return self._map_posteriors(table, attrgetter("log_likelihoods"), parameters)

    def _derive_steps(self, X: Any, sample_weight: Any, options: TraceOptions) -> Steps:
        state = self.get_fitted_state()
        if state.seed is None:
            raise InputError(UNKNOWN_START_MESSAGE)
        options = options.validate_for_model(self.n_components_, self.n_features_in_)
        align_chunk = partial(_align_chunk, state)
        all_rows = align_chunk(to_unlabelled_data(X, sample_weight))
        in_memory = LatentClassData.from_memory(state.schema, all_rows)
        # The initial parameters of a fit in chunks depend on the sample of those chunks.
        chunks = to_unlabelled_source(X, sample_weight).map_chunks(align_chunk)
        data = LatentClassData(state.schema, chunks, in_memory.row_count, in_memory.weight)
        fitter = _create_fitter(state.settings, data, state.smoothing, state.seed)
        fit = self._reproduce_fit(fitter)
        order = fitter.order_classes(fit)
        return LatentClassTraceFormatter(options, in_memory, state.smoothing, order).derive_steps(
            fit.initial_parameters, fit.parameters, self.history_, self.converged_
        )

    def _reproduce_fit(self, fitter: LatentClassFitter) -> LatentClassFit:
        """Repeat the restarts of the chosen size, or the whole search if it added a rare class."""
        fit = fitter.select_model(SearchSpace([self.n_components_])).fit
        is_reproduced = np.isclose(fit.history[-1], self.history_[-1], rtol=1e-9)
        if is_reproduced or fitter.total_weight <= MIN_TOTAL_WEIGHT:
            return fit
        space = _build_search_space(self._fitted.settings, self._fitted.summary.schema_state)
        return _select_model(fitter, space).fit


def _align_chunk(state: LatentClassState, chunk: TrainingData) -> TrainingData:
    return chunk.with_table(state.align_table(chunk.table))


def _build_search_space(
    settings: dict[str, Any], schema_state: SchemaInferenceState
) -> SearchSpace:
    row_count = int(schema_state.effective_rows)
    space = SearchSpace.from_setting(
        settings["n_components"], row_count, _BIC_LOOKAHEAD, _MAX_BIC_CLASS_COUNT
    )
    if space.component_counts[-1] > MAX_SEED_COUNT:
        raise TooLarge(t"latent classes take up to {MAX_SEED_COUNT:,} clusters")
    return space


def _create_fitter(
    settings: dict[str, Any], data: LatentClassData, smoothing: FlooredSmoothing, seed: int
) -> LatentClassFitter:
    rule = StoppingRule(settings["tol"], settings["max_iter"], _RESTART_TOL, _RESTART_MAX_ITER)
    initial_values = settings["weights_init"], settings["probabilities_init"]
    return LatentClassFitter(data, rule, settings["n_init"], smoothing, seed, *initial_values)


def _select_model(
    fitter: LatentClassFitter, space: SearchSpace
) -> ModelSelection[NaiveParameters, Statistics]:
    selection = fitter.select_model(space)
    if not fitter.uses_default_initialization:
        return selection
    return LatentRareClusterSearch(fitter).improve_selection(selection, space.component_counts)


def _reorder_classes(schema: Schema, statistics: Statistics, order: IntArray) -> Statistics:
    reordered = create_naive_statistics(schema, len(order))
    accumulate_statistics(schema, reordered, statistics, np.argsort(order))
    return reordered


def _select_best_classes(posterior: Posterior) -> IntArray:
    """Return each row's most probable class. The first wins a tie, despite rounding error."""
    responsibilities = posterior.responsibilities.T
    thresholds = responsibilities.max(axis=1, keepdims=True) * (1 - TIE_TOLERANCE)
    return (responsibilities >= thresholds).argmax(axis=1)

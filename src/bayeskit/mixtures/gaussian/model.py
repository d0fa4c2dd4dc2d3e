"""A mixture of Gaussians, fitted by EM."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
lazy import polars as pl

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import ImpossibleEvidence, InputError
from bayeskit._runtime.hyperparameters import raise_not_fitted, validate_choice, validate_integer
from bayeskit._runtime.memory import check_memory_limit
from bayeskit._runtime.parallel import limit_threads
from bayeskit._runtime.random_state import to_generator, to_legacy_generator
from bayeskit.data.cell_replacement import replace_columns
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.streams import support_streams
from bayeskit.data.streams.training_stream import TrainingSource, to_unlabelled_source
from bayeskit.data.table import Table, to_table
from bayeskit.data.training_data import to_unlabelled_data
from bayeskit.derivation.steps import Steps
from bayeskit.io.cell_options import CellOptions
from bayeskit.mixtures.base import Mixture
from bayeskit.mixtures.em_derivation import UNKNOWN_START_MESSAGE, TraceOptions
from bayeskit.mixtures.gaussian.components import COVARIANCE_TYPES, GaussianComponents
from bayeskit.mixtures.gaussian.dataset import WeightedDataset, create_row_reader, read_numbers
from bayeskit.mixtures.gaussian.derivation import GaussianTraceFormatter
from bayeskit.mixtures.gaussian.distances import find_argmax
from bayeskit.mixtures.gaussian.expectation import ExpectedStatistics
from bayeskit.mixtures.gaussian.features import (
    build_numeric_schema,
    infer_schema,
    order_means,
    select_features,
)
from bayeskit.mixtures.gaussian.fitter import GaussianFitter
from bayeskit.mixtures.gaussian.initialization import INIT_METHODS
from bayeskit.mixtures.gaussian.likelihood import score_rounded_rows
from bayeskit.mixtures.gaussian.rare_clusters import GaussianRareClusterSearch
from bayeskit.mixtures.gaussian.state import GaussianMixtureState
from bayeskit.mixtures.imputation import fill_missing_cells
from bayeskit.mixtures.model_selection import ModelSelection, SearchSpace
from bayeskit.mixtures.scoring import Posterior, map_blocks
lazy from bayeskit.mixtures.gaussian.standard_errors import compute_standard_errors

_BIC_LOOKAHEAD = 3

type _BlockResult = tuple[Array, BoolArray]
"""The result for a block of rows, and which of the rows have zero density."""


class GaussianMixture(Mixture):
    """p(x) = Σ_c π_c · N(x; μ_c, Σ_c), fitted by EM, with missing values integrated out.

    Parameters
    ----------
    n_components : int, sequence of int or "bic"
        The number of components. Of several, or with "bic", the one of lowest BIC is kept.
    covariance_type : {"full", "tied", "diag", "spherical"}
        "tied" is one matrix for all components.
    numeric : "auto", "all" or list
        "auto" leaves out the columns that only identify rows. "all", or a list of columns, makes
        those columns features in any case.
    tol : float, optional
        EM has converged once a step gains less log-likelihood than this for each row. By default
        the restarts stop at 1e-3, and accelerated EM takes the best one to the maximum, unless
        `means_init` is given and no value is missing.
    reg_covar : float, optional
        Added to every variance. None keeps each covariance above a floor in its columns' own units.
    max_iter : int, optional
        The maximum number of steps in a run. By default a restart has 100, and the best 2,000.
    n_init : int
        The number of restarts, of which the most likely is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}
        How the initial responsibilities are chosen.
    weights_init, means_init, precisions_init : array, optional
        Initial parameters, in the shapes of `weights_`, `means_` and `precisions_`. The columns of
        a frame of means are matched by name.
    random_state : int, RandomState, Generator or None
        Seeds the restarts and `sample`.
    warm_start : bool
        Whether a further `fit` starts from the current parameters.
    verbose, verbose_interval : int
        Whether to print the log-likelihood, and after how many steps.
    n_jobs : int, optional
        The maximum number of threads. None uses all cores.

    References
    ----------
    Dempster, Laird and Rubin (1977); Ghahramani and Jordan (1994) for missing values.
    """

    _state: GaussianMixtureState | None = None

    def __init__(
        self,
        n_components: int | str | Sequence[int] = 1,
        *,
        covariance_type: str = "full",
        numeric: Any = "auto",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int | None = None,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.numeric = numeric
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs

    @support_streams
    def predict(self, X: Any) -> IntArray:
        """Return the most probable component of each row."""

        def predict_block(state: GaussianMixtureState, numbers: FloatArray) -> _BlockResult:
            labels = find_argmax(state.components.compute_log_joints(numbers))
            return labels, labels < 0

        return self._map_blocks(X, predict_block)

    def impute(self, X: Any) -> Any:
        """Return a copy of a table with each missing value replaced by its conditional mean."""

        def impute_block(state: GaussianMixtureState, numbers: FloatArray) -> _BlockResult:
            posterior = state.components.compute_posterior(numbers)
            rows = state.components.impute_rows(numbers, posterior.responsibilities)
            return rows, np.isnan(posterior.log_likelihoods)

        state, table = self.get_fitted_state(), to_table(X)
        imputed = self._map_blocks(table, impute_block)
        if isinstance(X, np.ndarray) and imputed.shape == X.shape:
            return imputed
        features = state.select_numeric_columns(table)
        is_missing, columns = np.isnan(read_numbers(features)), {}
        for index in np.flatnonzero(is_missing.any(axis=0)).tolist():
            cells = imputed[:, index].tolist()
            if temporal := state.schema.temporal.get(state.schema.numeric[index]):
                rows = np.flatnonzero(is_missing[:, index])
                seconds = imputed[rows, index].tolist()
                cells = fill_missing_cells(features, index, rows, seconds, temporal)
            columns[features.get_source_index(index)] = cells
        return replace_columns(X, columns)

    def sample(self, n_samples: int = 1) -> tuple[FloatArray, IntArray]:
        """Return random rows, in the order of their components, and the component of each."""
        components, seed = self.get_fitted_state().components, self.random_state
        rng = to_generator(to_legacy_generator(None) if seed is None else seed)
        validate_integer("n_samples", n_samples, 1)
        column_count = components.means.shape[1]
        byte_count = 16 * int(n_samples) * (column_count + 1)
        check_memory_limit(t"a sample of {n_samples:,} rows", byte_count, "Draw it in parts")
        sizes = rng.multinomial(n_samples, components.weights / components.weights.sum())
        rows, ends = rng.standard_normal((n_samples, column_count)), sizes.cumsum()
        for index in np.flatnonzero(sizes).tolist():
            components.transform_noise(index, rows[ends[index] - sizes[index] : ends[index]])
        return rows, np.repeat(np.arange(len(sizes)), sizes)

    def get_fitted_state(self) -> GaussianMixtureState:
        """Return the parameters and the record of the fit.

        They reflect any assignment to `weights_`, `means_` or `covariances_`.
        """
        if not hasattr(self, "covariances_"):
            raise_not_fitted(self)
        arrays, state = (self.weights_, self.means_, self.covariances_), self._state
        if state and state.has_parameters(*arrays):
            return state
        covariance_type = state.components.covariance_type if state else self.covariance_type
        weights, means, covariances = (np.array(array, float, order="C") for array in arrays)
        components = GaussianComponents(covariance_type, weights, means, covariances)
        column_count = means.shape[1]
        if state and len(state.schema.numeric) == column_count:
            comparison = state.comparison._replace(entropy=None)
            return replace(
                state, components=components, initial_components=None, comparison=comparison
            )
        names = getattr(self, "feature_names_in_", None)
        schema = build_numeric_schema(range(column_count) if names is None else list(names))
        settings = state.settings if state else self.get_hyperparameters()
        return GaussianMixtureState(settings, schema, components, np.zeros(column_count))

    def set_fitted_state(self, state: GaussianMixtureState) -> None:
        """Replace the parameters and the record of the fit, as `load` does."""
        components, names = state.components, state.schema.names
        self.precisions_, self.precisions_cholesky_ = components.compute_precisions()
        self._state = state
        self.weights_, self.means_ = components.weights.copy(), components.means.copy()
        self.covariances_ = components.covariances.copy()
        self.n_components_, self.n_features_in_ = len(components.weights), len(names)
        self.history_, self.n_iter_ = list(state.history), len(state.history)
        self.converged_, self.bics_ = state.converged, state.comparison.bics
        self.lower_bounds_ = [objective / state.total_weight for objective in state.history]
        self.lower_bound_ = self.lower_bounds_[-1] if state.history else -math.inf
        vars(self).pop("feature_names_in_", None)
        if not isinstance(names, range):
            self.feature_names_in_ = np.array(names, object)

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters, as BIC counts them."""
        return self.get_fitted_state().components.parameter_count

    @property
    def kinds_(self) -> dict[Any, str]:
        """How each column is read: "gaussian", or "identifier" if it is left out."""
        schema = self.get_fitted_state().schema
        return {
            name: "gaussian" if column_type == ColumnType.NUMERIC else "identifier"
            for name, column_type in zip(schema.names, schema.column_types, strict=True)
        }

    @property
    def read_options(self) -> CellOptions:
        """The options with which the training table was read, which apply to every later one."""
        return self.get_fitted_state().schema.options

    def _fit(self, X: Any, sample_weight: Any) -> None:
        self._validate_settings()
        previous = self.get_fitted_state() if self.warm_start and hasattr(self, "means_") else None
        rows = to_unlabelled_source(X, sample_weight)
        schema = previous.schema if previous else self._infer_schema(rows)
        rows = _select_features(schema, rows)
        # Given means reproduce an exercise or another library, where no value is rounded.
        steps = None if self.means_init is None else np.zeros(len(schema.numeric))
        dataset = WeightedDataset(rows, steps)
        settings = self.get_hyperparameters() | {"means_init": order_means(self.means_init, schema)}
        fitter = GaussianFitter(dataset, settings, previous.components if previous else None)
        fit, comparison = self._select_model(fitter)
        if self.max_iter != 0:
            fit.warn_if_not_converged()
        state = GaussianMixtureState(
            settings=settings,
            schema=schema,
            components=fit.parameters,
            rounding_steps=dataset.rounding_steps,
            initial_components=fit.initial_parameters,
            total_weight=dataset.total_weight,
            history=fit.history if self.max_iter != 0 else [],
            converged=fit.converged,
            comparison=comparison,
        )
        self.set_fitted_state(state)

    def _validate_settings(self) -> None:
        validate_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        validate_choice("init_params", self.init_params, INIT_METHODS)
        reg_covar = self.reg_covar
        if not (reg_covar is None or (isinstance(reg_covar, Real) and 0 <= reg_covar < math.inf)):
            raise InputError(t"reg_covar must be None or a number, 0 or more, not {reg_covar!r}")
        if self.max_iter is not None:
            validate_integer("max_iter", self.max_iter, 0)
        validate_integer("verbose_interval", self.verbose_interval, 1)

    def _infer_schema(self, rows: TrainingSource) -> Schema:
        """Infer the features. A `means_init` with an entry for every column declares them all."""
        try:
            covers_all_columns = np.shape(self.means_init)[1:] == (len(rows.names),)
        except ValueError:  # ragged, which `parse_initial_parameters` reports
            covers_all_columns = False
        return infer_schema(rows, "all" if covers_all_columns else self.numeric)

    def _select_model(
        self, fitter: GaussianFitter
    ) -> ModelSelection[GaussianComponents, ExpectedStatistics]:
        """Return the best run, and the criteria of each number of components tried."""
        row_count = max(fitter.row_count, int(fitter.total_weight))
        space = SearchSpace.from_setting(self.n_components, row_count, _BIC_LOOKAHEAD)
        if warm_components := fitter.warm_components:
            if len(warm_components.weights) not in space.component_counts:
                raise InputError("warm_start cannot change n_components: fit a new model")
            if warm_components.covariance_type != self.covariance_type:
                raise InputError("warm_start cannot change covariance_type: fit a new model")
            space = SearchSpace([len(warm_components.weights)])
        selection = fitter.select_model(space)
        if self.max_iter != 0 and fitter.uses_default_initialization:
            search = GaussianRareClusterSearch(fitter)
            selection = search.improve_selection(selection, space.component_counts)
        return selection

    def _derive_steps(self, X: Any, sample_weight: Any, options: TraceOptions) -> Steps:
        state = self.get_fitted_state()
        if state.initial_components is None:
            raise InputError(UNKNOWN_START_MESSAGE)
        options = options.validate_for_model(*state.means.shape)
        rows = to_unlabelled_data(X, sample_weight)
        rows = rows.with_table(state.select_numeric_columns(rows.table))
        return GaussianTraceFormatter(options, rows, state).derive_steps(
            state.initial_components, state.components, state.history, state.converged
        )

    def _compute_standard_errors(self, rows: TrainingSource, *, robust: bool) -> pl.DataFrame:
        state = self.get_fitted_state()
        return compute_standard_errors(state, _select_features(state.schema, rows), robust=robust)

    def _score_rounded_rows(self, table: Table) -> FloatArray:
        def score_block(state: GaussianMixtureState, numbers: FloatArray) -> _BlockResult:
            log_likelihoods = score_rounded_rows(state.components, state.rounding_steps, numbers)
            return log_likelihoods, np.isnan(log_likelihoods)

        return self._map_blocks(table, score_block)

    def _map_posteriors(self, X: Any, extract: Callable[[Posterior], Array]) -> Array:
        def score_block(state: GaussianMixtureState, numbers: FloatArray) -> _BlockResult:
            posterior = state.components.compute_posterior(numbers)
            return extract(posterior), np.isnan(posterior.log_likelihoods)

        return self._map_blocks(X, score_block)

    def _map_blocks(
        self, X: Any, process: Callable[[GaussianMixtureState, FloatArray], _BlockResult]
    ) -> Array:
        """Concatenate the results for the blocks of `X`, or raise for a row of zero density."""
        state = self.get_fitted_state()
        table = state.select_numeric_columns(to_table(X))
        read_rows = create_row_reader(table)

        def process_block(rows: slice) -> Array:
            result, has_zero_density = process(state, read_rows(rows))
            if has_zero_density.any():
                location = table.format_location(rows.start + int(has_zero_density.argmax()))
                raise ImpossibleEvidence(t"{location} is far from every component")
            return result

        with limit_threads(self.n_jobs):
            return np.concatenate(map_blocks(process_block, table.n_rows, sum(state.means.shape)))


def _select_features(schema: Schema, rows: TrainingSource) -> TrainingSource:
    return rows.map_chunks(lambda chunk: chunk.with_table(select_features(schema, chunk.table)))

"""Naive Bayes: given the class, every column is independent of the others."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self, override

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray
from bayeskit._runtime.exceptions import (
    InputError,
    deduplicate_warnings,
    format_list,
)
from bayeskit._runtime.hyperparameters import validate_choice, validate_non_negative
from bayeskit._runtime.messages import localize_text
from bayeskit.classifiers.generative import FittedState, GenerativeClassifier
from bayeskit.classifiers.semi_supervised import run_semi_supervised_em
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.discretization import validate_cuts
from bayeskit.data.schema import Schema
from bayeskit.data.schema_inference import ColumnTypeOverrides
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.table import Table, find_columns
from bayeskit.data.training_data import UNLABELLED_ROWS_TOPIC, TrainingData
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.conditional_independence import (
    create_naive_statistics,
    estimate_naive_distributions,
    estimate_normal_modes,
)
from bayeskit.distributions.density_registry import (
    NUMERIC_DENSITIES,
    get_density_class,
    list_numeric_options,
)
from bayeskit.distributions.fitted_attributes import NaiveAttributes
from bayeskit.distributions.numeric_density import NumericDensity, Smoothing
from bayeskit.distributions.responsibilities import EMHistory
from bayeskit.estimation.intervals import compute_entry_intervals
from bayeskit.stats.bin_ranges import create_with_ranges
from bayeskit.stats.moments import Moments
from bayeskit.stats.sketches import ValueSketches
from bayeskit.stats.smoothing import estimate_normals
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.state_row_counts import StateRowCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.sufficient_statistics import StatisticsSpec

_DEFAULT_DENSITY = "gaussian"


class NaiveBayes(GenerativeClassifier, NaiveAttributes):
    """P(c | x) ∝ P(c) · Π_j P(x_j | c), on any mix of labels, numbers, text and missing values.

    P(c) = (N_c + α) / (N + Kα), and for a categorical column with S states
    P(x | c) = (N_{x,c} + α) / (N_c + Sα), counting the rows where it is not missing. A text
    column is a bag of tokens, each drawn from one multinomial for the class.

    Parameters
    ----------
    alpha : float
        1 is Laplace smoothing, 0 is maximum likelihood, and others are Lidstone's.
    prior_alpha : float, optional
        α for the class prior. None means `alpha`.
    class_prior : dict or list, optional
        A prior to use in place of the estimate, by class or in the order of `classes_`.
    categorical : "auto", "all" or list
        The columns that are categorical, whatever they hold.
    text : "auto" or list
        The columns that hold free text.
    numeric : str or dict
        A density, such as "gaussian", "kde" or "poisson", or "bins", for every numeric column or by
        column. A column in the dict is numeric, whatever it holds.
    ddof : float
        Variances divide by N − ddof.
    var_prior : float
        The weight, in rows, of a column's pooled variance in each class's variance.
    cuts : dict, optional
        The cuts that bin a column, in place of learned ones.
    n_jobs : int, optional
        The maximum number of threads. None is all cores.
    unlabelled : {"drop", "em"}
        "drop" leaves out the rows without a class. With "em" they take part, divided among the
        classes by their posteriors (Nigam, McCallum, Thrun and Mitchell, 2000).
    max_iter : int
        The maximum number of steps of EM.
    tol : float
        EM has converged once a step gains less than this for each row.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        prior_alpha: float | None = None,
        class_prior: Any = None,
        categorical: Any = "auto",
        text: Any = "auto",
        numeric: Any = "gaussian",
        ddof: float = 0,
        var_prior: float = 1.0,
        cuts: Any = None,
        n_jobs: int | None = None,
        unlabelled: str = "drop",
        max_iter: int = 500,
        tol: float = 1e-5,
    ) -> None:
        self.alpha = alpha
        self.prior_alpha = prior_alpha
        self.class_prior = class_prior
        self.categorical = categorical
        self.text = text
        self.numeric = numeric
        self.ddof = ddof
        self.var_prior = var_prior
        self.cuts = cuts
        self.n_jobs = n_jobs
        self.unlabelled = unlabelled
        self.max_iter = max_iter
        self.tol = tol

    def _build_statistics_spec(self, names: ColumnNames) -> StatisticsSpec:
        densities, numeric_columns = _resolve_densities(self.numeric, names)
        if uses_em := self._uses_em():
            _validate_em_estimators(densities, validate_non_negative("ddof", self.ddof))
        overrides = ColumnTypeOverrides.from_arguments(
            names, self.categorical, numeric_columns, self.text
        )
        create = partial(_create_statistics, _group_by_density(densities), uses_em)
        if (is_binned := densities == "bins").any():
            create = partial(create_with_ranges, create)
        spec = StatisticsSpec(overrides, is_binned, {}, create)
        return spec.with_cuts(validate_cuts(self.cuts, names))

    def _estimate_distributions(
        self, schema: Schema, statistics: Statistics
    ) -> list[ConditionalDistribution]:
        densities, _ = _resolve_densities(self.numeric, schema.names)
        smoothing = _build_smoothing(self.get_hyperparameters(), statistics)
        return estimate_naive_distributions(
            schema, statistics, densities[schema.numeric], smoothing
        )

    def _validate_values(self, schema: Schema, table: Table) -> None:
        if self.numeric == _DEFAULT_DENSITY:
            return
        densities, _ = _resolve_densities(self.numeric, schema.names)
        for density_class, is_selected in _group_by_density(densities[schema.numeric]).items():
            density_class.validate_values(table, schema.numeric[is_selected])

    # Rows without a class

    @override
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with deduplicate_warnings(muted_topic=UNLABELLED_ROWS_TOPIC if self._uses_em() else None):
            return super().fit(X, y, sample_weight)

    @override
    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        cuts: Any = None,
        *,
        decay: float = 1.0,
        as_update: bool = False,
    ) -> Self:
        if self._uses_em() or (self._state and EMHistory in self._state.statistics):
            raise InputError('unlabelled="em" needs all rows at once: call fit, not partial_fit')
        return super().partial_fit(
            X, y, classes, sample_weight, cuts, decay=decay, as_update=as_update
        )

    def _uses_em(self) -> bool:
        return validate_choice("unlabelled", self.unlabelled, ("drop", "em")) == "em"

    def _refine_fit(
        self, state: FittedState, source: TrainingSource, previous: FittedState | None
    ) -> FittedState:
        if not self._uses_em() or (isinstance(source, TrainingData) and not source.unlabelled):
            return state
        spec = self._build_full_spec(state.schema.names)
        densities, _ = _resolve_densities(self.numeric, state.schema.names)
        validate = self._copy_unfitted()._validate_values
        summary = run_semi_supervised_em(state, spec, source, densities, validate)
        return self._build_fitted_state(summary, state.target, spec) if summary else state

    # Fitted attributes

    @property
    def kinds_(self) -> dict[Any, str]:
        """How each column is read: "categorical", "bins", "text", "identifier" or a density."""
        schema = self.schema_
        densities, _ = _resolve_densities(self._fitted.settings["numeric"], schema.names)
        return super().kinds_ | {schema.names[j]: str(densities[j]) for j in schema.numeric}

    def intervals(self, mass: float = 0.95) -> dict[Any, tuple[FloatArray, FloatArray]]:
        """Return the low and high ends of the credible interval of each of `probabilities_`."""
        tables = self._split_by_column(self._fitted.statistics[StateCounts].state_counts)
        alpha = self._fitted.settings["alpha"]
        return {
            name: compute_entry_intervals(counts, alpha, mass) for name, counts in tables.items()
        }

    def estimate_column_normals(self) -> tuple[FloatArray, FloatArray]:
        """Return the means and variances, as (classes, numeric columns)."""
        return self._estimate_normals()

    def _estimate_normals(self) -> tuple[FloatArray, FloatArray]:
        statistics = self._fitted.statistics
        smoothing = _build_smoothing(self._fitted.settings, statistics)
        return smoothing.estimate_normals(statistics[Moments])


def _resolve_densities(numeric: Any, names: ColumnNames) -> tuple[Array, list[int]]:
    """Return the density that each column has if it is numeric, and the columns `numeric` names."""
    options, is_by_column = list_numeric_options(), isinstance(numeric, Mapping)
    for density in numeric.values() if is_by_column else [numeric]:
        if not isinstance(density, str) or density not in options:
            raise InputError(
                t"numeric must be one of {format_list(options)}, or a dict of those by column, "
                t"not {density!r}"
            )
    dtype = np.array(options).dtype
    if not is_by_column:
        return np.full(len(names), numeric, dtype), []
    densities = np.full(len(names), _DEFAULT_DENSITY, dtype)
    columns = find_columns(list(numeric), names, "numeric")
    densities[columns] = list(numeric.values())
    return densities, columns


def _group_by_density(densities: Array) -> dict[type[NumericDensity], BoolArray]:
    """Return a mask of `densities` for each class of density that occurs in it."""
    masks = {name: densities == name for name in NUMERIC_DENSITIES}
    return {get_density_class(name): mask for name, mask in masks.items() if mask.any()}


def _validate_em_estimators(densities: Array, ddof: float) -> None:
    unsupported = [name for name in NUMERIC_DENSITIES if not get_density_class(name).supports_em]
    if ddof or np.isin(densities, unsupported).any():
        names = localize_text(" or ").join(f'"{name}"' for name in unsupported)
        raise InputError(
            t'unlabelled="em" cannot be used with numeric={names}, or with a ddof other than 0: '
            t"EM has no maximisation step for those estimates"
        )


def _create_statistics(
    density_masks: dict[type[NumericDensity], BoolArray],
    uses_em: bool,
    schema: Schema,
    class_count: int,
) -> Statistics:
    statistics = create_naive_statistics(schema, class_count)
    for density_class, is_selected in density_masks.items():
        if density_class.statistic_type:
            statistics.add(density_class.statistic_type(schema, class_count, is_selected))
    if ValueSketches in statistics:
        statistics.add(StateRowCounts(schema, class_count))
    if uses_em:
        statistics.add(EMHistory(schema))
    return statistics


def _build_smoothing(settings: dict[str, Any], statistics: Statistics) -> Smoothing:
    alpha, ddof, var_prior = (
        validate_non_negative(name, settings[name]) for name in ("alpha", "ddof", "var_prior")
    )
    em_history = statistics.get(EMHistory)

    def estimate_smoothed_normals(moments: Moments) -> tuple[FloatArray, FloatArray]:
        if em_history and len(em_history.history):
            return estimate_normal_modes(moments, var_prior, em_history.spreads)
        return estimate_normals(moments, ddof, var_prior)

    return Smoothing(alpha, ddof, var_prior, estimate_smoothed_normals)

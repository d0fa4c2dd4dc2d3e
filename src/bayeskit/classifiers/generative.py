"""Classifiers that estimate a prior and conditional distributions from sufficient statistics."""

import copy
import inspect
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import InputError, deduplicate_warnings, format_list
from bayeskit._runtime.hyperparameters import (
    is_same_parameter,
    raise_not_fitted,
    validate_integer,
    validate_non_negative,
)
from bayeskit._runtime.parallel import limit_threads
from bayeskit.classifiers.base import Classifier
from bayeskit.classifiers.incremental_cuts import (
    bin_deferred_columns,
    check_ranges,
    collect_statistics_with_cuts,
)
from bayeskit.classifiers.priors import complete_prior, estimate_prior, list_prior_classes
from bayeskit.classifiers.scoring import FactorScorer, compute_scores
from bayeskit.classifiers.unobserved_columns import UnobservedColumns
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.discretization import validate_cuts
from bayeskit.data.encoder import EncodedBatch, TableEncoder
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.schema_inference import warn_of_identifiers
from bayeskit.data.streams.training_stream import TrainingSource, to_training_source
from bayeskit.data.table import Table, find_columns, to_table
from bayeskit.data.training_data import TrainingData
from bayeskit.data.unseen_labels import UnseenLabelEncoder
from bayeskit.distributions.class_prior import ClassPrior
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.factorization import Factorization
from bayeskit.distributions.fitted_attributes import ColumnAttributes
from bayeskit.io.labels import Label
from bayeskit.stats.column_reordering import reorder_columns
from bayeskit.stats.decay import decay_statistics, validate_decay
from bayeskit.stats.histograms import ColumnHistograms
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.sufficient_statistics import (
    StatisticsSpec,
    SufficientStatistics,
    finalize_statistics,
    merge_statistics,
    migrate_statistics,
)
lazy from bayeskit.decision.loss import parse_loss
lazy from bayeskit.derivation.steps import Steps
lazy from bayeskit.explain import Explanation
lazy from bayeskit.explain.analysis import ExplanationContext, PredictionAnalysis
lazy from bayeskit.explain.attribution import Attributor
lazy from bayeskit.explain.encoded_row import EncodedRow, fill_omitted_columns, to_single_row_table
lazy from bayeskit.explain.joint_probability import add_correction_term, derive_joint_probability
lazy from bayeskit.explain.outliers import describe_outliers
lazy from bayeskit.explain.parameter_tables import format_parameter_steps

_ENCODING_PARAMETERS = ("categorical", "text", "numeric", "binarize")
_TEXTBOOK_SETTINGS = {"alpha": 0, "ddof": 1, "var_prior": 0, "shrinkage": 0}
_MAX_TABLE_ROWS = 10_000


class FittedState(NamedTuple):
    """A model's whole state. It is replaced atomically, so a fit that fails changes nothing."""

    settings: dict[str, Any]
    """The hyperparameters at the time of the fit."""
    target: str | None
    summary: SufficientStatistics
    """What is saved and added to. The fields below follow from it and the hyperparameters."""
    schema: Schema
    statistics: Statistics
    class_prior: ClassPrior
    likelihood: Factorization
    unobserved: UnobservedColumns | None

    @property
    def prior(self) -> FloatArray:
        """P(c), as (classes,)."""
        return self.class_prior.probabilities


class GenerativeClassifier(ColumnAttributes, Classifier):
    """P(c, x) as a prior times conditional distributions, estimated from statistics that add.

    A subclass implements `_build_statistics_spec` and `_estimate_distributions`. Prediction, worked
    steps, `partial_fit`, `merge` and saving follow from those.

    Code that is built on a model, as the other packages are, uses `distributions_` and this
    *extension interface*. It takes and returns internal types, so the API reference omits it.

    - `encode_table`, `encode_row` and `score_batch` separate encoding from scoring, so that
      importance and plots can score modified rows.
    - `create_statistics` and `fit_statistics` restore a model from saved statistics.
    - `merge_models` implements `bayeskit.merge`.
    - `estimate_column_normals` supplies the reference for outlier warnings.
    """

    alpha: float
    prior_alpha: float | None
    class_prior: Any
    _state: FittedState | None = None

    @classmethod
    def from_textbook(cls, **settings: Any) -> Self:
        """Return an unfitted model whose estimates are those of a textbook exercise.

        Counts are not smoothed (``alpha=0``). Naive Bayes takes the sample variance (``ddof=1``,
        ``var_prior=0``), and `GaussianBayes` does not shrink its covariances (``shrinkage=0``).

        Parameters
        ----------
        **settings
            Other hyperparameters, which take precedence: ``alpha=1`` is Laplace smoothing.
        """
        parameters = inspect.signature(cls).parameters
        if "alpha" not in parameters:
            raise InputError(t"{cls.__name__} has no textbook form: use NaiveBayes (--model nb)")
        defaults = {name: value for name, value in _TEXTBOOK_SETTINGS.items() if name in parameters}
        return cls(**(defaults | settings))

    # What a subclass defines

    @abstractmethod
    def _build_statistics_spec(self, names: ColumnNames) -> StatisticsSpec:
        """Validate the hyperparameters against the columns, and say which statistics to collect."""

    @abstractmethod
    def _estimate_distributions(
        self, schema: Schema, statistics: Statistics
    ) -> list[ConditionalDistribution]:
        """Return the likelihood, as distributions of disjoint groups of columns."""

    def _estimate_class_prior(self, classes: tuple[Label, ...], counts: FloatArray) -> ClassPrior:
        alpha = validate_non_negative("alpha", self.alpha)
        if self.prior_alpha is not None:
            alpha = validate_non_negative("prior_alpha", self.prior_alpha)
        probabilities = estimate_prior(counts, classes, alpha, self.class_prior)
        return ClassPrior(probabilities, counts, alpha, is_estimated=self.class_prior is None)

    def _validate_values(self, schema: Schema, table: Table) -> None:
        """Reject values that are outside the domain of the likelihood."""

    def _refine_fit(
        self, state: FittedState, source: TrainingSource, previous: FittedState | None
    ) -> FittedState:
        """Return the state after further passes over `source`, for a model that needs any.

        `previous` is the state to which `partial_fit` is adding.
        """
        return state

    def _find_unobserved_columns(
        self, schema: Schema, statistics: Statistics
    ) -> UnobservedColumns | None:
        """Return the correction for classes with no value in a numeric column, if one is needed."""
        return None

    def estimate_column_normals(self) -> tuple[FloatArray, FloatArray] | None:
        """Return means and variances, as (classes, numeric columns), if the model keeps moments.

        A value that is far from all of these is reported as an outlier.
        """
        return None

    # Fitting

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table.

        Parameters
        ----------
        X : table
            A frame, a dict of columns, an array or a stream.
        y, sample_weight : array of shape (rows,), or the name of a column of `X`
            The class and the weight of each row.
        """
        with deduplicate_warnings():
            source = to_training_source(X, y, sample_weight)
            self._state = self._fit_source(source, None, {}, is_final=True)
        return self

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
        """Add rows. With the same cuts and no EM, any chunking gives the model that `fit` gives.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : list, optional
            Classes to declare, which may have no row yet.
        cuts : dict, optional
            Cuts by column, on the first call. Otherwise a binned column keeps the cuts of the first
            rows that suffice to learn them, and a chunk that lies mostly outside the range of those
            rows raises `InputError`.
        decay : float
            A factor in (0, 1] that multiplies the weights of all earlier rows, so that a model
            follows data that change. Cuts, parents and weights that are already fixed stay so.
        as_update : bool
            Whether the rows are later data for a finished model, and not one more chunk of its
            table. Identifiers then stay out even if their numbers restart, and values beyond the
            bins count in the end bins, with a warning. A `decay` below 1 implies it.
        """
        decay = validate_decay(decay)
        as_update = as_update or decay < 1
        if classes is not None and (isinstance(classes, str) or not np.iterable(classes)):
            raise InputError(t"classes must be a list of classes, not {classes!r}")
        previous = self._state
        if previous and as_update:
            previous = self._freeze_identifiers(previous)
        declared = [
            *(previous.summary.classes if previous else ()),
            *list_prior_classes(self.class_prior),
            *(() if classes is None else classes),
        ]
        with deduplicate_warnings():
            schema = previous.schema if previous else None
            source = to_training_source(X, y, sample_weight, declared, schema)
            if previous:
                if isinstance(source, TrainingData) and not source.table.n_rows:
                    return self
                counted_schema = previous.summary.schema_state.schema
                source = source.map_chunks(
                    partial(_align_chunk, counted_schema, type(self).__name__)
                )
                previous = self._decay_state(previous, decay) if decay < 1 else previous
            cuts = {} if cuts is None else cuts
            self._state = self._fit_source(
                source, previous, cuts, is_final=False, as_update=as_update
            )
        return self

    def _freeze_identifiers(self, fitted: FittedState) -> FittedState:
        """Return `fitted` with the columns that are now read as identifiers fixed as such."""
        state = fitted.summary.schema_state
        is_identifier = fitted.schema.column_types == ColumnType.IDENTIFIER
        columns = np.flatnonzero(
            is_identifier & (state.schema.column_types != ColumnType.IDENTIFIER)
        )
        if types := dict.fromkeys(columns.tolist(), ColumnType.IDENTIFIER):
            state = replace(
                state,
                schema=state.schema.with_column_types(types),
                counters={j: value for j, value in state.counters.items() if j not in types},
                observed_counts={j: n for j, n in state.observed_counts.items() if j not in types},
            )
            spec = self._copy_unfitted(**fitted.settings)._build_full_spec(state.schema.names)
            return fitted._replace(summary=migrate_statistics(spec, [fitted.summary], state))
        return fitted

    def _decay_state(self, state: FittedState, decay: float) -> FittedState:
        """Return `state` with decayed counts, for `_fit_source` to add to. Nothing is estimated."""
        spec = self._copy_unfitted(**state.settings)._build_full_spec(state.schema.names)
        prior = replace(state.class_prior, counts=decay * state.class_prior.counts)
        summary = decay_statistics(spec, state.summary, decay)
        return state._replace(summary=summary, class_prior=prior)

    def _build_full_spec(self, names: ColumnNames) -> StatisticsSpec:
        """Return the spec of the model's own statistics, and of those that every model keeps."""
        return self._build_statistics_spec(names).with_histograms()

    def _fit_source(
        self,
        source: TrainingSource,
        previous: FittedState | None,
        cuts: Any,
        *,
        is_final: bool,
        as_update: bool = False,
    ) -> FittedState:
        """Return the state after adding `source` to `previous`. `is_final`: no rows will follow."""
        old_summary = previous.summary if previous else None
        names = old_summary.schema_state.schema.names if old_summary else source.names
        spec = self._build_full_spec(names).with_cuts(validate_cuts(cuts, names))
        if previous:
            _validate_same_encoding(self.get_hyperparameters(), previous, spec)
        with limit_threads(self.n_jobs):
            validate = self._copy_unfitted()._validate_values
            summary = collect_statistics_with_cuts(
                spec, source, old_summary, last=is_final, validate_chunk=validate
            )
            summary.statistics[ColumnHistograms].limit_resolution(summary.schema_state.n_rows)
            target = source.target or (previous.target if previous else None)
            if not isinstance(source, TrainingData):
                source = source.with_classes(summary.classes)
            state = self._build_fitted_state(summary, target, spec)
            if old_summary:
                check_ranges(spec, summary, old_summary, source, state.schema, as_update=as_update)
            state = self._refine_fit(state, source, previous)
        warn_of_identifiers(state.schema, previous.schema if previous else None)
        return state

    def _build_fitted_state(
        self, summary: SufficientStatistics, target: Any, spec: StatisticsSpec | None = None
    ) -> FittedState:
        """Return the state that follows from `summary` under the present hyperparameters."""
        spec = spec or self._build_full_spec(summary.schema_state.schema.names)
        schema, statistics = bin_deferred_columns(
            spec, summary, *finalize_statistics(spec, summary)
        )
        prior = self._estimate_class_prior(summary.classes, statistics[StateCounts].class_counts)
        settings = self.copy_hyperparameters()
        estimate = self._copy_unfitted(**settings)._estimate_distributions
        likelihood = Factorization(partial(estimate, schema, statistics))
        # Compiling reports hyperparameters that do not match the columns. If only the counts have
        # changed since it last succeeded, it can wait for a prediction.
        if not self._has_same_structure(settings, schema, summary.classes):
            likelihood.compile_factors()
        unobserved = self._find_unobserved_columns(schema, statistics)
        return FittedState(
            settings, target, summary, schema, statistics, prior, likelihood, unobserved
        )

    def _has_same_structure(
        self, settings: dict[str, Any], schema: Schema, classes: tuple[Label, ...]
    ) -> bool:
        state = self._state
        return (
            state is not None
            and schema is state.schema
            and classes == state.summary.classes
            and is_same_parameter(settings, state.settings)
        )

    def _copy_unfitted(self, **settings: Any) -> Self:
        """Return a copy without the fitted state, which is cheap to send to a worker."""
        unfitted = object.__new__(type(self))
        vars(unfitted).update(vars(self), **settings, _state=None)
        return unfitted

    def merge_models(self, others: Sequence[Self]) -> Self:
        """Return the model of the rows of this model and of `others`."""
        first, *rest = states = [model._fitted for model in (self, *others)]
        for other in rest:
            _validate_mergeable(first, other)
        merged, names = self._copy_unfitted(**copy.deepcopy(first.settings)), first.schema.names
        spec = merged._build_full_spec(names)
        summaries = [reorder_columns(spec, state.summary, names) for state in states]
        merged._state = merged._build_fitted_state(
            merge_statistics(spec, summaries), first.target, spec
        )
        return merged

    def adjust_prior(self, prior: Any) -> Self:
        """Return this model under another class prior, without a refit.

        P'(c | x) ∝ P(c | x) · P'(c) / P(c). The new model's `class_prior` is `prior`, so it is
        saved with the model, and `partial_fit` keeps it.

        Parameters
        ----------
        prior : dict, Series or Distribution
            P'(c) by class. One class may be omitted, and then takes the remainder.
        """
        fitted, classes = self._fitted, self.class_labels_
        settings = fitted.settings | {"class_prior": complete_prior(prior, classes)}
        estimate = self._copy_unfitted(**settings)._estimate_class_prior
        adjusted = self._copy_unfitted(class_prior=dict(settings["class_prior"]))
        old_prior = fitted.class_prior
        new_prior = replace(estimate(classes, old_prior.counts), offsets=old_prior.offsets)
        adjusted._state = fitted._replace(settings=settings, class_prior=new_prior)
        return adjusted

    def create_statistics(self, schema: Schema, class_count: int) -> Statistics:
        """Return the statistics of no rows, into which a saved model is loaded."""
        spec = self._build_full_spec(schema.names)
        if not ((schema.column_types == ColumnType.COUNT) == spec.type_overrides.counts).all():
            raise InputError("the types of its columns do not match the model")
        return spec.create_statistics(schema, class_count)

    def fit_statistics(self, summary: SufficientStatistics, target: str | None) -> Self:
        """Estimate the model from statistics, such as another model's `sufficient_statistics_`."""
        self._state = self._build_fitted_state(summary, target)
        return self

    # Scoring and explaining

    def explain(
        self,
        row: Any,
        loss: Any = None,
        language: str | None = None,
        *,
        unobserved: Sequence[Any] = (),
    ) -> Explanation:
        """Work out the prediction for one row step by step.

        Parameters
        ----------
        row : dict, list of values, or table of one row
            A feature that a dict omits is unobserved.
        loss : dict, frame or path, optional
            As for `risk`. With it, the steps go on to the risk of each action.
        language : {"en", "zh"}, optional
        unobserved : list of column names
            Missing values of `row` that stand for values not yet known, and so are never evidence.
        """
        fitted = self._fitted
        loss = None if loss is None else parse_loss(loss, self.class_labels_)
        unobserved = [unobserved] if isinstance(unobserved, str) else unobserved
        row, omitted = fill_omitted_columns(row, fitted.schema, fitted.target, loss)
        scorer = self._create_scorer(table := to_single_row_table(row))
        encoded = _encode_first_row(scorer.encoder, [*unobserved, *omitted])
        scores = self.score_batch(encoded.batch)[0]
        if not np.isfinite(scores.max()):
            scorer.reject_row(0)
        scorer.emit_warnings()

        derivation = derive_joint_probability(fitted.class_prior, self.distributions_, encoded)
        if fitted.unobserved:
            derivation = add_correction_term(derivation, scores)
        if normals := self.estimate_column_normals():
            rules = [*derivation.rules, *describe_outliers(encoded, *normals)]
            derivation = derivation._replace(rules=rules)
        context = ExplanationContext(
            fitted.target,
            self.class_labels_,
            fitted.class_prior.intercepts,
            self.score_batch,
            fitted.likelihood.build_grid,
            self._create_attributor(),
        )
        return Explanation(PredictionAnalysis(context, encoded, derivation, loss, table), language)

    def explain_parameters(
        self, language: str | None = None, *, columns: Sequence[Any] | None = None, rows: int = 30
    ) -> Steps:
        """Write out the prior and each column's table of P(x | c), as fractions of counts.

        A Gaussian column shows its mean and standard deviation. Naive Bayes, SPODE, TAN, AODE
        and KDB have these tables. They show the 10 most probable classes.

        Parameters
        ----------
        language : {"en", "zh"}, optional
        columns : list of column names, optional
            The columns to show. The default is the first 40.
        rows : int
            The maximum number of rows in each table, up to 10,000.
        """
        fitted, indices = self._fitted, None
        if columns is not None:
            names = [columns] if isinstance(columns, str) else columns
            indices = find_columns(names, fitted.schema.names, "columns")
        rows = validate_integer("rows", rows, 1, _MAX_TABLE_ROWS)
        lines = format_parameter_steps(
            fitted.class_prior, self.distributions_, self.class_labels_, indices, rows
        )
        return Steps(lines, language)

    def encode_row(self, row: Any, unobserved: Sequence[Any] = ()) -> EncodedRow:
        """Return one row, which has every feature, as the model reads it. See `explain`."""
        return _encode_first_row(self._create_scorer(to_single_row_table(row)).encoder, unobserved)

    def score_batch(self, batch: EncodedBatch) -> FloatArray:
        """Return log P(class, row), as (rows, classes), for rows encoded under `schema_`."""
        fitted = self._fitted
        factors = fitted.likelihood.normalized_factors
        scores = compute_scores(fitted.class_prior, factors, fitted.unobserved, batch)
        return scores[:, : len(fitted.prior)]

    def _create_scorer(self, X: Any, *, normalized: bool = False) -> FactorScorer:
        fitted = self._fitted
        table = fitted.schema.align_table(to_table(X), type(self).__name__)
        self._validate_values(fitted.schema, table)
        likelihood = fitted.likelihood
        factors = likelihood.normalized_factors if normalized else likelihood.compile_factors()
        encoder = self._create_encoder(table)
        return FactorScorer(encoder, fitted.class_prior, factors, fitted.unobserved)

    def _create_attributor(self) -> Attributor:
        fitted = self._fitted
        corrected = fitted.schema.numeric[fitted.unobserved.columns if fitted.unobserved else []]
        return Attributor(
            fitted.schema, fitted.class_prior, self.distributions_, self.score_batch, corrected
        )

    def _create_encoder(self, table: Table) -> TableEncoder:
        return TableEncoder(self._fitted.schema, table)

    # Fitted attributes

    @property
    def _fitted(self) -> FittedState:
        return self._state or raise_not_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    @property
    def distributions_(self) -> tuple[ConditionalDistribution, ...]:
        """The conditional distributions, each of a group of columns, whose product is P(x | c)."""
        return self._fitted.likelihood.distributions

    @property
    def is_factorized_(self) -> bool:
        """Whether the scores are those of `distributions_`, with no class corrected afterwards.

        `GaussianBayes` and `AutoBayes` correct a class that had no value in a numeric column.
        """
        return self._fitted.unobserved is None

    def _select_distributions[D](self, distribution_type: type[D]) -> list[D]:
        return [each for each in self.distributions_ if isinstance(each, distribution_type)]

    @property
    def parents_(self) -> dict[Any, list[Any]]:
        """Each column's parents other than the class."""
        parents: dict[Any, list[Any]] = {}
        for distribution in self.distributions_:
            parents |= distribution.parents
        return {name: parents[name] for name in self.schema_.names if name in parents}

    @property
    def class_distribution_(self) -> ClassPrior:
        """The prior with its counts, and the term that it adds to each class's score."""
        return self._fitted.class_prior

    @property
    def sufficient_statistics_(self) -> SufficientStatistics:
        """All that the model keeps of its training rows."""
        return self._fitted.summary

    @property
    def statistics_(self) -> Statistics:
        """The statistics of `sufficient_statistics_`, migrated to `schema_`."""
        return self._fitted.statistics

    @property
    def hyperparameters_(self) -> dict[str, Any]:
        """The constructor's arguments at the time of the fit."""
        return copy.deepcopy(self._fitted.settings)

    @property
    def class_labels_(self) -> tuple[Label, ...]:
        """The classes as plain strings, numbers or booleans, in the order of `classes_`."""
        return self._fitted.summary.classes

    @property
    def target_(self) -> str | None:
        """The name of the column of classes, if it had one."""
        return self._fitted.target

    @property
    def class_count_(self) -> FloatArray:
        """The weight of each class's rows."""
        return self._fitted.class_prior.counts.copy()

    @property
    def class_prior_(self) -> FloatArray:
        """P(c), in the order of `classes_`."""
        return self._fitted.prior.copy()

    @property
    def cuts_(self) -> dict[Any, list[float]]:
        """The cuts of each binned column. A value on a cut falls in the lower bin."""
        schema = self._fitted.schema
        return {schema.names[j]: cuts.tolist() for j, cuts in sorted(schema.cuts.items())}


def validate_classifier(model: Any) -> None:
    """Reject a `model` argument that is not a bayeskit classifier."""
    if not isinstance(model, GenerativeClassifier):
        raise InputError(t"model must be a fitted bayeskit classifier, not {type(model).__name__}")


def _align_chunk(schema: Schema, model_name: str, chunk: TrainingData) -> TrainingData:
    return chunk.with_table(schema.align_table(chunk.table, model_name))


def _encode_first_row(encoder: TableEncoder, unobserved: Sequence[Any]) -> EncodedRow:
    batch = encoder.encode_batch(slice(0, 1))
    columns = find_columns(unobserved, encoder.schema.names, "unobserved")
    if isinstance(encoder, UnseenLabelEncoder):
        batch = encoder.mark_unobserved(batch, columns)
    return EncodedRow(encoder.schema, encoder.table, batch)


def _validate_mergeable(first: FittedState, second: FittedState) -> None:
    differing = [
        name
        for name, value in first.settings.items()
        if name != "n_jobs" and not is_same_parameter(value, second.settings[name])
    ]
    if differing:
        raise InputError(t"the models differ in {format_list(differing)}, so they do not add")
    if unshared := sorted({*map(str, first.schema.names)} ^ {*map(str, second.schema.names)}):
        raise InputError(t"the models have different columns: not all have {format_list(unshared)}")


def _validate_same_encoding(
    settings: dict[str, Any], previous: FittedState, spec: StatisticsSpec
) -> None:
    """Reject hyperparameters under which new rows would be counted unlike the earlier ones."""
    changed: list[str] = [
        name
        for name in _ENCODING_PARAMETERS
        if name in settings and not is_same_parameter(settings[name], previous.settings[name])
    ]
    old_cuts = previous.summary.schema_state.schema.cuts
    if not all(
        j in old_cuts and np.array_equal(cuts, old_cuts[j]) for j, cuts in spec.cuts.items()
    ):
        changed.append("cuts")
    if changed:
        raise InputError(
            t"{format_list(changed)} cannot change once rows are counted: call fit again"
        )

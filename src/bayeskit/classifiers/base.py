"""What every classifier derives from its scores: posteriors, predictions, risks and decisions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NoReturn, Protocol, Self

import numpy as np
lazy import polars as pl
lazy from sklearn.utils import ClassifierTags

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.estimator import Estimator
from bayeskit._runtime.hyperparameters import validate_integer
from bayeskit._runtime.memory import build_memory_error, check_memory_limit, get_memory_limit
from bayeskit._runtime.messages import localize_text
from bayeskit._runtime.parallel import limit_threads, map_rows
from bayeskit.classifiers.holdout import to_test_data
from bayeskit.data.encoder import EncodedBatch, TableEncoder
from bayeskit.data.object_labels import restore_objects
from bayeskit.data.streams import apply_read_options, support_streams
from bayeskit.data.table import Table, to_table
from bayeskit.distributions.contributions import ClassPairs
from bayeskit.distributions.normalization import (
    select_most_probable,
    subtract_row_max,
    to_log_posterior,
    to_posterior,
)
from bayeskit.io.cell_options import CellOptions
from bayeskit.io.labels import Label, to_label_array
from bayeskit.io.states import StateIndex
lazy from bayeskit.decision.class_names import get_class_index
lazy from bayeskit.decision.contrasts import select_deciding_classes
lazy from bayeskit.decision.loss import Loss, parse_loss
lazy from bayeskit.decision.risk import LossMatrix, to_loss_matrix
lazy from bayeskit.explain.attribution import Attributor
lazy from bayeskit.explain.reasons import (
    MAX_REASON_COUNT,
    REASON_DTYPE,
    build_reason_frame,
    format_cell_reasons,
    select_batch_reasons,
)

_MAX_UNCHECKED_CLASSES = 32  # up to here, a result is about the size of the caller's own table


class TableScorer(Protocol):
    """A fitted model bound to one table."""

    encoder: TableEncoder
    row_count: int
    row_cost: int
    """The work for one row, in cells."""

    def score_rows(self, rows: slice) -> FloatArray:
        """Return log P(class, row) as (rows, classes), perhaps padded with further columns."""

    def reject_row(self, row: int) -> NoReturn:
        """Raise the error that explains why a row has no finite score."""

    def emit_warnings(self) -> None:
        """Emit the warnings about all the rows that were scored."""


class Classifier(Estimator, ABC):
    """The base of all classifiers. A subclass implements the abstract members."""

    n_jobs: int | None

    @abstractmethod
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table."""

    @abstractmethod
    def _create_scorer(self, X: Any, *, normalized: bool = False) -> TableScorer:
        """Bind the model to a table. Unless `normalized`, a row's scores may share an offset."""

    @abstractmethod
    def _create_attributor(self) -> Attributor:
        """Return what splits the model's log odds by column."""

    @property
    @abstractmethod
    def class_labels_(self) -> tuple[Label, ...]:
        """The classes as plain strings, numbers or booleans, in the order of `classes_`."""

    @property
    @abstractmethod
    def read_options(self) -> CellOptions:
        """The options with which the training table was read."""

    @property
    def classes_(self) -> Array:
        """The classes, sorted. Columns of probabilities come in this order."""
        return to_label_array(restore_objects(self.class_labels_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        return tags

    @support_streams
    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        return self.classes_[self._select_indices(X)]

    @support_streams
    def predict_proba(self, X: Any) -> FloatArray:
        """Return P(class | row), as (rows, classes)."""
        return self._transform_scores(X, to_posterior)

    @support_streams
    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return log P(class | row), as (rows, classes)."""
        return self._transform_scores(X, to_log_posterior)

    @support_streams
    def predict_joint_log_proba(self, X: Any) -> FloatArray:
        """Return log P(class, row), as (rows, classes), with missing values summed out."""
        return self._transform_scores(X, None)

    def risk(self, X: Any, loss: Any = None) -> FloatArray:
        """Return R(a | x) = Σ_c loss[a][c] · P(c | x), as (rows, actions) in the loss's order.

        Parameters
        ----------
        X : table
        loss : dict, frame or path, optional
            ``{action: {class: loss}}``, a frame, or the path of a CSV or JSON file. One number in
            place of the inner dict holds for every class. None is 0-1 loss. A cell may also be the
            name of a column of `X`, arithmetic such as ``"0.6*amount"``, or a Polars expression.
        """
        return self._compute_risks(X, parse_loss(loss, self.class_labels_))

    def decide(self, X: Any, loss: Any = None) -> Array:
        """Return the action of least risk for each row. Actions need not be classes.

        Parameters
        ----------
        X : table
        loss : dict, frame or path, optional
            As for `risk`.
        """
        if loss is None:
            return self.predict(X)
        return self._select_actions(X, parse_loss(loss, self.class_labels_))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy: the fraction of rows whose most probable class is correct."""
        options = self.read_options.with_classes(y, self.class_labels_)
        table = to_table(apply_read_options(X, options)).with_options(options)
        data = to_test_data(table, y, sample_weight, self.class_labels_)
        predicted = self._select_indices(data.table)
        class_indices = StateIndex(data.classes).get_indices(self.class_labels_)
        is_correct = class_indices[predicted] == data.class_indices
        return float(np.average(is_correct, weights=data.weights))

    def compute_contributions(self, X: Any, label: Any = None) -> pl.DataFrame:
        """Split each row's log odds of a class into a term for each feature, and a baseline.

        log P(label | x) / P(rival | x) = baseline + Σ_j contribution_j, where the rival is the
        row's most probable other class. For independent columns, a contribution is the
        log-likelihood ratio of the column's value (Good, 1950). Dependent columns share their
        joint ratio. A value that rules out one of the two classes contributes ±inf.

        Parameters
        ----------
        X : table
        label : class, optional
            The default is each row's most probable class.

        Returns
        -------
        DataFrame
            A column for each feature, then `baseline`. A feature of that name becomes `baseline_2`.
        """
        class_index = None
        if label is not None:
            class_index = get_class_index(label, StateIndex(self.class_labels_), "label")
        attributor = self._create_attributor()
        values = np.asarray(self._compute_contributions(X, class_index))  # computes a Dask array
        return pl.DataFrame(dict(zip(attributor.names, values.T, strict=True)))

    def select_reasons(self, X: Any, count: int = 4, loss: Any = None) -> pl.DataFrame:
        """Return the values and words that most favour each row's prediction or decision.

        A value that counts against the outcome is never a reason, so a row may have fewer than
        `count`. If no value favours the outcome, its one reason is the class prior and the loss.

        Parameters
        ----------
        X : table
        count : int
            The number of reasons, from 1 to 100.
        loss : dict, frame or path, optional
            As for `risk`. With it, the reasons are for the action that `decide` takes, rather than
            the action that suits the most common class. For that action itself, and where the
            actions are classes, they are against the action of next least risk.

        Returns
        -------
        DataFrame
            For k from 1 to `count`: `reason_k`, such as "income = 21000" or "score is missing";
            `column_k`, the name of its column; and `contribution_k`, in log odds.
        """
        count = validate_integer(localize_text("the number of reasons"), count, 1, MAX_REASON_COUNT)
        parsed_loss = None if loss is None else parse_loss(loss, self.class_labels_)
        reasons = np.asarray(self._select_reasons(X, count, parsed_loss))  # computes a Dask array
        return build_reason_frame(self._create_attributor().schema, reasons)

    def encode_table(self, X: Any) -> EncodedBatch:
        """Return all the rows of a table as the model reads them."""
        scorer = self._create_scorer(X)
        batch = scorer.encoder.encode_batch(slice(0, scorer.row_count))
        scorer.emit_warnings()
        return batch

    @support_streams
    def _compute_contributions(self, X: Any, class_index: int | None) -> FloatArray:
        attributor = self._create_attributor()

        def fill_rows(batch: EncodedBatch, shifted: FloatArray) -> None:
            first = (
                select_most_probable(shifted)
                if class_index is None
                else np.full(len(shifted), class_index)
            )
            pairs = ClassPairs.from_scores(shifted, first)
            result[:, batch.rows] = attributor.sum_by_column(batch, pairs)

        with limit_threads(self.n_jobs):
            scorer, width = self._create_scorer(X), len(attributor.columns)
            if width > scorer.row_cost:  # the table is sparse, unlike the result
                check_memory_limit(
                    t"contributions of {width - 1:,} columns for {scorer.row_count:,} rows",
                    8 * width * scorer.row_count,
                    "Use select_reasons, pass fewer rows at a time",
                )
            result = np.empty((width, scorer.row_count))
            self._map_scored_batches(scorer, attributor, fill_rows)
        return result.T

    @support_streams
    def _select_reasons(self, X: Any, count: int, loss: Loss | None) -> Array:
        attributor, table = self._create_attributor(), to_table(X)

        def fill_rows(batch: EncodedBatch, shifted: FloatArray) -> None:
            pairs = ClassPairs.from_scores(shifted, select_most_probable(shifted))
            if losses is not None:
                classes = select_deciding_classes(
                    losses.take_rows(batch.rows),
                    shifted,
                    self.class_labels_,
                    attributor.prior.probabilities,
                )
                pairs = ClassPairs(*classes, pairs.class_count)
            terms = attributor.compute_terms(batch, pairs)
            select_batch_reasons(attributor.schema, terms, batch, result[batch.rows])

        with limit_threads(self.n_jobs):
            scorer = self._create_scorer(table)
            losses = None if loss is None else self._bind_loss(loss, table)
            result = np.zeros((scorer.row_count, count), REASON_DTYPE)  # faster than np.empty
            self._map_scored_batches(scorer, attributor, fill_rows)
        format_cell_reasons(scorer.encoder, result, has_loss=loss is not None)
        return result

    def _map_scored_batches(
        self,
        scorer: TableScorer,
        attributor: Attributor,
        process_batch: Callable[[EncodedBatch, FloatArray], None],
    ) -> None:
        """Call `process_batch` with each encoded batch, and its scores less their maxima."""
        class_count = len(self.class_labels_)

        def score_rows(rows: slice) -> None:
            batch = scorer.encoder.encode_batch(rows)
            shifted = np.empty((len(batch.numbers), class_count))
            scores = np.ascontiguousarray(attributor.score(batch))
            if (invalid_row := subtract_row_max(scores, shifted)) >= 0:
                scorer.reject_row(rows.start + invalid_row)
            process_batch(batch, shifted)

        numeric_cells = len(attributor.schema.numeric) * class_count
        scorer.row_cost = max(scorer.row_cost, len(attributor.columns), numeric_cells)
        self._map_batches(scorer, score_rows)

    @support_streams
    def _compute_risks(self, X: Any, loss: Loss) -> FloatArray:
        table = to_table(X)
        return self._bind_loss(loss, table).compute_risks(self.predict_proba(table))

    @support_streams
    def _select_actions(self, X: Any, loss: Loss) -> Array:
        table = to_table(X)
        losses = self._bind_loss(loss, table)

        def select_actions(shifted: FloatArray, rows: slice) -> IntArray:
            return losses.take_rows(rows).select_action_indices(to_posterior(shifted))

        return to_label_array(losses.actions)[self._select_indices(table, select_actions)]

    def _bind_loss(self, loss: Loss, table: Table) -> LossMatrix:
        names = list(getattr(self, "feature_names_in_", ())) if loss.formulas else ()
        return to_loss_matrix(
            loss, self.class_labels_, table.with_options(self.read_options), names
        )

    def _transform_scores(
        self, X: Any, transform: Callable[[FloatArray], FloatArray] | None
    ) -> FloatArray:
        """Return the joint scores, or apply `transform` in place to them less their maxima."""
        class_count = len(self.class_labels_)

        def fill_rows(rows: slice) -> None:
            scores = _score_and_shift(scorer, rows, shifted := result[rows])
            if transform is None:
                result[rows] = scores[:, :class_count]
            else:
                transform(shifted)

        with limit_threads(self.n_jobs):
            scorer = self._create_scorer(X, normalized=transform is None)
            _check_result_memory(scorer.row_count, class_count)
            result = np.empty((scorer.row_count, class_count))
            self._map_batches(scorer, fill_rows)
        return result

    def _select_indices(
        self, X: Any, select: Callable[[FloatArray, slice], IntArray] | None = None
    ) -> IntArray:
        """Return each row's most probable class, or what `select` gives for its shifted scores."""
        class_count = len(self.class_labels_)

        def fill_rows(rows: slice) -> None:
            shifted = np.empty((len(result[rows]), class_count))
            _score_and_shift(scorer, rows, shifted)
            result[rows] = select(shifted, rows) if select else select_most_probable(shifted)

        with limit_threads(self.n_jobs):
            scorer = self._create_scorer(X)
            result = np.empty(scorer.row_count, np.intp)
            self._map_batches(scorer, fill_rows)
        return result

    def _map_batches(self, scorer: TableScorer, process_batch: Callable[[slice], None]) -> None:
        def process_part(part: list[slice]) -> None:
            for rows in part:
                process_batch(rows)

        for _ in map_rows(
            process_part, scorer.row_count, scorer.row_cost, description="Predicting"
        ):
            pass
        scorer.emit_warnings()


def _score_and_shift(scorer: TableScorer, rows: slice, shifted: FloatArray) -> FloatArray:
    """Return the scores of `rows`, and store them in `shifted` less each row's maximum."""
    scores = scorer.score_rows(rows)
    if (invalid_row := subtract_row_max(scores, shifted)) >= 0:
        scorer.reject_row(rows.start + invalid_row)
    return scores


def _check_result_memory(row_count: int, class_count: int) -> None:
    size = 8 * row_count * class_count
    if class_count > _MAX_UNCHECKED_CLASSES and size > get_memory_limit():
        raise build_memory_error(
            t"probabilities of {class_count:,} classes for {row_count:,} rows",
            size,
            "Use predict or decide, pass fewer rows at a time",
        )

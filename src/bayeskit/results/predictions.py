"""The columns of a prediction: the most probable class, the posterior, a decision and reasons."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import defer_warnings
from bayeskit._runtime.parallel import limit_threads
from bayeskit.data.files.model_columns import open_classifier_stream, open_mixture_stream
from bayeskit.data.files.table_file import TableFile
from bayeskit.data.streams import Stream
from bayeskit.data.table import Table
from bayeskit.distributions.normalization import TIE_TOLERANCE
from bayeskit.io.labels import to_label
from bayeskit.io.row_writers import Columns, gather_labels
lazy from bayeskit.classifiers.generative import GenerativeClassifier
lazy from bayeskit.decision.loss import Loss, parse_loss
lazy from bayeskit.decision.risk import LossMatrix, select_least_risk, to_loss_matrix
lazy from bayeskit.explain.outliers import warn_of_outliers

# A dataclass evaluates its annotations, which would resolve the lazy imports. An alias does not.
type _OptionalLoss = Loss | None


@dataclass(frozen=True)
class Predictor:
    """A model, with the options that determine the columns of its predictions."""

    model: Any
    heading: str
    classes: list[Any]
    """Empty for a continuous target, of which `compute_posterior` returns the mean."""
    open_columns: Callable[..., Stream]
    """Streams the model's columns of a `TableFile`, and its `extra_columns`."""
    compute_posterior: Callable[[Table], FloatArray]
    loss: _OptionalLoss = None
    reason_count: int | None = None
    """Only a classifier gives reasons."""

    def open_stream(self, file: TableFile) -> Stream:
        """Stream the columns of `file` that the model and the loss read."""
        return self.open_columns(file, extra_columns=list_file_columns(self.loss, file))

    def build_columns(self, chunk: Table) -> Columns:
        """Return the results for the rows of `chunk`."""
        posterior = self.compute_posterior(chunk)
        if self.classes:
            columns = build_posterior_columns(self.heading, self.classes, posterior)
        else:
            columns = [(self.heading, pl.Series(posterior))]
        if self.loss:
            losses = to_loss_matrix(self.loss, self.classes, chunk)
            columns += _build_decision_columns(losses, posterior)
        if self.reason_count:
            with defer_warnings():  # the posterior has already counted this chunk's warnings
                reasons = self.model.select_reasons(chunk, self.reason_count, self.loss)
            columns += reasons.to_dict().items()
        return columns


def create_predictor(model: Any, *, loss: Any = None, reasons: int | None = None) -> Predictor:
    """Return the predictor of a classifier or a mixture. `loss` is as for `decide`."""
    open_columns: Callable[..., Stream]
    if isinstance(model, GenerativeClassifier):
        heading, classes = "prediction", [to_label(label) for label in model.classes_]
        open_columns = partial(open_classifier_stream, classifier=model)
        compute_posterior = _add_outlier_check(model)
    else:
        heading, classes = "cluster", list(range(model.n_components_))
        schema = model.get_fitted_state().schema
        open_columns = partial(open_mixture_stream, schema=schema, kinds=model.kinds_)
        compute_posterior = model.predict_proba
    parsed = None if loss is None else parse_loss(loss, classes)  # type: ignore[arg-type]
    return Predictor(model, heading, classes, open_columns, compute_posterior, parsed, reasons)


def list_file_columns(loss: Loss | None, file: TableFile) -> list[str]:
    """Return the columns of `file` that `loss` reads. A headerless file has only the model's."""
    if loss is None or not loss.formulas or file.is_headerless:
        return []
    return loss.list_columns(file.read_column_names())


def build_posterior_columns(heading: str, classes: Sequence[Any], posterior: FloatArray) -> Columns:
    """Return each row's most probable class under `heading`, then one column per class."""
    by_class = np.ascontiguousarray(posterior.T)
    indices = (by_class >= by_class.max(axis=0) * np.exp(-TIE_TOLERANCE)).argmax(axis=0)
    columns = [(heading, gather_labels(classes, indices))]
    for label, probabilities in zip(classes, by_class, strict=True):
        columns.append((f"p({label})", pl.Series(probabilities)))
    return columns


def _build_decision_columns(loss_matrix: LossMatrix, posterior: FloatArray) -> Columns:
    actions, risks = loss_matrix.actions, loss_matrix.compute_risks(posterior)
    columns = [("decision", gather_labels(actions, select_least_risk(risks)))]
    for action, action_risks in zip(actions, risks.T, strict=True):
        columns.append((f"risk({action})", pl.Series(action_risks)))
    return columns


def _add_outlier_check(classifier: GenerativeClassifier) -> Callable[[Table], FloatArray]:
    """Return `predict_proba`, wrapped to warn of numbers that are far from every class."""
    schema, normals = classifier.schema_, classifier.estimate_column_normals()
    if normals is None or not len(schema.numeric):
        return classifier.predict_proba

    def compute_posterior(chunk: Table) -> FloatArray:
        posterior = classifier.predict_proba(chunk)
        with limit_threads(classifier.n_jobs):
            warn_of_outliers(schema, schema.align_table(chunk, type(classifier).__name__), *normals)
        return posterior

    return compute_posterior

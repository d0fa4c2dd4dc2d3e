"""Permutation importance: how far the log loss rises if a column's values come from other rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.exceptions import InputError, deduplicate_warnings, format_list
from bayeskit._runtime.parallel import BLOCK_CELLS, limit_threads, map_parallel
from bayeskit._runtime.progress import track_progress
from bayeskit._runtime.random_state import to_seed
from bayeskit.classifiers.generative import GenerativeClassifier, validate_classifier
from bayeskit.classifiers.holdout import to_test_data
from bayeskit.data.batch_editing import take_rows
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import ColumnType
from bayeskit.data.streams import apply_read_options, as_stream
from bayeskit.data.streams.sampling import sample_stream
from bayeskit.data.table import to_table
from bayeskit.evaluation.replacement import ReplaceableRows
from bayeskit.evaluation.score_changes import create_change_function
from bayeskit.io.states import StateIndex

_MAX_LOSS = -np.log(1e-15)  # so that one row of probability 0 does not decide the mean
_TOLERANCE = 1e-12  # a smaller change of a loss is rounding error
_MAX_CHANGE = 500  # a larger change of a score may have underflowed, or rounded away other terms
_MIN_DRAWS, _MAX_REPEATS = 10_000, 30


def compute_importance(
    model: Any, X: Any, y: Any, sample_weight: Any = None, random_state: Any = 0
) -> pl.DataFrame:
    """Measure how much a fitted classifier relies on each column.

    A column's importance is the mean rise in −log P(y | x) when its value is replaced by that of
    a random row (Breiman, 2001). On rows that the model was not fitted to, a column of noise has
    an importance near 0, which may be negative.

    Parameters
    ----------
    model : classifier
        A fitted bayeskit classifier.
    X : table
        A frame, a dict of columns, an array, or a stream, which is sampled to 4 million cells.
    y, sample_weight : array of shape (rows,), or the name of a column of `X`
        The class and the weight of each row.
    random_state : int, Generator or None

    Returns
    -------
    DataFrame
        `column`, `importance` in nats per row, and its `standard_error` over the rows. The largest
        importance comes first. `plot` draws the frame.
    """
    validate_classifier(model)
    schema, seed = model.schema_, to_seed(random_state)
    with deduplicate_warnings():
        batch, classes, weights = _encode_test_rows(model, X, y, sample_weight, seed)
    row_count, probabilities = len(classes), weights / weights.sum()
    repeat_count = min(-(-_MIN_DRAWS // row_count), _MAX_REPEATS)
    rows = np.tile(np.arange(row_count), repeat_count)
    donors = np.random.default_rng(seed).choice(row_count, len(rows), p=probabilities)
    draw_weights = probabilities[rows] / repeat_count

    def measure_column(column: int) -> tuple[float, float]:
        rises = scorer.compute_rises(column, rows, donors)
        return _estimate_mean(rises, draw_weights, rows, donors)

    columns = np.flatnonzero(schema.column_types != ColumnType.IDENTIFIER).tolist()
    with limit_threads(model.n_jobs), limit_blas_threads():
        scorer = _DrawScorer(model, batch, classes)
        results = map_parallel(measure_column, columns, cell_count=len(rows) * len(columns))
        estimates = np.reshape([*track_progress(results, len(columns), "Predicting")], (-1, 2))
    frame = pl.DataFrame(
        {
            "column": pl.Series([str(schema.names[column]) for column in columns], dtype=pl.String),
            "importance": estimates[:, 0],
            "standard_error": estimates[:, 1],
        }
    )
    return frame.sort("importance", descending=True, maintain_order=True)


def _encode_test_rows(
    model: GenerativeClassifier, X: Any, y: Any, sample_weight: Any, seed: int
) -> tuple[EncodedBatch, IntArray, FloatArray]:
    """Return the rows that have a weight and a class of the model, with those classes' indices."""
    labels = model.class_labels_
    X = apply_read_options(X, model.read_options.with_classes(y, labels))
    if isinstance(y, str) and isinstance(sample_weight, str | None) and (stream := as_stream(X)):
        X = stream.single_chunk or sample_stream(stream, seed)
    data = to_test_data(to_table(X).with_options(model.read_options), y, sample_weight, labels)
    model_indices = np.full(len(data.classes), -1)
    model_indices[StateIndex(data.classes).get_indices(labels)] = range(len(labels))
    classes = model_indices[data.class_indices]
    weights = data.get_weights(slice(0, len(classes)))
    rows = np.flatnonzero((classes >= 0) & (weights > 0))
    if len(rows) < 2:
        raise InputError(
            t"importance needs at least 2 rows whose y is among the classes {format_list(labels)}, "
            t"not {len(rows)}"
        )
    table = data.table.take_rows(rows)
    model.predict(table)  # rejects a row that has no posterior
    return model.encode_table(table), classes[rows], weights[rows]


def _compute_losses(scores: FloatArray, classes: IntArray) -> FloatArray:
    """Return −log P(class | row), from scores of shape (classes, rows)."""
    true_scores = scores[classes, np.arange(len(classes))]
    with np.errstate(over="ignore", invalid="ignore"):  # the true class may be ruled out
        odds = np.exp(np.subtract(scores, true_scores, order="C"))
        losses: FloatArray = np.fmin(np.log(odds.sum(axis=0)), _MAX_LOSS)
    return losses


def _estimate_mean(
    values: FloatArray, weights: FloatArray, rows: IntArray, donors: IntArray
) -> tuple[float, float]:
    """Return the mean over draws, under `weights` that sum to 1, and its standard error.

    Draws are correlated if they share a row in either role, so the variance is the dyadic
    cluster-robust one (Aronow, Samii and Assenova, 2015), and at least that of independent draws.
    """
    mean = (weights * values).sum()
    residuals = weights * (values - mean)
    row_sums = np.bincount(rows, residuals)
    row_sums += np.bincount(donors, residuals, len(row_sums))
    independent_variance = np.square(residuals).sum()
    variance = max(np.square(row_sums).sum() - independent_variance, independent_variance)
    return mean, np.sqrt(variance)


class _DrawScorer:
    """Scores draws from the terms that the replaced cell changes, or else as whole rows."""

    def __init__(self, model: GenerativeClassifier, batch: EncodedBatch, classes: IntArray) -> None:
        self.model, self.data, self.classes = model, ReplaceableRows(model.schema_, batch), classes
        class_count = len(model.class_labels_)
        self.chunk_size = 512 + BLOCK_CELLS // (class_count + len(model.schema_.names))
        self.scores = np.empty((class_count, len(classes)))
        for rows in _split_indices(np.arange(len(classes)), self.chunk_size):
            self.scores[:, rows] = model.score_batch(take_rows(batch, rows)).T
        self.losses = _compute_losses(self.scores, classes)
        self.change_functions = {}
        for distribution in model.distributions_ if model.is_factorized_ else ():
            compute_changes = create_change_function(distribution, self.data, class_count)
            for index, column in enumerate(distribution.columns.tolist()):
                self.change_functions[column] = partial(compute_changes, index)

    def compute_rises(self, column: int, rows: IntArray, donors: IntArray) -> FloatArray:
        """Return the rise in the loss of each of `rows`, with its donor's cell in `column`."""
        cells, rises = self.data.read_cells(column), np.zeros(len(rows))
        draws = np.flatnonzero(cells[rows] != cells[donors])

        def store_rises(draws: IntArray, scores: FloatArray) -> None:
            draw_rows = rows[draws]
            rises[draws] = _compute_losses(scores, self.classes[draw_rows]) - self.losses[draw_rows]

        if len(draws) and (compute_changes := self.change_functions.get(column)):
            with np.errstate(all="ignore"):
                if (changes := compute_changes(rows[draws], donors[draws])) is not None:
                    store_rises(draws, self.scores.take(rows[draws], axis=1) + changes)
                    draws = draws[~(np.abs(changes, order="C").max(axis=0) < _MAX_CHANGE)]
        for chunk in _split_indices(draws, self.chunk_size):
            batch = self.data.build_draws(column, rows[chunk], donors[chunk])
            store_rises(chunk, self.model.score_batch(batch).T)
        rises[np.abs(rises) < _TOLERANCE] = 0
        return rises


def _split_indices(indices: IntArray, size: int) -> Iterator[IntArray]:
    return (indices[start : start + size] for start in range(0, len(indices), size))

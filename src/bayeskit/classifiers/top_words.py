"""The words that most distinguish each class, found by scoring rows of one word."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.hyperparameters import validate_integer
from bayeskit.classifiers.count_naive_bayes import CountClassifier
from bayeskit.classifiers.generative import FittedState, GenerativeClassifier, validate_classifier
from bayeskit.data.batch_editing import take_rows
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.data.sparse_counts import SparseCounts
from bayeskit.data.tokenization import StringSpans, TokenizedTexts, tokenize_texts
from bayeskit.distributions.contributions import ClassPairs
from bayeskit.distributions.likelihoods import sum_factors
from bayeskit.io.row_writers import gather_labels
from bayeskit.stats.text_counts import TextStatistics

_CHUNK_ROWS = 4096


class _WordRows(NamedTuple):
    """A row with no known word, and then a row for each of `words`."""

    column: str | None
    words: list[str]
    counts: FloatArray
    """(classes, words)."""
    batch: EncodedBatch


def find_top_words(model: Any, count: int = 10) -> pl.DataFrame:
    """Return the words that most distinguish each class, in a model of text or of counts.

    Words are ranked by contribution × log(1 + occurrences), so that neither a word that every
    class uses nor one that occurred once comes first.

    Parameters
    ----------
    model : classifier
        A fitted bayeskit classifier that has a text column, or a model of counts.
    count : int
        The greatest number of words for each class and text column.

    Returns
    -------
    DataFrame
        `class`; `column`, which is null in a model of counts; `word`; `contribution`, what the
        word alone adds to the log odds of the class against the next likeliest to use it; and
        `occurrences` in the class's training rows.
    """
    validate_classifier(model)
    count, fitted = validate_integer("count", count, 1), model._fitted
    if not (len(fitted.schema.text) or isinstance(model, CountClassifier)):
        raise InputError("the model has no text column: name one with text=[...] when fitting")
    frames = []
    for word_rows in _iter_word_rows(model):
        log_ratios = _compute_log_ratios(fitted, word_rows)
        classes = log_ratios.argmax(axis=1)
        pairs = ClassPairs.from_scores(log_ratios, classes)
        columns = {
            "class_index": classes,
            "class": gather_labels(model.class_labels_, classes),
            "column": pl.Series([word_rows.column] * len(classes), dtype=pl.String),
            "word": pl.Series(word_rows.words, dtype=pl.String),
            "contribution": pairs.subtract_scores(log_ratios),
            "occurrences": word_rows.counts[classes, np.arange(len(classes))],
        }
        priority = pl.col("contribution") * pl.col("occurrences").log1p()
        frames.append(
            pl.DataFrame(columns)
            .filter(priority.fill_nan(0) > 0)
            .sort(priority, "occurrences", "word", descending=[True, True, False])
            .filter(pl.int_range(pl.len()).over("class_index") < count)
        )
    return pl.concat(frames).sort("class_index", maintain_order=True).drop("class_index")


def _iter_word_rows(model: GenerativeClassifier) -> Iterator[_WordRows]:
    schema = model.schema_
    if isinstance(model, CountClassifier):
        width = len(schema.names)
        presence_count = 1 + np.floor(model.hyperparameters_.get("binarize", 0))
        counts = SparseCounts.from_arrays(
            np.append(0, np.arange(width + 1)), np.arange(width), np.full(width, presence_count)
        )
        batch = _create_missing_rows(schema, width + 1)._replace(sparse_counts=counts)
        yield _WordRows(None, [*map(str, schema.names)], model.feature_count_, batch)
        return
    for position, counter in enumerate(
        model._fitted.statistics[TextStatistics].token_counts.values()
    ):
        code_points, starts, stops = tokens = counter.vocabulary.tokens
        spans = StringSpans(code_points, np.append(0, starts), np.append(0, stops))
        batch = _create_missing_rows(schema, len(starts) + 1)
        texts = [*batch.texts]
        texts[position] = TokenizedTexts(spans, np.arange(len(starts) + 2))
        batch = batch._replace(texts=texts)
        yield _WordRows(str(counter.name), tokens.to_strings(), counter.counts, batch)


def _create_missing_rows(schema: Schema, row_count: int) -> EncodedBatch:
    """Return read-only rows in which every cell is missing."""
    missing_indices = schema.missing_indices.astype(np.uint32)
    return EncodedBatch(
        slice(0, row_count),
        np.broadcast_to(missing_indices, (row_count, len(missing_indices))),
        np.broadcast_to(np.nan, (row_count, len(schema.numeric))),
        [tokenize_texts([""] * row_count)] * len(schema.text),
    )


def _compute_log_ratios(fitted: FittedState, word_rows: _WordRows) -> FloatArray:
    """Return what each word adds to the scores, as (words, classes); -inf for an empty class."""
    factors, has_rows = fitted.likelihood.compile_factors(), fitted.class_prior.has_rows
    row_count = len(word_rows.words) + 1
    chunks = np.array_split(np.arange(row_count), 1 + row_count // _CHUNK_ROWS)
    scores = np.concatenate(
        [sum_factors(factors, take_rows(word_rows.batch, rows), len(has_rows)) for rows in chunks]
    )
    with np.errstate(invalid="ignore"):
        return np.where(has_rows, np.fmax(scores[1:] - scores[0], -np.inf), -np.inf)

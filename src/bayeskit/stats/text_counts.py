"""The vocabulary of each text column, and the counts of its tokens by class."""

import sys
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_value
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.sparse_counts import SparseCounts
from bayeskit.data.tokenization import StringSpans, TokenizedTexts, to_text_array
from bayeskit.data.vocabulary import Vocabulary
from bayeskit.stats.statistic import SchemaMigration, Statistic, Statistics
from bayeskit.stats.token_counts import add_occurrences, check_count_memory, validate_saved_counts

TYPICAL_VOCABULARY_SIZE = 1 << 16


class TokenCounts:
    """How often each token of one column occurs in each class."""

    def __init__(self, name: Any, class_count: int) -> None:
        self.name, self.vocabulary = name, Vocabulary()
        self._counts_by_id = np.zeros((class_count, 1))

    @property
    def counts(self) -> FloatArray:
        """The counts, as (classes, tokens)."""
        return self._counts_by_id[:, 1 : 1 + len(self.vocabulary)]

    def to_dict(self) -> dict[str, FloatArray]:
        """Return each token's counts by class, with the tokens sorted."""
        counts = dict(zip(self.vocabulary.tokens.to_strings(), self.counts.T.copy(), strict=True))
        return {token: counts[token] for token in sorted(counts)}

    def add_texts(self, texts: TokenizedTexts, classes: IntArray, weights: FloatArray) -> None:
        """Count texts that each belong to one class."""
        entries = to_sparse_counts(texts, self._register_tokens(texts.spans))
        add_occurrences(*entries, classes, weights, self._counts_by_id)

    def add_expected(self, texts: TokenizedTexts, responsibilities: FloatArray) -> None:
        """Count texts that have a weight in each class."""
        entries = to_sparse_counts(texts, self._register_tokens(texts.spans))
        for class_index in range(len(self._counts_by_id)):
            classes = np.full(len(responsibilities), class_index, np.uint32)
            weights = responsibilities[:, class_index].copy()
            add_occurrences(*entries, classes, weights, self._counts_by_id)

    def add_counts(self, tokens: StringSpans, counts: FloatArray, classes: IntArray) -> None:
        """Add the counts of distinct `tokens` in some of the classes."""
        token_ids = self._register_tokens(tokens)
        self._counts_by_id[classes[:, None], token_ids] += counts

    def _register_tokens(self, tokens: StringSpans) -> Array:
        token_ids = self.vocabulary.add_tokens(tokens)
        (class_count, capacity), size = self._counts_by_id.shape, len(self.vocabulary)
        if size >= capacity:
            subject = t"tokens of {format_value(self.name)}"
            check_count_memory(class_count, size, subject, "Leave out the column or merge classes")
            growth = size + 1 - capacity + size // 4
            self._counts_by_id = np.pad(self._counts_by_id, [(0, 0), (0, growth)])
        return token_ids


class TextStatistics(Statistic):
    """A `TokenCounts` for each text column, by its index in the schema."""

    key = "words"

    def __init__(self, schema: Schema, class_count: int) -> None:
        self.classes = np.arange(class_count, dtype=np.uint32)
        self.token_counts = {
            column: TokenCounts(schema.names[column], class_count)
            for column in schema.text.tolist()
        }

    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        """Count the tokens of some rows."""
        for counter, texts in zip(self.token_counts.values(), batch.texts, strict=True):
            counter.add_texts(texts, classes, weights)

    def update_expected(self, batch: EncodedBatch, responsibilities: FloatArray) -> None:
        """Count rows that have a weight in each class, as (rows, padded classes)."""
        for counter, texts in zip(self.token_counts.values(), batch.texts, strict=True):
            counter.add_expected(texts, responsibilities)

    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        """Add the counts of `other`, and tokenize the columns that it counted as states."""
        new_classes = self.classes[migration.classes]
        for column, counter in other.token_counts.items():
            tokens = counter.vocabulary.tokens
            self.token_counts[column].add_counts(tokens, counter.counts, new_classes)
        for column in migration.find_retyped_columns(ColumnType.TEXT):
            counts = migration.get_state_counts(column)
            classes, states = np.nonzero(counts)
            labels = to_text_array(migration.old_schema.states.get(column, ()))
            texts = migration.old_schema.text_options.tokenize_texts(labels[states])
            self.token_counts[column].add_texts(
                texts, new_classes[classes], counts[classes, states]
            )

    def copy_reordered(self, other: Self, columns: IntArray) -> None:
        """Take the counters of `other`, whose column j is column ``columns[j]`` here."""
        moved = {int(columns[column]): counter for column, counter in other.token_counts.items()}
        self.token_counts = dict(sorted(moved.items()))

    @property
    def size(self) -> int:
        """An estimate of the number of cells."""
        return TYPICAL_VOCABULARY_SIZE * len(self.classes) * len(self.token_counts)

    def to_arrays(self) -> dict[str, Array]:
        """Return each column's tokens and counts, for saving."""
        arrays: dict[str, Array] = {}
        for column, counter in self.token_counts.items():
            code_points, _, stops = counter.vocabulary.tokens
            arrays[f"{column}/letters"] = code_points
            arrays[f"{column}/ends"] = stops
            arrays[f"{column}/counts"] = counter.counts
        return arrays

    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        """Validate and load the result of `to_arrays`."""
        for column, counter in self.token_counts.items():
            tokens = _validate_tokens(arrays[f"{column}/letters"], arrays[f"{column}/ends"])
            counts = arrays[f"{column}/counts"]
            if counts.shape != (shape := (len(self.classes), len(tokens.stops))):
                raise InputError(t"the token counts have shape {counts.shape}, not {shape}")
            validate_saved_counts(counts.astype(np.float64))
            counter.add_counts(tokens, counts, self.classes)
            if len(counter.vocabulary) < len(tokens.stops):
                raise InputError("a token is listed twice")


def create_text_statistics(schema: Schema, class_count: int) -> Statistics:
    """Return the empty statistics of a schema's text columns, if it has any."""
    return Statistics(TextStatistics(schema, class_count))


def to_sparse_counts(texts: TokenizedTexts, token_ids: Array) -> SparseCounts:
    """Return a CSR row for each text, with an entry of 1 for each occurrence of a token."""
    return SparseCounts.from_arrays(texts.offsets, token_ids, np.ones(len(token_ids)))


def _validate_tokens(code_points: Array, stops: Array) -> StringSpans:
    """Check saved tokens, since compiled code reads them without bounds checks."""
    if all(array.ndim == 1 and array.dtype.kind in "iu" for array in (code_points, stops)):
        bounds = np.append(0, stops.astype(np.int64))
        is_surrogate = (code_points >= 0xD800) & (code_points < 0xE000)
        is_valid = ((code_points > 0) & (code_points <= sys.maxunicode) & ~is_surrogate).all()
        if is_valid and (bounds[1:] > bounds[:-1]).all() and bounds[-1] == len(code_points):
            return StringSpans(code_points.astype(np.uint32), bounds[:-1], bounds[1:])
    raise InputError("its tokens are not valid text")

"""A bounded sample of each class's distinct rows, independent of their order, chunks and units."""

import zlib
from functools import partial
from typing import Any, NamedTuple, Self, override

import numpy as np
lazy from scipy import sparse

from bayeskit._runtime.array_types import Array, FloatArray, IntArray, compute_offsets
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.tokenization import TokenizedTexts
from bayeskit.stats.rescan import rescan_statistic
from bayeskit.stats.statistic import SchemaMigration, Statistic
from bayeskit.stats.text_counts import TokenCounts

_BASE_FREQUENCY = 256  # periods of a key per unit of a logit
_MAX_REFINEMENTS, _REFINEMENT_FACTOR = 5, 64
_RANGE_MARGIN = 1e-7  # the fraction of a range that keeps the logits of its ends finite
_SPLITMIX_MULTIPLIERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


def hash_rows(seed: int, *parts: Array) -> Array:
    """Return a 64-bit hash of each row of some integer arrays, each of shape (rows, columns)."""
    hashes, random = np.zeros(len(parts[0]), np.uint64), np.random.default_rng(seed)
    for part in parts:
        cells = part.astype(np.uint64) + random.integers(1 << 63, size=part.shape[1], dtype="u8")
        for multiplier in _SPLITMIX_MULTIPLIERS:
            cells ^= cells >> np.uint64(30)
            cells *= np.uint64(multiplier)
        hashes += np.einsum("ij->i", cells ^ (cells >> np.uint64(31)))
    return hashes


def build_token_matrix(token_counts: TokenCounts, texts: TokenizedTexts) -> Any:
    """Return the count of each known token in each text, as a CSR array of (rows, tokens)."""
    vocabulary = token_counts.vocabulary
    token_ids = vocabulary.find_tokens(texts.spans)  # 0 for an unknown token
    shape = len(texts.offsets) - 1, 1 + len(vocabulary)
    matrix = sparse.csr_array((np.ones(len(token_ids)), token_ids, texts.offsets), shape, copy=True)
    matrix.sum_duplicates()
    return matrix[:, 1:]


def rank_within_class(classes: IntArray) -> IntArray:
    """Return, for each row, the number of earlier rows in the same class."""
    order, ranks = classes.argsort(kind="stable"), np.empty(len(classes), np.int64)
    ranks[order] = np.arange(len(classes)) - compute_offsets(np.bincount(classes))[classes[order]]
    return ranks


class SampledRows(NamedTuple):
    """Encoded rows, with the hashes by which they are sampled.

    Attributes
    ----------
    hashes : array of shape (rows,)
        Equal for duplicate rows.
    keys : array of shape (rows,)
        The rows with the smallest keys are sampled.
    classes, weights : arrays of shape (rows,)
        Each row's class and weight.
    state_indices, numbers : arrays of shape (rows, columns)
        As in `EncodedBatch`.
    text_hashes : array of shape (rows, text columns)
        Equal for texts with the same tokens.
    token_matrices : list
        The result of `build_token_matrix` for each text column.
    """

    hashes: Array
    keys: Array
    classes: IntArray
    weights: FloatArray
    state_indices: Array
    numbers: FloatArray
    text_hashes: IntArray
    token_matrices: list[Any]

    @classmethod
    def concatenate_rows(cls, parts: list[SampledRows]) -> SampledRows:
        """Return the rows of all `parts`, in order."""
        *arrays, matrices = zip(*parts, strict=True)
        stacked = [sparse.vstack(column, "csr") for column in zip(*matrices, strict=True)]
        return cls._make([*map(np.concatenate, arrays), stacked])

    def take_rows(self, rows: IntArray) -> SampledRows:
        """Return the rows at some indices."""
        matrices = [matrix[rows] for matrix in self.token_matrices]
        return SampledRows._make([*(array[rows] for array in self[:-1]), matrices])


class _ColumnRanges(NamedTuple):
    """Each numeric column's range and weighted sum. The defaults describe no rows."""

    lows: Any = np.nan
    highs: Any = np.nan
    sums: Any = 0.0
    weight_sums: Any = 0.0

    @classmethod
    def from_numbers(cls, numbers: FloatArray, weights: FloatArray) -> Self:
        is_observed = numbers == numbers
        with np.errstate(all="ignore"):  # numbers that are too large are rejected later
            sums = np.einsum("i,ij->j", weights, np.where(is_observed, numbers, 0))
        weight_sums = np.einsum("i,ij->j", weights, is_observed)
        return cls(np.fmin.reduce(numbers), np.fmax.reduce(numbers), sums, weight_sums)

    @np.errstate(all="ignore")
    def merge_statistics(self, other: _ColumnRanges) -> _ColumnRanges:
        return _ColumnRanges(
            np.fmin(self.lows, other.lows),
            np.fmax(self.highs, other.highs),
            self.sums + other.sums,
            self.weight_sums + other.weight_sums,
        )


class _AffineInvariantHash(NamedTuple):
    """A hash of numbers that neither their units nor the rounding of a change of units affect.

    A number's relative position in its column's range is the same in any units, and the logit of
    that position spreads out a skewed column. A key is Σ_j a_j · logit_j modulo 1, for large random
    frequencies a_j. Keys are continuous in the numbers, so rounding changes them only slightly.
    """

    near_ends: FloatArray
    """The end of each column's range that is nearer to its mean."""
    far_ends: FloatArray
    frequencies: FloatArray

    @classmethod
    def fit(cls, ranges: _ColumnRanges, rows: SampledRows, seed: int) -> Self:
        """Choose frequencies that are high enough to separate a uniform sample of `rows`."""
        lows, highs, sums, weight_sums = ranges
        # The margin keeps rounding from breaking a tie.
        is_mean_low = sums <= weight_sums * (lows + (highs - lows) * (0.5 + _RANGE_MARGIN))
        near_ends, far_ends = np.where(is_mean_low, [lows, highs], [highs, lows])
        frequencies = _BASE_FREQUENCY * np.random.default_rng(seed).uniform(1, 2, len(lows))
        result = cls(near_ends, far_ends, frequencies)
        # Outliers on both sides may compress all other rows into one period.
        for _ in range(_MAX_REFINEMENTS):
            periods = result._compute_phases(rows.numbers).astype(np.int64)
            cells = hash_rows(
                seed, rows.classes[:, None], rows.state_indices, periods, rows.text_hashes
            )
            if np.unique(cells, return_counts=True)[1].max() < len(cells) / 64 + 16:
                break
            result = result._replace(frequencies=result.frequencies * _REFINEMENT_FACTOR)
        return result

    def compute_keys(self, numbers: FloatArray) -> Array:
        """Return 64 bits for each row, summed as integers so that duplicates agree exactly."""
        phases = self._compute_phases(numbers)
        phases -= np.floor(phases)
        phases *= 2.0**62
        return np.einsum("ij->i", phases.astype(np.int64)).view(np.uint64) << np.uint64(2)

    def _compute_phases(self, numbers: FloatArray) -> FloatArray:
        margins = _RANGE_MARGIN * (self.far_ends - self.near_ends)
        with np.errstate(all="ignore"):
            odds = (numbers - self.near_ends + margins) / (self.far_ends - numbers + margins)
            logits = np.log(odds)
        logits[~np.isfinite(logits)] = 2 * np.log(_RANGE_MARGIN)  # missing: below any number
        logits *= self.frequencies
        return logits


class RowSample(Statistic):
    """For each class, up to its quota of distinct rows: those with the smallest keys.

    Duplicate rows have one key, so a row is sampled with all its weight or not at all.

    Parameters
    ----------
    schema : Schema
        The encoding of the rows.
    quotas : array of shape (classes,)
        The maximum number of rows of each class.
    texts : list of tuple
        For each text column, its `TokenCounts` and a hash of each token.
    seed : int
        Seeds the hashes.
    number_hash : optional
        Hashes the numeric columns. Without it a key depends on their bits, and so on their units.
    """

    key = "row_sample"

    def __init__(
        self,
        schema: Schema,
        quotas: IntArray,
        texts: list[tuple[TokenCounts, FloatArray]],
        seed: int,
        number_hash: _AffineInvariantHash | None = None,
    ) -> None:
        self.quotas, self._texts, self._seed, self._number_hash = quotas, texts, seed, number_hash
        self.ranges = _ColumnRanges()
        self._max_cell_count = int(quotas.sum()) * len(schema.names)
        self._max_keys = np.full(len(quotas), np.iinfo(np.uint64).max, np.uint64)
        self._buffer: list[SampledRows] = []
        self._new_row_count, self._has_all_rows = 0, True

    @property
    def sampled_rows(self) -> SampledRows:
        """The sample, by ascending key."""
        self._compact_buffer()
        return self._buffer[0]

    @property
    def has_all_rows(self) -> bool:
        """Whether no row has been dropped."""
        self._compact_buffer()
        return self._has_all_rows

    @property
    @override
    def size(self) -> int:
        return self._max_cell_count // 8

    @override
    def is_within(self, max_magnitude: float) -> bool:
        return not (np.abs([self.ranges.lows, self.ranges.highs]) > max_magnitude).any()

    @override
    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        rows = self._hash_non_numeric_columns(batch, classes, weights)
        if self._number_hash:
            keys = rows.keys + self._number_hash.compute_keys(batch.numbers)
            rows = self._hash_number_bits(self._filter_rows(rows._replace(keys=keys)))
        else:
            # Weighting by class orients even a symmetric column.
            ranges = _ColumnRanges.from_numbers(batch.numbers, weights * np.sqrt(classes + 1.0))
            self.ranges = self.ranges.merge_statistics(ranges)
            rows = self._hash_number_bits(rows)
            rows = self._filter_rows(rows._replace(keys=rows.hashes))
        self._append_rows(rows)

    @override
    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        """Add a sample that has the same schema and classes."""
        self.ranges = self.ranges.merge_statistics(other.ranges)
        self._has_all_rows &= other._has_all_rows
        for rows in other._buffer:
            self._append_rows(rows)

    def _hash_non_numeric_columns(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> SampledRows:
        text_hashes, matrices = np.empty((len(classes), len(self._texts)), np.int64), []
        for j, (token_counts, token_hashes) in enumerate(self._texts):
            matrices.append(build_token_matrix(token_counts, batch.texts[j]))
            text_hashes[:, j] = matrices[j] @ token_hashes
        hashes = hash_rows(self._seed, classes[:, None], batch.state_indices, text_hashes)
        columns = batch.state_indices, batch.numbers, text_hashes, matrices
        return SampledRows(hashes, hashes, classes, weights, *columns)

    def _hash_number_bits(self, rows: SampledRows) -> SampledRows:
        numbers = np.where(np.isnan(rows.numbers), np.nan, rows.numbers + 0.0)  # one NaN, one 0
        hashes = rows.hashes + hash_rows(self._seed + 1, numbers.view(np.uint64))
        return rows._replace(hashes=hashes, numbers=numbers)

    def _filter_rows(self, rows: SampledRows) -> SampledRows:
        return rows.take_rows(np.flatnonzero(rows.keys <= self._max_keys[rows.classes]))

    def _append_rows(self, rows: SampledRows) -> None:
        self._buffer.append(rows)
        self._new_row_count += len(rows.hashes)
        if self._new_row_count > self.quotas.sum():
            self._compact_buffer()

    def _compact_buffer(self) -> None:
        """Merge duplicate rows, and drop those past their class's quota."""
        if not self._new_row_count:
            return
        rows = SampledRows.concatenate_rows(self._buffer)
        self._buffer, self._new_row_count = [], 0
        _, indices, inverse = np.unique(rows.hashes, return_index=True, return_inverse=True)
        order = rows.keys[indices].argsort(kind="stable")
        indices = indices[order]
        weights: Array = np.bincount(inverse, rows.weights)[order]
        classes = rows.classes[indices]
        ranks, quotas = rank_within_class(classes), self.quotas[classes]
        is_sampled, is_first_dropped = ranks < quotas, ranks == quotas
        self._has_all_rows &= bool(is_sampled.all())
        self._max_keys[classes[is_first_dropped]] = rows.keys[indices[is_first_dropped]]
        self._buffer = [rows.take_rows(indices[is_sampled])._replace(weights=weights[is_sampled])]


def collect_row_sample(
    schema: Schema, rows: TrainingSource, quotas: IntArray, texts: list[TokenCounts], seed: int
) -> RowSample:
    """Sample the rows that gave `schema`: in two passes if the keys depend on numeric columns."""
    hashed_texts = [(token_counts, _hash_tokens(token_counts)) for token_counts in texts]
    create_empty = partial(RowSample, schema, quotas, hashed_texts, seed)
    sample = rescan_statistic(create_empty, schema, rows)
    if sample.has_all_rows or not len(schema.numeric):
        return sample
    number_hash = _AffineInvariantHash.fit(sample.ranges, sample.sampled_rows, seed)
    del sample  # to halve the peak memory
    return rescan_statistic(partial(create_empty, number_hash), schema, rows)


def _hash_tokens(token_counts: TokenCounts) -> FloatArray:
    """Return an integer for each token that depends only on its characters."""
    tokens = token_counts.vocabulary.tokens.to_strings()
    return np.array([zlib.crc32(token.encode()) for token in tokens], float)

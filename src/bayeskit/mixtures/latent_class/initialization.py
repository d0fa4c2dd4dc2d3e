"""Initial partitions for latent classes: k-means++ on a sample of rows of mixed types."""

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit.data.encoder import TableEncoder
from bayeskit.data.tokenization import TokenizedTexts
from bayeskit.data.training_data import TrainingData
from bayeskit.data.vocabulary import Vocabulary
from bayeskit.distributions.conditional_independence import create_naive_statistics
from bayeskit.distributions.responsibilities import EncodedChunk
from bayeskit.mixtures.seeding import sample_indices
from bayeskit.stats.moments import Moments
from bayeskit.stats.statistic import Statistics

MAX_SEED_COUNT = 1_000
"""The maximum size of the sample from which seeds are drawn."""

_MIN_SAMPLE_SIZE = 200
_SAMPLE_CELL_COUNT = 2_000_000
_TRIAL_COUNT = 3
_TOKEN_BUCKET_COUNT = 256


class PartitionSampler:
    """Draws samples and partitions that do not depend on units, row order or duplicated rows."""

    def __init__(self, chunk: EncodedChunk) -> None:
        self._chunk, schema = chunk, chunk.schema
        means, scales = _compute_standardization(chunk)
        self._row_order = _sort_by_projection(chunk, means, scales)
        weights = chunk.training_data.get_weights(slice(0, chunk.row_count))
        self._cumulative_weights = weights[self._row_order].cumsum()

        size = int(np.clip(_SAMPLE_CELL_COUNT // chunk.width, _MIN_SAMPLE_SIZE, MAX_SEED_COUNT))
        encoder = TableEncoder(schema, self.sample_rows(size).table)
        self._batch = encoder.encode_batch(slice(0, size))
        standardized = np.nan_to_num((self._batch.numbers - means) / scales)
        self._points = np.hstack([standardized, *map(_embed_texts, self._batch.texts)])
        self._is_observed = self._batch.state_indices != schema.missing_indices

    def sample_rows(self, size: int) -> TrainingData:
        """Return a systematic sample by weight, which has the total weight of all rows."""
        stride = self._cumulative_weights[-1] / size
        ranks = np.searchsorted(self._cumulative_weights, (np.arange(size) + 0.5**0.5) * stride)
        table = self._chunk.training_data.table.take_rows(self._row_order[ranks])
        return TrainingData(table, (), np.zeros(size, np.uint8), np.full(size, stride))

    def draw_partition(self, class_count: int, rng: np.random.Generator) -> Statistics:
        """Return the statistics of the sample, with each row in the class of its nearest seed.

        Each seed is the best of a few rows, drawn by their distance from the seeds so far.
        """
        size = len(self._points)
        min_distances = self._compute_distances(rng.integers(size))
        labels = np.zeros(size, np.uint32)
        for label in range(1, class_count):
            candidates = sample_indices(min_distances + 1e-9, rng.random(_TRIAL_COUNT))
            trials = np.array([self._compute_distances(candidate) for candidate in candidates])
            costs = np.minimum(trials, min_distances).sum(axis=1).round(6)
            distances = trials[costs.argmin()]
            labels[distances < min_distances - 1e-9] = label
            min_distances = np.minimum(distances, min_distances)
        statistics = create_naive_statistics(self._chunk.schema, class_count)
        weights = np.full(size, self._chunk.weight / size)
        for statistic in statistics:
            statistic.update_statistics(self._batch, labels, weights)
        return statistics

    def _compute_distances(self, seed: int | np.integer) -> FloatArray:
        """Return half the squared standardised distance, plus 1 for each label that differs."""
        state_indices = self._batch.state_indices
        differs, differences = (
            state_indices != state_indices[seed],
            self._points - self._points[seed],
        )
        # A label against a missing value counts half.
        costs = differs.view(np.uint8) + (differs & self._is_observed & self._is_observed[seed])
        return (
            costs.sum(axis=1, dtype=np.uint32) + np.einsum("ij,ij->i", differences, differences)
        ) / 2


def _compute_standardization(chunk: EncodedChunk) -> tuple[FloatArray, FloatArray]:
    """Return each numeric column's mean, and its standard deviation or 1 if it is constant."""
    moments = create_naive_statistics(chunk.schema, 1)[Moments]
    for batch in chunk.batches.values():
        weights = chunk.training_data.get_weights(batch.rows)
        moments.update_statistics(batch, np.zeros(len(weights), np.uint32), weights)
    means, variances = moments.compute_overall_moments()
    return means, np.sqrt(np.where(variances > 0, variances, 1))


def _sort_by_projection(chunk: EncodedChunk, means: FloatArray, scales: FloatArray) -> IntArray:
    """Order the rows by a fixed random projection, which depends only on their values."""
    rng = np.random.default_rng(0)
    state_coefficients = rng.normal(size=chunk.schema.encoded_state_count)
    column_coefficients = rng.normal(size=len(means))
    projections = [
        state_coefficients[batch.state_indices].sum(axis=1)
        + np.nansum((batch.numbers - means) / scales * column_coefficients, axis=1)
        for batch in chunk.batches.values()
    ]
    return np.argsort(np.concatenate(projections), kind="stable")


def _embed_texts(tokens: TokenizedTexts) -> FloatArray:
    """Map texts to points on the unit sphere, which are close if they have tokens in common."""
    lengths = np.diff(tokens.offsets).astype(np.intp)
    counts = np.zeros((len(lengths), _TOKEN_BUCKET_COUNT))
    buckets = Vocabulary().add_tokens(tokens.spans) % _TOKEN_BUCKET_COUNT
    np.add.at(counts, (np.repeat(np.arange(len(lengths)), lengths), buckets), 1)
    return np.sqrt(counts / np.maximum(lengths, 1)[:, None])

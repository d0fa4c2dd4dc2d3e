"""The likelihood by which latent class models are compared, which allows for rounded columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.simd import unpack_vectors
from bayeskit.data.encoder import EncodedBatch, TableEncoder
from bayeskit.data.schema import Schema
from bayeskit.distributions.conditional_independence import NaiveParameters
from bayeskit.distributions.responsibilities import (
    EncodedChunk,
    LatentClassData,
    compute_responsibilities,
)
from bayeskit.mixtures.latent_class.smoothing import FlooredSmoothing
from bayeskit.mixtures.rounding import (
    Histograms,
    compute_log_normalizers,
    count_values,
    estimate_steps,
    find_narrow,
    merge_histograms,
)
from bayeskit.mixtures.scoring import Posterior, map_blocks
from bayeskit.stats.moments import Moments
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.text_counts import TextStatistics


@dataclass(frozen=True, eq=False)
class _GridNormalizer:
    """A factor that normalises each normal density over the grid of its rounded column."""

    steps: FloatArray
    means: FloatArray
    variances: FloatArray

    def add_log_likelihoods(self, scores: FloatArray, block: EncodedBatch) -> None:
        logs = compute_log_normalizers(block.numbers, self.steps, self.means, self.variances)
        unpack_vectors(scores, len(self.means))[...] -= logs


def estimate_rounding_steps(rows: LatentClassData) -> FloatArray:
    """Return the rounding step of each numeric column, or 0 if it has none."""
    if not (column_count := len(rows.schema.numeric)):
        return np.empty(0)
    histograms = rows.batch_cache.map_reduce(
        _count_chunk_values, merge_histograms, "Computing statistics"
    )
    return estimate_steps(histograms, column_count)


def normalize_over_grid(
    smoothing: FlooredSmoothing, statistics: Statistics, parameters: NaiveParameters
) -> NaiveParameters:
    """Return `parameters` for scoring rounded values: the same object if no density is narrow."""
    means, variances = smoothing.estimate_normals(statistics[Moments])
    if not find_narrow(smoothing.rounding_steps, variances).any():
        return parameters
    normalizer = _GridNormalizer(smoothing.rounding_steps, means, variances)
    return parameters._replace(factors=[*parameters.factors, normalizer])


def count_parameters(schema: Schema, statistics: Statistics) -> int:
    """Return the number of free parameters. A constant numeric column has none."""
    token_counts = statistics[TextStatistics].token_counts.values()
    state_counts = [*schema.sizes, *(len(counts.vocabulary) for counts in token_counts)]
    probability_count = sum(max(count - 1, 0) for count in state_counts)
    normal_count = np.count_nonzero(statistics[Moments].compute_overall_moments()[1])
    class_count = len(statistics[StateCounts].class_counts)
    return int(class_count * (1 + probability_count + 2 * normal_count) - 1)


def compute_posterior(
    parameters: NaiveParameters, encoder: TableEncoder, batch: EncodedBatch
) -> Posterior:
    """Return the responsibilities and log-likelihoods of an encoded batch."""
    unit_weights = np.ones(len(batch.state_indices))
    padded, log_likelihoods = compute_responsibilities(parameters, encoder, batch, unit_weights)
    return Posterior(padded[:, : len(parameters.prior)].T, log_likelihoods)


def map_posteriors[R](
    process: Callable[[Posterior, FloatArray], R], parameters: NaiveParameters, chunk: EncodedChunk
) -> list[R]:
    """Return `process(posterior, row weights)` for each block of `chunk`."""

    def process_block(rows: slice) -> R:
        posterior = compute_posterior(parameters, chunk.encoder, chunk.batches[rows.start])
        return process(posterior, chunk.training_data.get_weights(rows))

    return map_blocks(process_block, chunk.row_count, chunk.width)


def _count_chunk_values(chunk: EncodedChunk) -> Histograms:
    numbers = np.concatenate([block.numbers for block in chunk.batches.values()])
    return count_values(numbers, chunk.training_data.get_weights(slice(0, chunk.row_count)))

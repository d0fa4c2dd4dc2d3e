"""The E step of naive Bayes: responsibilities and expected statistics."""

import math
from collections.abc import Mapping
from functools import partial, reduce
from typing import NoReturn

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import ImpossibleEvidence, InputError
from bayeskit._runtime.exponential import compute_exp
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit._runtime.parallel import map_rows
from bayeskit._runtime.progress import suppress_progress
from bayeskit._runtime.scalar_loop import scalar_range
from bayeskit._runtime.simd import SIMD_WIDTH, pack_vectors
from bayeskit.data.encoder import EncodedBatch, TableEncoder
from bayeskit.data.schema import Schema
from bayeskit.data.streams.batch_cache import BatchCache
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.training_data import TrainingData
from bayeskit.distributions.conditional_independence import (
    NaiveParameters,
    SmoothingPrior,
    create_naive_statistics,
)
from bayeskit.distributions.likelihoods import compute_joint_scores
from bayeskit.stats.cluster_scale import ClusterScale, sample_column_values
from bayeskit.stats.em import EMResult
from bayeskit.stats.moments import Moments
from bayeskit.stats.smoothing import compute_log
from bayeskit.stats.statistic import FitRecord, Statistics
from bayeskit.stats.sufficient_statistics import accumulate_statistics
from bayeskit.stats.text_counts import TYPICAL_VOCABULARY_SIZE

type _Expectation = tuple[Statistics, float]
"""Expected statistics, and the log-likelihood of their rows."""

_MAX_MEAN_SHIFT = 1e3  # in standard deviations: a larger shift loses six digits of a variance
_MIN_LOG_RESPONSIBILITY = -500.0  # a smaller one counts as zero, which avoids subnormals
_PARTITION_OVERHEAD = 1 << 13  # in cells: the creation and merging of its statistics


class EncodedChunk:
    """A chunk, encoded for EM. A class index past the last class marks an unlabelled row."""

    def __init__(self, schema: Schema, data: TrainingData) -> None:
        self.schema, self.training_data = schema, data
        self.encoder = encoder = TableEncoder(schema, data.table)
        self.row_count, self.width = data.table.n_rows, encoder.width + 2 * SIMD_WIDTH
        self.cell_count = (
            3 * self.row_count * encoder.width
        )  # with the table, and the text that it came from
        self.weight = float(data.get_weights(slice(0, self.row_count)).sum())
        if (size := 8 * self.row_count * encoder.width) > get_memory_limit():
            advice = t"Give them in chunks, as scan_table does"
            raise build_memory_error(t"{self.row_count:,} rows, coded for EM,", size, advice)
        parts = map_rows(
            lambda p: [*map(encoder.encode_batch, p)],
            self.row_count,
            self.width,
            description="Encoding",
        )
        self.batches = {batch.rows.start: batch for part in parts for batch in part}
        self._fallback_origins = np.fmax.reduce(
            [np.fmax.reduce(b.numbers) for b in self.batches.values()]
        )

    def sample_values(self) -> FloatArray:
        """Return a sample of the values of each numeric column."""
        return sample_column_values(*(batch.numbers for batch in self.batches.values()))

    def compute_expectation(self, parameters: NaiveParameters) -> _Expectation:
        """Return the expected statistics of the chunk, and its log-likelihood."""
        schema, data, class_count = self.schema, self.training_data, len(parameters.prior)
        origins = np.where(np.isnan(parameters.origins), self._fallback_origins, parameters.origins)

        def process(part: list[slice]) -> _Expectation:
            statistics, log_likelihood = create_naive_statistics(schema, class_count), 0.0
            statistics[Moments].origins[...] = origins
            for rows in part:
                batch, weights = self.batches[rows.start], data.get_weights(rows)
                known = data.get_class_indices(rows) if data.classes else None
                responsibilities, evidence = compute_responsibilities(
                    parameters, self.encoder, batch, weights, known
                )
                log_likelihood += float((weights * evidence).sum())
                for statistic in statistics:
                    statistic.update_expected(batch, responsibilities)
            return statistics, log_likelihood

        overhead = _PARTITION_OVERHEAD + class_count * (
            schema.encoded_state_count + TYPICAL_VOCABULARY_SIZE * len(schema.text)
        )
        parts = map_rows(
            process,
            self.row_count,
            self.width,
            description="Computing responsibilities",
            overhead=overhead,
        )
        return reduce(partial(_add_expectations, schema), parts)


class LatentClassData:
    """Rows in memory or in chunks, which each E step divides among the `allowed` classes."""

    def __init__(
        self,
        schema: Schema,
        rows: TrainingSource,
        n_rows: int,
        weight: float,
        allowed: BoolArray | bool = True,
    ) -> None:
        self.schema, self.row_count, self.weight, self.allowed = schema, n_rows, weight, allowed
        self.batch_cache = BatchCache(rows, partial(EncodedChunk, schema), n_rows)

    @classmethod
    def from_memory(cls, schema: Schema, data: TrainingData) -> LatentClassData:
        """Return the data of rows in memory."""
        weights = data.get_weights(slice(0, data.table.n_rows))
        return cls(schema, data, len(weights), float(weights.sum()))

    def compute_max_variances(self) -> FloatArray:
        """Return, for each numeric column, the largest variance that its clusters account for."""
        if not len(self.schema.numeric):
            return np.empty(0)
        return ClusterScale.from_values(
            self.batch_cache.map_reduce(
                EncodedChunk.sample_values, sample_column_values, "Computing statistics"
            )
        ).max_variances

    def run_e_step(self, parameters: NaiveParameters) -> tuple[Statistics, float]:
        """Return the expected statistics, and the log-likelihood plus the log prior, in one pass.

        If a mean moves by many standard deviations, the moments are summed again around it.
        """
        parameters = parameters._replace(prior=parameters.prior * self.allowed)
        statistics, log_likelihood = self._sum_expectations(parameters)
        if _has_large_mean_shift(moments := statistics[Moments]):
            statistics, _ = self._sum_expectations(
                parameters._replace(origins=moments.compute_means())
            )
        return statistics, log_likelihood + parameters.log_prior

    def _sum_expectations(self, parameters: NaiveParameters) -> _Expectation:
        process = partial(EncodedChunk.compute_expectation, parameters=parameters)
        with suppress_progress():
            return self.batch_cache.map_reduce(
                process, partial(_add_expectations, self.schema), "Computing responsibilities"
            )


def _add_expectations(schema: Schema, total: _Expectation, other: _Expectation) -> _Expectation:
    return accumulate_statistics(schema, total[0], other[0]), total[1] + other[1]


def _has_large_mean_shift(moments: Moments) -> bool:
    if not moments.weight_sums.size:
        return False
    shifts = moments.compute_means() - moments.origins
    return bool(
        (moments.weight_sums * shifts**2 > _MAX_MEAN_SHIFT**2 * moments.compute_scatter()).any()
    )


def compute_responsibilities(
    parameters: NaiveParameters,
    encoder: TableEncoder,
    batch: EncodedBatch,
    weights: FloatArray,
    known: IntArray | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Return weight · P(class | row), as (rows, classes padded with zeros), and log P(row).

    A row with a class in `known` goes wholly to that class, and gives log P(class, row).
    """
    n_rows, class_count = len(weights), len(parameters.prior)
    responsibilities = compute_joint_scores(
        pack_vectors(compute_log(parameters.prior)), parameters.factors, batch
    )
    evidence = np.empty(n_rows)
    known = np.full(n_rows, class_count, np.uint32) if known is None else known
    if (row := _normalize_scores(responsibilities, class_count, known, weights, evidence)) >= 0:
        _reject_row(encoder, batch.rows.start + row)
    return responsibilities, evidence


def _reject_row(encoder: TableEncoder, row: int) -> NoReturn:
    encoder.table.take_rows(np.array([row])).validate_finite(encoder.schema.numeric)
    raise ImpossibleEvidence(
        t"every class that {encoder.table.format_location(row)} may have gives it probability 0. "
        t"With alpha above 0, no state has probability 0"
    )


@kernel()
def _normalize_scores(
    scores: FloatArray, class_count: int, known: IntArray, weights: FloatArray, evidence: FloatArray
) -> int:
    """Convert scores to responsibilities in place. Return the first impossible row, or -1."""
    cells, width, count = scores.flat, np.uint64(scores.shape[1]), np.uint64(class_count)
    for i in range(len(scores)):
        maximum = -np.inf
        for c in scalar_range(count):
            if known[i] < class_count and known[i] != c:
                scores[i, c] = -np.inf
            maximum = scores[i, c] if scores[i, c] > maximum else maximum
        evidence[i] = maximum
        for c in scalar_range(width):
            scores[i, c] = scores[i, c] - maximum if c < count else -np.inf
    for cell in range(scores.size):  # one loop over all rows, so that it is vectorised
        cells[cell] = 0.0 if cells[cell] < _MIN_LOG_RESPONSIBILITY else compute_exp(cells[cell])
    for i in range(len(scores)):
        total = 0.0
        for c in scalar_range(count):
            total += scores[i, c]
        if not total >= 1:
            return i
        evidence[i] += math.log(total)
        scale = weights[i] / total
        for c in scalar_range(count):
            scores[i, c] *= scale
    return -1


class EMHistory(FitRecord):
    """How EM arrived at the statistics that this is kept with."""

    key = "course"

    def __init__(self, schema: Schema) -> None:
        self.history, self.converged = np.empty(0), np.array(True)
        self.spreads = np.full(len(schema.numeric), np.nan)

    @classmethod
    def from_result(
        cls, result: EMResult[NaiveParameters, Statistics], smoothing: SmoothingPrior
    ) -> EMHistory:
        """Return the record of a run of EM."""
        record = cls(smoothing.schema)
        record.history, record.converged = np.array(result.history), np.array(result.converged)
        record.spreads = smoothing.max_variances
        return record

    def to_arrays(self) -> dict[str, Array]:
        """Return the record under its keys in a saved file."""
        return {"history": self.history, "converged": self.converged, "spreads": self.spreads}

    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        """Load the record. A file without spreads takes its prior from whole columns."""
        if arrays["history"].ndim != 1:
            raise InputError("its history is not a list of numbers")
        self.history = np.empty(len(arrays["history"]))
        super().load_arrays({"spreads": self.spreads, **arrays})
        if (self.spreads <= 0).any():
            raise InputError("its variances are not above 0")

"""The search for rare clusters, for latent classes."""

from dataclasses import dataclass
from typing import override

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.simd import pack_vectors, unpack_vectors
from bayeskit.data.adapters import to_source
from bayeskit.data.encoder import EncodedBatch, TableEncoder
from bayeskit.data.schema import ColumnType
from bayeskit.data.table import Table
from bayeskit.distributions.conditional_independence import NaiveParameters, create_naive_statistics
from bayeskit.distributions.likelihoods import compute_joint_scores
from bayeskit.distributions.responsibilities import EncodedChunk
from bayeskit.mixtures.latent_class.fitter import LatentClassFit, LatentClassFitter
from bayeskit.mixtures.latent_class.likelihood import compute_posterior
from bayeskit.mixtures.rare_clusters import Outliers, RareClusterSearch
from bayeskit.mixtures.scoring import Posterior
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.sufficient_statistics import accumulate_statistics

type _EncodedRows = tuple[TableEncoder, EncodedBatch]


@dataclass(frozen=True, eq=False)
class _ClassSubset:
    """The factors of `parameters` as one, for the classes at `indices`."""

    parameters: NaiveParameters
    indices: IntArray

    def add_log_likelihoods(self, scores: FloatArray, block: EncodedBatch) -> None:
        zeros = pack_vectors(np.zeros(len(self.parameters.prior)))
        selected = compute_joint_scores(zeros, self.parameters.factors, block)[:, self.indices]
        unpack_vectors(scores, len(self.indices))[...] += selected


class LatentRareClusterSearch(
    RareClusterSearch[NaiveParameters, Statistics, EncodedChunk, _EncodedRows]
):
    """Inserts and removes latent classes by editing their expected statistics."""

    def __init__(self, fitter: LatentClassFitter) -> None:
        super().__init__(fitter)
        self.data, self.smoothing = fitter.data, fitter.smoothing

    @staticmethod
    @override
    def read_cells(chunk: EncodedChunk, row_indices: IntArray) -> Array:
        table = chunk.training_data.table.take_rows(row_indices)
        cells = np.full((len(row_indices), len(chunk.schema.names)), None, object)
        for index in np.flatnonzero(chunk.schema.column_types != ColumnType.IDENTIFIER).tolist():
            cells[:, index] = _read_column(table, index)
        return cells

    @override
    def encode_outliers(self, outliers: Outliers) -> _EncodedRows:
        columns = {str(index): column.tolist() for index, column in enumerate(outliers.cells.T)}
        encoder = TableEncoder(self.data.schema, Table(to_source(columns)))
        return encoder, encoder.encode_batch(slice(0, len(outliers.cells)))

    @override
    def score_outliers(self, parameters: NaiveParameters, rows: _EncodedRows) -> Posterior:
        return compute_posterior(parameters, *rows)

    @override
    def insert_component(
        self, fit: LatentClassFit, rows: _EncodedRows, weights: FloatArray
    ) -> NaiveParameters:
        schema, class_count = self.data.schema, len(fit.parameters.prior)
        statistics = create_naive_statistics(schema, class_count + 1)
        accumulate_statistics(schema, statistics, fit.statistics, np.arange(class_count))
        _, batch = rows
        class_indices = np.full(len(weights), class_count, np.uint32)
        for statistic in statistics:
            statistic.update_statistics(batch, class_indices, weights)
        return self.smoothing.estimate_initial_parameters(statistics)

    @override
    def remove_component(self, fit: LatentClassFit, index: int) -> NaiveParameters:
        # Without smoothing, the other classes may give the rows of this one probability 0.
        current = self.smoothing.estimate_initial_parameters(fit.statistics)
        indices = np.delete(np.arange(len(current.prior)), index)
        remaining = NaiveParameters(
            current.prior[indices], [_ClassSubset(current, indices)], 0, current.origins[indices]
        )
        return self.smoothing.estimate_initial_parameters(self.data.run_e_step(remaining)[0])


def _read_column(table: Table, index: int) -> Array:
    if table.holds_numbers[index]:
        return table.create_number_reader(np.array([index]))(slice(None))[:, 0]
    codes, values, _ = table.factorize_column(index)
    return np.array(values, object)[codes]

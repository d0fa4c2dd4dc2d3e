"""The columns that vary, in an order that follows from their contents and not their positions.

Training draws random numbers by column index, so it runs on the columns in this order.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, Self, override

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit.classifiers.ensemble.record import EnsembleParts
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.stats.moments import Moments
from bayeskit.stats.rescan import rescan_statistic
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import SchemaMigration, Statistic, Statistics
from bayeskit.stats.text_counts import TextStatistics, TokenCounts

_TOLERANCE = 1e-9  # signatures this close differ only by rounding


class UnsavedMoments(Moments):
    """Moments that only training reads. A saved model omits them, since they may reveal a row."""

    key = "column_moments"

    @override
    def to_arrays(self) -> dict[str, Array]:
        return {}


def order_columns(schema: Schema, statistics: Statistics, rows: TrainingSource) -> IntArray:
    """Return the columns that can inform a prediction, in canonical order.

    Columns are sorted by a signature of their statistics by class, which units do not affect. One
    more pass breaks any ties by the rest of each row. Only interchangeable columns go by name.
    """
    class_counts, moments = statistics[StateCounts].class_counts, statistics[UnsavedMoments]
    features = np.append(schema.discrete, schema.numeric)
    discrete = _compute_discrete_signatures(schema, statistics[StateCounts].state_counts)
    ranks = _rank_signatures(
        np.append(discrete, _compute_numeric_signatures(moments, class_counts))
    )
    refined = np.zeros_like(ranks)
    if np.bincount(ranks[ranks >= 0]).max(initial=0) > 1:
        create_empty = partial(_JointSignatures, schema, moments, ranks)
        joint_signatures = rescan_statistic(create_empty, schema, rows).sums
        refined = _rank_signatures(joint_signatures / class_counts.sum())
    texts = statistics[TextStatistics].token_counts.values()
    text_ranks = _rank_signatures(
        np.array([_compute_text_signature(counts, class_counts) for counts in texts])
    )

    columns = np.append(features, schema.text)
    ranks, refined = np.append(ranks, text_ranks), np.append(refined, np.zeros_like(text_ranks))
    names = np.array([schema.names[j] for j in columns.tolist()])
    order = np.lexsort([names, refined, ranks])
    return columns[order[ranks[order] >= 0]]


def select_columns(
    schema: Schema, rows: TrainingSource, columns: IntArray
) -> tuple[Schema, TrainingSource]:
    """Return the schema and the rows with only the given columns, in the given order."""
    new_indices = {j: index for index, j in enumerate(columns.tolist())}
    by_column: dict[str, Any] = {
        field.name: {new_indices[j]: entry for j, entry in value.items() if j in new_indices}
        for field in fields(schema)
        if isinstance(value := getattr(schema, field.name), Mapping)
    }
    names = [str(schema.names[j]) for j in new_indices]
    selected = replace(schema, names=names, column_types=schema.column_types[columns], **by_column)
    return selected, rows.map_chunks(
        lambda chunk: chunk.with_table(chunk.table.select_columns(columns))
    )


def restore_column_indices(
    parts: EnsembleParts, schema: Schema, selected: Schema, columns: IntArray
) -> EnsembleParts:
    """Return parts that read all of `schema`, from parts trained on its `selected` columns."""
    discrete = np.searchsorted(schema.discrete, columns[selected.discrete])
    numeric = np.searchsorted(schema.numeric, columns[selected.numeric])
    features = np.append(discrete, len(schema.discrete) + numeric)
    restored, design = parts.copy(), parts["design"]

    binnings = len(schema.discrete) + np.arange(len(design.sources))
    restored["design"] = design._replace(
        sources=numeric[design.sources],
        columns=np.concatenate([discrete, binnings, [-1]])[design.columns],
        features=features[design.features],
    )

    text_weights = np.zeros((len(schema.text), 2))
    text_weights[np.searchsorted(schema.text, columns[selected.text])] = parts["weights"].texts
    restored["weights"] = parts["weights"]._replace(texts=text_weights)

    if inputs := parts.get("tree_inputs"):
        restored["tree_inputs"] = inputs._replace(features=features[inputs.features])
    if missingness := parts.get("missingness"):
        restored["missingness"] = missingness._replace(features=features[missingness.features])
    if embedding := parts.get("embedding"):
        discrete_shifts = schema.offsets[discrete] - selected.offsets[:-1]
        shifts = np.append(discrete_shifts, np.zeros_like(numeric))[embedding.features]
        is_indicator = embedding.state_indices >= 0
        restored["embedding"] = replace(
            embedding,
            features=features[embedding.features],
            state_indices=embedding.state_indices + shifts * is_indicator,
            centers=embedding.centers + shifts * ~is_indicator,  # an ordinal input is a state index
        )
    return restored


def _hash_to_floats(integers: Array) -> FloatArray:
    """Return a number in [-1, 1] for each integer, with no simple linear relation between them."""
    return np.sin((integers + 1.0) ** 1.5)


def _rank_signatures(signatures: FloatArray) -> IntArray:
    """Dense ranks, equal for signatures that tie, and -1 for NaN."""
    order, ranks = signatures.argsort(), np.empty(len(signatures), np.int64)
    ranks[order] = np.cumsum(np.diff(signatures[order], prepend=-np.inf) > _TOLERANCE)
    return np.where(np.isnan(signatures), -1, ranks)


def _compute_discrete_signatures(schema: Schema, state_counts: FloatArray) -> FloatArray:
    """NaN for a column that has one state throughout, or is wholly missing."""
    starts, class_count = schema.offsets[:-1], len(state_counts)
    states = np.arange(schema.encoded_state_count) - starts.repeat(schema.sizes + 1)
    coefficients = _hash_to_floats(states * class_count + np.arange(class_count)[:, None])
    totals = state_counts.sum(axis=0)
    terms = [(coefficients * state_counts).sum(axis=0), totals, totals > 0]
    hash_sums, weight_sums, distinct_counts = np.add.reduceat(terms, starts, axis=1)
    return np.where(distinct_counts > 1, hash_sums / weight_sums, np.nan)


def _compute_numeric_signatures(moments: Moments, class_counts: FloatArray) -> FloatArray:
    """NaN for a column that has one value throughout, or is wholly missing."""
    mean, variance = moments.compute_overall_moments()
    between = moments.weight_sums * np.nan_to_num(moments.compute_means() - mean) ** 2
    scales = np.where(variance > 0, variance, 1)
    standardized = np.array([between, moments.compute_scatter()]) / scales
    terms = np.vstack([*standardized, moments.weight_sums]) / class_counts.sum()
    observed_fraction = moments.weight_sums.sum(axis=0) / class_counts.sum()
    varies = (variance > 0) | ((observed_fraction > 0) & (observed_fraction < 1 - _TOLERANCE))
    return np.where(varies, _hash_to_floats(np.arange(len(terms))) @ terms, np.nan)


def _compute_text_signature(token_counts: TokenCounts, class_counts: FloatArray) -> float:
    """NaN if every token is equally frequent in all classes, as in a constant column."""
    rates = token_counts.counts[class_counts > 0] / class_counts[class_counts > 0, None]
    if np.allclose(rates, rates[0], rtol=_TOLERANCE, atol=0):
        return np.nan
    return float(_hash_to_floats(np.arange(len(rates))) @ np.sqrt(rates).sum(axis=1))


class _JointSignatures(Statistic):
    """For each feature, Σ weight · hash(cell) · hash(row), where tied features hash alike."""

    key = "joint_signatures"

    def __init__(self, schema: Schema, moments: Moments, ranks: IntArray) -> None:
        self.offsets, self.sums = schema.offsets[:-1], np.zeros(len(ranks))
        self.state_hashes = _hash_to_floats(np.arange(schema.sizes.max(initial=0) + 1))
        self.means, variances = moments.compute_overall_moments()
        self.deviations = np.sqrt(np.where(variances > 0, variances, 1))
        self.coefficients = np.where(ranks >= 0, _hash_to_floats(ranks.clip(0)), 0)

    @override
    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray
    ) -> None:
        similarities = 1 / (1 + ((batch.numbers - self.means) / self.deviations) ** 2)
        states = self.state_hashes[batch.state_indices - self.offsets]
        cells = np.hstack([states, np.nan_to_num(similarities, nan=-1)])
        row_hashes = np.sin(np.einsum("ij,j->i", cells, self.coefficients) + classes)
        self.sums += np.einsum("i,ij->j", weights * row_hashes, cells) * (self.coefficients != 0)

    @override
    def merge_statistics(self, other: Self, migration: SchemaMigration) -> None:
        self.sums += other.sums

    @override
    def to_arrays(self) -> dict[str, Array]:
        return {"sums": self.sums}

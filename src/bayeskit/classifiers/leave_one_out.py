"""The leave-one-out log loss of each column as the super-parent of all the others."""

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.parallel import map_rows
from bayeskit.classifiers.generative import FittedState
from bayeskit.classifiers.missing.imputed_counts import complete_counts
from bayeskit.classifiers.missing.super_parent_scores import SuperParentScorer
from bayeskit.classifiers.missing.trees import compute_observed_fractions, find_incomplete_columns
from bayeskit.data.encoder import TableEncoder
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.training_data import TrainingData
from bayeskit.distributions.one_dependence import OneDependenceFactors
from bayeskit.distributions.tree_likelihood import TreeLayout, build_super_parent_tree
from bayeskit.stats.pair_counts import PairCounts
from bayeskit.stats.smoothing import compute_log, estimate_conditionals, estimate_lidstone
from bayeskit.stats.state_counts import StateCounts

_MAX_LOG_ODDS = 50.0  # caps a row's loss, so that one probability of 0 does not decide the parent


def find_unit_weight(source: TrainingSource) -> float:
    """Return the weight that counts as one row: 1, or the least weight in any chunk if lower."""

    def find_minimum(chunk: TrainingData) -> float:
        return 1.0 if chunk.weights is None else float(chunk.weights.min(initial=1.0))

    first_chunk = source if isinstance(source, TrainingData) else source.first_chunk
    if first_chunk.weights is None:
        return 1.0
    return source.map_reduce(find_minimum, min, "Reading") or 1.0


def compute_super_parent_losses(
    state: FittedState, unit_weight: float, data: TrainingData
) -> FloatArray:
    """Return each discrete column's loss on `data`, with each row held out of its class's counts.

    A missing super-parent is summed out. One that has no state yet is scored as naive Bayes.
    """
    schema, encoder = state.schema, TableEncoder(state.schema, data.table)
    counts = complete_counts(state.statistics)
    full_models = _CandidateModels(state, *counts, held_out=0)
    held_out_models = _CandidateModels(state, *counts, held_out=unit_weight)
    missing_parent_scorers = _build_missing_parent_scorers(state, *counts)

    def compute_batch_losses(rows: slice) -> FloatArray:
        state_indices = encoder.encode_batch(rows).state_indices
        classes = data.get_class_indices(rows)
        true_class = slice(None), np.arange(len(classes)), classes
        true_scores = held_out_models.score_rows(state_indices)[true_class]
        scores = full_models.score_rows(state_indices)
        for scorer in missing_parent_scorers:
            parent = scorer.parent
            missing = np.flatnonzero(state_indices[:, parent] == schema.missing_indices[parent])
            logs = scorer.score_rows(state_indices[missing], classes[missing], unit_weight)
            scores[parent, missing] = logs + full_models.log_prior
            held_out_scores = logs + held_out_models.log_prior
            true_scores[parent, missing] = held_out_scores[range(len(missing)), classes[missing]]
        scores[true_class] = true_scores = np.maximum(true_scores, -1e300)
        odds = np.exp(np.minimum(scores - true_scores[..., None], _MAX_LOG_ODDS))
        row_losses = np.log(np.einsum("ijk->ij", odds))
        losses: FloatArray = np.einsum("ij,j->i", row_losses, data.get_weights(rows))
        return losses

    def sum_losses(part: list[slice]) -> FloatArray:
        return sum(map(compute_batch_losses, part), np.zeros(len(schema.discrete)))

    row_cost = encoder.width * len(state.prior)
    parts = map_rows(sum_losses, data.table.n_rows, row_cost, description="Choosing the parent")
    return sum(parts, np.zeros(len(schema.discrete)))


class _CandidateModels:
    """The model of each super-parent, with the weight `held_out` taken from every count."""

    def __init__(
        self, state: FittedState, state_counts: FloatArray, pairs: PairCounts, held_out: float
    ) -> None:
        schema, prior, alpha = state.schema, state.class_prior, state.settings["alpha"]
        probabilities = prior.probabilities
        if prior.is_estimated:
            remaining = np.maximum(prior.counts - held_out, 0)
            probabilities = estimate_lidstone(
                remaining, prior.counts.sum(), len(remaining), prior.alpha
            )
        # EM extends what the rows with a candidate show to those without it, which multiplies their
        # influence on its tables. Holding out only the row itself would favour sparse candidates.
        observed_fractions = compute_observed_fractions(schema, state.statistics[StateCounts])
        leverage = 1 / np.where(schema.sizes > 0, observed_fractions, 1)
        naive = estimate_conditionals(state_counts, schema.offsets, alpha, held_out)
        self.is_empty = schema.sizes == 0
        self.log_prior, self.naive_logs = compute_log(probabilities), compute_log(naive).T.copy()
        self.factors = OneDependenceFactors(
            pairs, probabilities[:, None] * naive, alpha, held_out * leverage
        )

    def score_rows(self, state_indices: IntArray) -> FloatArray:
        """Return log P(class, row), as (candidates, rows, classes)."""
        chunks = [terms for _, terms in self.factors.iter_terms(state_indices)]
        scores = np.concatenate(chunks, axis=1)
        if self.is_empty.any():
            scores[self.is_empty] = self.log_prior + self.naive_logs[state_indices].sum(axis=1)
        return scores


def _build_missing_parent_scorers(
    state: FittedState, state_counts: FloatArray, pairs: PairCounts
) -> list[SuperParentScorer]:
    schema, scorers = state.schema, []
    is_incomplete = find_incomplete_columns(schema, state.statistics[StateCounts].state_counts)
    for parent in np.flatnonzero(is_incomplete).tolist():
        layout = TreeLayout(schema.offsets, build_super_parent_tree(schema.sizes, parent))
        counts = layout.gather_counts(state_counts, pairs)
        scorers.append(SuperParentScorer(parent, layout, counts, state.settings["alpha"]))
    return scorers

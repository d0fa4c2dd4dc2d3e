"""The score of a row: the weighted sum of the members' log-likelihoods."""

from collections.abc import Iterator

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray
from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.simd import unpack_vectors
from bayeskit.classifiers.ensemble.gaussian_members import GaussianMember
from bayeskit.classifiers.ensemble.kdb_ensemble import KDBEnsemble, WeightedKDBSum
from bayeskit.classifiers.ensemble.missingness import (
    find_marked_cells,
    find_missing_cells,
)
from bayeskit.classifiers.ensemble.record import EnsembleRecord, has_valid_indices
from bayeskit.classifiers.ensemble.text_members import TextMember
from bayeskit.classifiers.ensemble.trees import TreeEncoder
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.data.table import MAX_MAGNITUDE
from bayeskit.data.tokenization import tokenize_texts
from bayeskit.distributions.row_sample import build_token_matrix
from bayeskit.stats.text_counts import TextStatistics


class StackedEnsemble:
    """The weighted sum of all members' log-likelihoods, as a `Factor`.

    Attributes
    ----------
    weights : MemberWeights
        The members' weights.
    kdb_ensemble : KDBEnsemble
        The k-dependence and naive Bayes members.
    tables : WeightedKDBSum
        Their sum under the fitted weights, and that of the leading groups alone.
    embedding : Embedding or None
        The map from rows to points; None if the training rows were too few or all equal.
    gaussians : dict
        The members that score those points, by name.
    text_members : list of TextMember
        One for each text column.
    tree_inputs, trees : TreeInputs and Trees, or None
        The trees, and the features that they read.
    missingness : Missingness or None
        None unless the class affects whether some feature is missing.
    """

    def __init__(self, schema: Schema, members: EnsembleRecord, texts: TextStatistics) -> None:
        self.schema, self.class_count = schema, len(texts.classes)
        parts = members.parts
        if members.is_loaded and not has_valid_indices(parts, schema, self.class_count):
            raise InputError("the ensemble's tables do not match its columns")
        self.weights, self.gaussians = parts["weights"], parts["gaussians"]
        self.embedding, self.missingness = parts.get("embedding"), parts.get("missingness")
        self.tree_inputs = parts.get("tree_inputs")
        self._tree_encoder = TreeEncoder(schema, self.tree_inputs) if self.tree_inputs else None
        self.trees = parts["trees"].unpack_children() if "trees" in parts else None
        design = parts["design"]
        self._leading_features = design.features[: design.leading_count]
        is_leading = np.arange(len(design.features)) < design.leading_count
        self.kdb_ensemble = KDBEnsemble(schema, self.class_count, design, parts["contexts"])
        self.tables = WeightedKDBSum(self.kdb_ensemble, np.array([self.weights.tables, is_leading]))
        self.text_members = [
            TextMember(token_counts, self.weights.unit_weights)
            for token_counts in texts.token_counts.values()
        ]
        if members.is_loaded:
            self._validate_scores()

    def add_log_likelihoods(self, scores: FloatArray, batch: EncodedBatch) -> None:
        """Add the weighted sum of the members' terms to the padded `scores`."""
        class_scores = unpack_vectors(scores, self.class_count)
        is_too_large = np.abs(batch.numbers) > MAX_MAGNITUDE
        if is_too_large.any():
            class_scores[is_too_large.any(axis=1)] = -np.inf  # the caller then reports the cell
            return
        batch, is_unseen = self.separate_unseen_labels(batch)
        points, reliability = self.embed_rows(batch)
        class_scores += self.tables.sum_terms(batch, self.compute_row_weights(batch, reliability))[
            0
        ]
        for term in self._iter_other_terms(batch, is_unseen, points, reliability):
            class_scores += term

    def separate_unseen_labels(self, batch: EncodedBatch) -> tuple[EncodedBatch, BoolArray]:
        """Return the batch with unseen labels as missing, and the mask of `find_marked_cells`."""
        is_unseen = find_marked_cells(self.schema, batch)
        if is_unseen.any():
            missing_indices = self.schema.missing_indices.astype(np.uint32)
            batch = batch._replace(state_indices=np.minimum(batch.state_indices, missing_indices))
        return batch, is_unseen

    def compute_tree_terms(
        self, batch: EncodedBatch, is_unseen: BoolArray, reliability: FloatArray
    ) -> FloatArray:
        """Return the trees' weighted scores as (rows, `tree_inputs`, classes)."""
        assert self.trees
        contributions = self.trees.compute_contributions(self.encode_tree_bins(batch, is_unseen))
        return self.weights.trees * reliability[:, None, None] * contributions

    def compute_missingness_terms(
        self, batch: EncodedBatch, is_unseen: BoolArray, reliability: FloatArray
    ) -> FloatArray:
        """Return weighted scores as (rows, features of `missingness`, classes)."""
        assert self.missingness
        weights = self.weights.missingness @ [reliability, 1 - reliability]
        weights = weights[:, None] * ~is_unseen[:, self.missingness.features]
        return weights[..., None] * self.missingness.get_terms(
            find_missing_cells(self.schema, batch)
        )

    def standardize_rows(self, batch: EncodedBatch) -> tuple[FloatArray, FloatArray]:
        """Return z-scores and their reliability, as `Embedding.standardize_rows` does."""
        if self.embedding is None:
            row_count = len(batch.state_indices)
            return np.empty((row_count, 0)), np.ones(row_count)
        return self.embedding.standardize_rows(self.schema, batch)

    def embed_rows(self, batch: EncodedBatch) -> tuple[FloatArray, FloatArray]:
        """Return points as (rows, axes), and their reliability."""
        z_scores, reliability = self.standardize_rows(batch)
        return z_scores @ self.embedding.axes if self.embedding else z_scores, reliability

    def compute_row_weights(self, batch: EncodedBatch, reliability: FloatArray) -> FloatArray:
        """Return the weights that `tables.sum_terms` takes, as (2, rows).

        The fitted weights apply to rows about as complete as the training rows. Sparser rows fall
        back on the leading groups alone, whose weight tends to 1 as fewer columns are observed.
        """
        fallback = 1 - reliability
        if fallback.any():
            [fallback_weight] = self.weights.fallback
            is_observed = ~find_missing_cells(self.schema, batch)
            observed_counts = is_observed[:, self._leading_features].sum(axis=1)
            fallback *= fallback_weight + (1 - fallback_weight) / np.maximum(observed_counts, 1)
        return np.array([reliability, fallback])

    def iter_gaussian_members(self) -> Iterator[tuple[str, GaussianMember, float]]:
        """Yield each Gaussian member whose weight is not 0, between its name and that weight."""
        members = self.gaussians.items()
        for (name, member), weight in zip(members, self.weights.gaussians.tolist(), strict=True):
            if weight:
                yield name, member, weight

    def iter_gaussian_terms(
        self, points: FloatArray, reliability: FloatArray
    ) -> Iterator[tuple[str, FloatArray]]:
        """Yield the name and weighted (rows, classes) scores of each Gaussian member in use."""
        for name, member, weight in self.iter_gaussian_members():
            yield name, weight * reliability[:, None] * member.score_points(points)

    def iter_text_terms(self, batch: EncodedBatch) -> Iterator[FloatArray]:
        """Yield each text column's weighted scores, as (rows, classes)."""
        columns = zip(self.text_members, batch.texts, self.weights.texts, strict=True)
        for member, tokens, weights in columns:
            terms = member.compute_terms(build_token_matrix(member.token_counts, tokens))
            yield np.einsum("t,tnk->nk", weights, terms)

    def _iter_other_terms(
        self, batch: EncodedBatch, is_unseen: BoolArray, points: FloatArray, reliability: FloatArray
    ) -> Iterator[FloatArray]:
        """Yield the weighted (rows, classes) scores of each member but the tables."""
        yield from (term for _, term in self.iter_gaussian_terms(points, reliability))
        yield from self.iter_text_terms(batch)
        if self.trees:
            scores = self.trees.score_bins(self.encode_tree_bins(batch, is_unseen))
            yield self.weights.trees * reliability[:, None] * scores
        if self.missingness:
            yield self.compute_missingness_terms(batch, is_unseen, reliability).sum(axis=1)

    def encode_tree_bins(self, batch: EncodedBatch, is_unseen: BoolArray) -> Array:
        """Return the bin of each of `tree_inputs`, as (rows, inputs)."""
        assert self.trees
        assert self._tree_encoder
        bins, features = self._tree_encoder.encode_bins(batch), self._tree_encoder.inputs.features
        bins[is_unseen.take(features, axis=1)] = self.trees.children.shape[2] - 1
        return bins

    @np.errstate(all="ignore")
    def _validate_scores(self) -> None:
        """Score a row of missing values, so that arrays with inconsistent shapes fail on load."""
        state_indices = self.schema.missing_indices[None].astype(np.uint32)
        numbers = np.full((1, len(self.schema.numeric)), np.nan)
        texts = [tokenize_texts([""])] * len(self.schema.text)
        row = EncodedBatch(slice(0, 1), state_indices, numbers, texts)
        batch, is_unseen = self.separate_unseen_labels(row)
        points, reliability = self.embed_rows(batch)
        # The tables are skipped: they give this row 0, and tabulating them takes time.
        scores = np.zeros((1, self.class_count))
        for term in self._iter_other_terms(batch, is_unseen, points, reliability):
            scores += term
        if not np.isfinite(scores).all():
            raise InputError("the ensemble's arrays give non-finite scores")

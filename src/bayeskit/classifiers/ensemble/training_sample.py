"""The sample that drives every choice in training, in an order independent of names and units."""

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit.classifiers.ensemble.ranks import ColumnRanks
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.distributions.row_sample import SampledRows, hash_rows, rank_within_class
from bayeskit.stats.recurrence import find_probable_rows

MIN_GROUP_ROWS = 3
"""No mean of fewer distinct rows is stored, because it would disclose them."""

_MAX_ROWS, _MAX_CELLS = 1 << 16, 1 << 24


def compute_class_quotas(class_counts: FloatArray, column_count: int) -> IntArray:
    """Return each class's sample size: half of the total in proportion, and half in equal parts."""
    total = min(_MAX_ROWS, max(_MAX_CELLS // column_count, 500))
    fractions = class_counts / class_counts.sum() + 1 / len(class_counts)
    return np.ceil(total * fractions / 2).astype(np.int64)


class TrainingSample:
    """Distinct rows, shuffled and stratified so that every prefix is a sample of all classes.

    Attributes
    ----------
    rows : SampledRows
        The rows.
    table_row_count : float
        An estimate of the number of distinct rows in the table.
    ranks : ColumnRanks
        The ranks of the numeric columns.
    class_ranks : array of shape (rows,)
        The number of earlier rows in the same class.
    unit_weights : array of shape (classes,)
        The weight of a typical row in each class.
    weights : array of shape (rows,)
        Each row's weight, in multiples of its class's unit weight.
    held_out_weights : array of shape (rows,)
        The part of that weight which is removed for the row's leave-one-out score.
    """

    def __init__(
        self,
        schema: Schema,
        rows: SampledRows,
        class_counts: FloatArray,
        random: np.random.Generator,
    ) -> None:
        self.schema, self.class_counts, self.class_count = schema, class_counts, len(class_counts)
        self.table_row_count = len(rows.weights) * class_counts.sum() / rows.weights.sum()

        ranks = ColumnRanks.from_numbers(rows.numbers, rows.classes)
        codes = np.hstack([rows.state_indices, ranks.codes.view(np.uint32).T])
        seed = int(random.integers(1 << 62))
        feature_hashes = hash_rows(seed, codes, rows.text_hashes)
        shuffled = hash_rows(seed, feature_hashes[:, None], rows.classes[:, None]).argsort()
        class_ranks = rank_within_class(rows.classes[shuffled])
        quotas = compute_class_quotas(class_counts, 1)
        quantiles = (class_ranks + 0.5) / quotas[rows.classes[shuffled]]
        stratified = quantiles.argsort(kind="stable")
        order, self.class_ranks = shuffled[stratified], class_ranks[stratified]

        self.rows, self.row_count = rows.take_rows(order), len(order)
        self.classes = self.rows.classes
        self.ranks = ranks._replace(codes=ranks.codes.take(order, axis=1))
        may_recur = _find_recurring_rows(codes, feature_hashes)[order]
        self.unit_weights = self._compute_unit_weights(may_recur)
        self.weights = self.rows.weights / self.unit_weights[self.classes]
        self.held_out_weights = np.where(may_recur, np.minimum(self.weights, 1), self.weights)

    def get_batch(self, rows: IntArray | slice) -> EncodedBatch:
        """Return the discrete and numeric columns of some rows."""
        state_indices = self.rows.state_indices[rows]
        return EncodedBatch(slice(0, len(state_indices)), state_indices, self.rows.numbers[rows])

    def is_ordinal(self, feature: int) -> bool:
        """Return whether a feature is numeric, or has more than two integer states."""
        schema = self.schema
        if feature >= len(schema.discrete):
            return True
        is_integer = schema.column_types[schema.discrete[feature]] == ColumnType.INTEGER_CATEGORICAL
        return bool(is_integer and schema.sizes[feature] > 2)

    def compute_importance_weights(self, rows: IntArray | slice) -> FloatArray:
        """Return weights under which `rows` have the table's class proportions.

        They sum to Kish's effective sample size, in which a row's duplicates count separately only
        if they are likely to be independent.
        """
        classes, weights = self.classes[rows], self.weights[rows]
        proportions = self.class_counts[classes] / self.class_counts.sum()
        factors = proportions / np.bincount(classes, weights)[classes]
        # The rounding of a dot product would depend on the number of BLAS threads.
        sum_of_squares = (factors**2 * weights * self.held_out_weights[rows]).sum()
        return factors * weights * (factors * weights).sum() / sum_of_squares

    def _compute_unit_weights(self, may_recur: BoolArray) -> FloatArray:
        """Return each class's median weight: at most 1 if most of its rows may recur."""
        unit_weights = np.ones(self.class_count)
        stops = np.bincount(self.classes).cumsum()
        for c, rows in enumerate(np.split(self.classes.argsort(kind="stable"), stops[:-1])):
            if len(rows):
                median = np.median(self.rows.weights[rows])
                unit_weights[c] = min(median, 1) if may_recur[rows].mean() > 0.5 else median
        return unit_weights


def _find_recurring_rows(codes: Array, feature_hashes: Array) -> BoolArray:
    """Mark the rows whose duplicates are likely to be independent observations.

    They are if the row's values are common, or occur in two classes. Any other row is held out
    with all its weight, so that a duplicated row cannot leak into its own leave-one-out score.
    """
    _, inverse, counts = np.unique(feature_hashes, return_inverse=True, return_counts=True)
    return find_probable_rows(codes.T, len(codes)) | (counts[inverse] > 1)

"""Scores of a class that had no value in some numeric columns, in a model that joins columns.

Such a model can only invent the class's density there. So the class is compared with the others
on the remaining columns, and the values in those columns leave that comparison unchanged.
"""

from collections.abc import Callable

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray
from bayeskit._runtime.jit import to_readonly
from bayeskit.data.encoder import EncodedBatch


class UnobservedColumns:
    """Rescores the classes that lack columns, against the *reference* classes, which lack fewest.

    Parameters
    ----------
    is_unobserved : array of bool, (classes, numeric columns)
        Where a class has rows but no value.
    has_rows : array of bool, (classes,)
    only_lower : bool
        Keep a class's own score where that is lower, for a model in which the mere presence of a
        value may count against the class.
    """

    def __init__(self, is_unobserved: BoolArray, has_rows: BoolArray, *, only_lower: bool) -> None:
        counts = np.where(has_rows, is_unobserved.sum(axis=1), np.inf)
        self.columns = is_unobserved.any(axis=0)
        self.ignored_columns = is_unobserved[counts.argmin()]
        remaining = is_unobserved & ~self.ignored_columns
        self.reference_classes = np.flatnonzero(has_rows & ~remaining.any(axis=1))
        patterns, codes = np.unique(remaining, axis=0, return_inverse=True)
        self.groups = [
            (pattern, np.flatnonzero(codes == index))
            for index, pattern in enumerate(patterns)
            if pattern.any()
        ]
        self.only_lower = only_lower

    def compute_scores(
        self, score: Callable[[EncodedBatch], FloatArray], batch: EncodedBatch, counts: FloatArray
    ) -> FloatArray:
        """Correct the log-likelihoods, (rows, classes), by one call of `score` per column set.

        The reference classes are mixed in proportion to their training `counts`, so that the
        likelihoods do not depend on the class prior.
        """
        log_counts = np.log(counts[self.reference_classes])

        def sum_references(scores: FloatArray) -> FloatArray:
            terms = scores[:, self.reference_classes] + log_counts
            return np.logaddexp.reduce(terms, axis=1, keepdims=True)

        batch = _mask_columns(batch, self.ignored_columns)
        scores = score(batch)
        for columns, classes in self.groups:
            masked = score(_mask_columns(batch, columns))
            with np.errstate(invalid="ignore"):
                shift = sum_references(scores) - sum_references(masked)
                corrected = masked[:, classes] + np.where(np.isfinite(shift), shift, 0)
            limit = scores[:, classes] if self.only_lower else np.inf
            scores[:, classes] = np.minimum(corrected, limit)
        return scores


def _mask_columns(batch: EncodedBatch, columns: BoolArray) -> EncodedBatch:
    """Make some numeric columns missing. Infinite values stay, so that they are still rejected."""
    is_masked = columns & ~np.isinf(batch.numbers)
    return batch._replace(numbers=to_readonly(np.where(is_masked, np.nan, batch.numbers)))

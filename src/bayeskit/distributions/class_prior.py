"""The distribution of the class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray
from bayeskit._runtime.simd import pack_vectors
from bayeskit.stats.smoothing import compute_log


@dataclass(frozen=True, eq=False)
class ClassPrior:
    """P(c), with the class counts.

    Attributes
    ----------
    probabilities : ndarray of shape (classes,)
    counts : ndarray of shape (classes,)
        The weight of each class's training rows.
    alpha : float
        The α that smooths `counts`.
    is_estimated : bool
        Whether `probabilities` are (N_c + α) / (N + Kα), and not set in another way.
    is_used : bool
        Whether the scores include log P(c).
    offsets : ndarray of shape (classes,), optional
        What a model with a fitted intercept adds to log P(c).
    """

    probabilities: FloatArray
    counts: FloatArray
    alpha: float
    is_estimated: bool
    is_used: bool = True
    offsets: FloatArray | None = None

    @property
    def has_rows(self) -> BoolArray:
        """Whether each class has training rows. A class without any has posterior 0."""
        return self.counts > 0

    @property
    def intercepts(self) -> FloatArray:
        """The term of each class's score that does not depend on the row."""
        logs = compute_log(self.probabilities) if self.is_used else np.zeros(len(self.counts))
        return logs if self.offsets is None else logs + self.offsets

    @cached_property
    def initial_scores(self) -> FloatArray:
        """The compiled form: `intercepts` as SIMD vectors, with -inf for a class without rows."""
        return pack_vectors(np.where(self.has_rows, self.intercepts, -np.inf))

"""The members of a text column: multinomial naive Bayes, plain and normalised for length."""

from functools import cached_property
from typing import Any

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit.distributions.backoff import HeldOutCounts
from bayeskit.stats.text_counts import TokenCounts

_ALPHA = 0.3


class TextMember:
    """Two terms: log P(tokens | c), and that over √length, since a text's tokens are correlated."""

    def __init__(self, token_counts: TokenCounts, unit_weights: FloatArray) -> None:
        self.token_counts = token_counts
        self._counts = token_counts.counts / unit_weights[:, None]
        self._totals = self._counts.sum(axis=1) + _ALPHA * max(len(token_counts.vocabulary), 1)
        self._log_counts = np.log(self._counts + _ALPHA).T.copy()

    @cached_property
    def log_probabilities(self) -> FloatArray:
        """The log of P(token | c), as (classes, tokens)."""
        return np.ascontiguousarray((self._log_counts - np.log(self._totals)).T)

    @staticmethod
    def compute_scales(lengths: FloatArray) -> FloatArray:
        """Return the factor of log P(tokens | c) in each term, as (2, *lengths.shape)."""
        return np.stack([np.ones_like(lengths), 1 / np.sqrt(np.maximum(lengths, 1))])

    def compute_terms(self, matrix: Any, held_out: HeldOutCounts | None = None) -> FloatArray:
        """Return the terms as (2, rows, classes), from the result of `build_token_matrix`."""
        row_count = matrix.shape[0]
        totals = np.tile(self._totals, (row_count, 1))
        if held_out is None:
            logs = matrix @ self._log_counts
        else:
            totals[np.arange(row_count), held_out.classes] -= held_out.weights * matrix.sum(axis=1)
            matrix, logs = self._sum_held_out_logs(matrix, held_out)
        lengths = matrix.sum(axis=1)[:, None]
        logs -= lengths * np.log(np.maximum(totals, _ALPHA))
        return self.compute_scales(lengths) * logs

    def _sum_held_out_logs(self, matrix: Any, held_out: HeldOutCounts) -> tuple[Any, FloatArray]:
        """Return the tokens that stay known without their row, and their summed log counts."""
        row_count, entry_rows = matrix.shape[0], matrix.tocoo().row
        removed = held_out.weights[entry_rows] * matrix.data
        class_counts = self._counts[held_out.classes[entry_rows], matrix.indices]
        known = matrix.copy()
        known.data *= self._counts.sum(axis=0)[matrix.indices] > removed * (1 + 1e-9)
        logs = known @ self._log_counts
        entry_logs = known.data * np.log(np.maximum(class_counts - removed, 0) + _ALPHA)
        class_logs = np.bincount(entry_rows, entry_logs, row_count)
        logs[np.arange(row_count), held_out.classes] = class_logs
        return known, logs

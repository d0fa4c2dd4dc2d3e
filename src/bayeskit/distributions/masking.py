"""Contributions of columns that depend on each other, from scores of rows with masked cells."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.cancellation import raise_if_cancelled
from bayeskit._runtime.parallel import BLOCK_CELLS
from bayeskit.data.batch_editing import mask_cells, take_rows
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.distributions.contributions import ClassPairs, DenseContributions

type ScoreFunction = Callable[[EncodedBatch], FloatArray]
"""Returns the scores of some rows, as (rows, classes)."""

_TOLERANCE = 1e-11  # smaller changes of the log odds are rounding error


class EffectFormulas(Protocol):
    """Effects on the log odds that cost less than scoring a masked copy of the row.

    Each method returns (rows, discrete columns + numeric columns). A copy is scored for each
    observed cell whose entry is not finite.
    """

    def compute_first_effects(self, batch: EncodedBatch, pairs: ClassPairs) -> FloatArray:
        """Return the effect of observing each cell, where all the others are missing."""

    def compute_last_effects(self, batch: EncodedBatch, pairs: ClassPairs) -> FloatArray:
        """Return the effect of observing each cell, given all the others."""


def attribute_by_masking(
    score: ScoreFunction,
    schema: Schema,
    columns: IntArray,
    batch: EncodedBatch,
    pairs: ClassPairs,
    formulas: EffectFormulas | None = None,
) -> DenseContributions:
    """Split the change in log odds from observing some discrete or numeric `columns`.

    The effects of `combine_effects` come from scoring each row about twice for each observed
    column, unless `formulas` gives them. A column that the others make irrelevant gets 0.

    If `columns` has a discrete column, `score` must read no column outside `columns`.
    """
    all_columns = np.append(schema.discrete, schema.numeric)
    is_included = np.isin(all_columns, columns)
    is_observed = is_included & np.hstack(
        [batch.state_indices != schema.missing_indices, ~np.isnan(batch.numbers)]
    )
    with np.errstate(invalid="ignore"):  # infinite log odds give NaN, which is replaced
        rows = _MaskedRows(score, schema, batch, pairs, is_observed, formulas)
        values = rows.compute_contributions()
    return DenseContributions(all_columns[is_included], values[:, is_included])


def combine_effects(
    first: FloatArray, last: FloatArray, total: FloatArray, is_observed: BoolArray
) -> FloatArray:
    """Return (rows, columns) contributions whose sum in each row is `total`.

    A column gets the mean of its effects on the log odds when it is observed `first` and `last`.
    That is its Shapley value if columns interact only in pairs. The remainder, from higher
    interactions, is divided in proportion to the difference of the two effects.
    """
    values = (first + last) / 2
    fractions = np.abs(first - last) + _TOLERANCE * is_observed
    fractions /= np.maximum(fractions.sum(axis=1, keepdims=True), _TOLERANCE)
    return values + fractions * (total - values.sum(axis=1))[:, None]


class _MaskedRows:
    """Rows whose cells in `is_active`, of shape (rows, features), can be masked.

    A *feature* is an index among the discrete columns followed by the numeric ones.
    """

    def __init__(
        self,
        score: ScoreFunction,
        schema: Schema,
        batch: EncodedBatch,
        pairs: ClassPairs,
        is_active: BoolArray,
        formulas: EffectFormulas | None,
    ) -> None:
        self.score, self.schema, self.batch, self.pairs = score, schema, batch, pairs
        self.is_active, self.rows = is_active, np.arange(len(is_active))
        self.features, self.formulas = np.arange(is_active.shape[1]), formulas

    def compute_contributions(self) -> FloatArray:
        """Return (rows, features), with 0 for an inactive cell."""
        full = self.pairs.subtract_scores(self.score(self.batch))
        empty = self._compute_log_odds(self.rows, lambda chunk: self.is_active[chunk])
        last = self._compute_last_effects(full, self.is_active)
        if len(changed_rows := self._mask_irrelevant_cells(full, last)):
            is_changed = self.is_active & np.isin(self.rows, changed_rows)[:, None]
            last[changed_rows] = self._compute_last_effects(full, is_changed)[changed_rows]
        first = self._compute_first_effects(empty)
        total = np.nan_to_num(full - empty, posinf=np.inf, neginf=-np.inf)

        is_decisive = np.isinf(total)[:, None] & (
            (first == total[:, None]) | (last == total[:, None])
        )
        first = np.where(np.isfinite(first), first, 0)
        last = np.where(np.isfinite(last), last, first)
        finite_total = np.where(np.isinf(total), (first + last).sum(axis=1) / 2, total)
        values = combine_effects(first, last, finite_total, self.is_active)
        if len(rows := np.flatnonzero(np.isinf(total) & ~is_decisive.any(axis=1))):
            is_decisive[rows, self._find_decisive_features(rows, first[rows], full[rows])] = True
        return np.where(is_decisive, total[:, None], values)

    def _compute_last_effects(self, full: FloatArray, is_selected: BoolArray) -> FloatArray:
        known = (
            self.formulas.compute_last_effects(self.batch, self.pairs) if self.formulas else np.nan
        )
        effects, features, rows = _list_unknown_cells(known, is_selected, full)
        effects[rows, features] = full[rows] - self._compute_log_odds(
            rows, lambda chunk: self.features == features[chunk, None]
        )
        return effects

    def _compute_first_effects(self, empty: FloatArray) -> FloatArray:
        """Score each cell alone. A state is scored once for each pair of classes."""
        known = (
            self.formulas.compute_first_effects(self.batch, self.pairs) if self.formulas else np.nan
        )
        effects, features, rows = _list_unknown_cells(known, self.is_active, empty)
        keys = np.arange(len(rows))
        is_discrete = features < len(self.schema.discrete)
        cell_rows, (first, second, class_count) = rows[is_discrete], self.pairs
        pair_codes = np.unique(first * class_count + second, return_inverse=True)[1]
        states = self.batch.state_indices[cell_rows, features[is_discrete]]
        keys[is_discrete] = -1 - pair_codes[cell_rows] * self.schema.encoded_state_count - states
        _, cells, codes = np.unique(keys, return_index=True, return_inverse=True)

        def build_mask(chunk: slice) -> BoolArray:
            is_other: BoolArray = self.features != features[cells[chunk], None]
            return is_other & self.is_active[rows[cells[chunk]]]

        log_odds = self._compute_log_odds(rows[cells], build_mask)
        effects[rows, features] = log_odds[codes] - empty[rows]
        return effects

    def _mask_irrelevant_cells(self, full: FloatArray, last: FloatArray) -> IntArray:
        """Mask the cells that change nothing, singly or together. Return the rows that had any."""
        is_irrelevant = self.is_active & (np.abs(last) < _TOLERANCE)
        rows = np.flatnonzero(is_irrelevant.any(axis=1))
        reduced = self._compute_log_odds(rows, lambda chunk: is_irrelevant[rows[chunk]])
        is_unchanged = np.zeros(len(full), bool)
        is_unchanged[rows] = np.abs(full[rows] - reduced) < _TOLERANCE
        is_irrelevant &= is_unchanged[:, None]
        self.batch = mask_cells(self.schema, self.batch, is_irrelevant)
        self.is_active = self.is_active & ~is_irrelevant
        return np.flatnonzero(is_unchanged)

    def _find_decisive_features(
        self, rows: IntArray, effects: FloatArray, full: FloatArray
    ) -> IntArray:
        """Unmask cells by descending effect, and return the first to give infinite log odds."""
        order = np.argsort(-np.sign(full)[:, None] * effects, axis=1, kind="stable")
        ranks = order.argsort(axis=1)
        indices, steps = np.indices(order.shape).reshape(2, -1)

        def build_mask(chunk: slice) -> BoolArray:
            is_later: BoolArray = ranks[indices[chunk]] > steps[chunk, None]
            return is_later & self.is_active[rows[indices[chunk]]]

        log_odds = self._compute_log_odds(rows[indices], build_mask).reshape(order.shape)
        return order[np.arange(len(rows)), (log_odds == full[:, None]).argmax(axis=1)]

    def _compute_log_odds(
        self, rows: IntArray, build_mask: Callable[[slice], BoolArray]
    ) -> FloatArray:
        """Score copies of `rows`. `build_mask` gives the cells to mask in a slice of the copies."""
        log_odds = np.empty(len(rows))
        chunk_size = 16 + BLOCK_CELLS // (len(self.features) + self.pairs.class_count)
        for start in range(0, len(rows), chunk_size):
            raise_if_cancelled()
            chunk = slice(start, start + chunk_size)
            copies = mask_cells(self.schema, take_rows(self.batch, rows[chunk]), build_mask(chunk))
            log_odds[chunk] = self.pairs.take_rows(rows[chunk]).subtract_scores(self.score(copies))
        return log_odds


def _list_unknown_cells(
    effects: FloatArray | float, is_selected: BoolArray, log_odds: FloatArray
) -> tuple[FloatArray, IntArray, IntArray]:
    """Return the selected `effects` that are valid, and the features and rows of the others.

    No effect is valid in a row whose `log_odds` are not finite.
    """
    is_known = is_selected & np.isfinite(effects) & np.isfinite(log_odds)[:, None]
    features, rows = np.nonzero((is_selected & ~is_known).T)  # kernels reuse work among equal masks
    return np.where(is_known, effects, 0.0), features, rows

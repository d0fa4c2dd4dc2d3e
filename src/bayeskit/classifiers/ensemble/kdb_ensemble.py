"""The scores of many k-dependence classifiers, each with its own cuts and parents."""

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit._runtime.jit import interpreter_threshold
from bayeskit.classifiers.ensemble.kdb_design import KDBDesign
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import Schema
from bayeskit.distributions.backoff import BackoffEstimator, ContextTrees, HeldOutCounts
from bayeskit.distributions.backoff_lookup import BackoffLookup
from bayeskit.stats.family_counts import FamilyKeyLayout, SparseCells

_ROOT_PRIOR, _BACKOFF_WEIGHT = 2.0, 2.5  # in rows
_MIN_CELL_WEIGHT = 1.5  # lighter cells are pruned, so that the tables cannot be joined into rows
_MAX_LOOKUP_BYTES = 1 << 28


def build_contexts(
    families: FamilyKeyLayout, cells: SparseCells, unit_weights: FloatArray
) -> ContextTrees:
    """Return the pruned trees of `cells`, with weights in multiples of each class's unit weight."""
    weights = cells.weights / unit_weights[families.extract_classes(cells.keys)]
    return ContextTrees.from_cells(families, cells._replace(weights=weights), _MIN_CELL_WEIGHT)


class KDBEnsemble:
    """One *term* for each group of a design: the mean of log P(x | class, parents) over it.

    Attributes
    ----------
    design : KDBDesign
        The families.
    estimator : BackoffEstimator
        Their conditional probabilities.
    """

    def __init__(
        self, schema: Schema, class_count: int, design: KDBDesign, contexts: ContextTrees
    ) -> None:
        self.schema, self.class_count, self.design = schema, class_count, design
        families = design.build_layout(schema, class_count)
        priors = np.full(len(families), _ROOT_PRIOR)
        self.estimator = BackoffEstimator(
            families, contexts, priors, _BACKOFF_WEIGHT, _MIN_CELL_WEIGHT
        )

    def iter_terms(
        self,
        states: Array,
        held_out: HeldOutCounts | None = None,
        groups: tuple[int, int] | None = None,
    ) -> Iterator[tuple[slice, FloatArray]]:
        """Yield slices of the groups, each with its terms as (groups, rows, classes).

        `states` is the result of `KDBDesign.encode_states`, and `groups` a start and a stop.
        """
        start, stop = groups or (0, len(self.design.features))
        offsets = self.design.group_offsets[start : stop + 1]
        for chunk, products in self.estimator.iter_products(states, offsets, held_out):
            terms = np.log(np.maximum(products, 1e-300, out=products), out=products)
            terms /= np.diff(offsets)[chunk, None, None]
            yield slice(start + chunk.start, start + chunk.stop), terms


class _Tabulation(NamedTuple):
    """A lookup table, and the runs of groups that it has no memory for."""

    lookup: BackoffLookup
    remaining_groups: list[tuple[int, int]]


class WeightedKDBSum:
    """The weighted sum of the terms of a `KDBEnsemble`.

    A term's weight in a row is ``group_weights.T @ row_weights``, from non-negative arrays of
    shapes (2, groups) and (2, rows). The first call tabulates the terms, except in a job so small
    that it interprets kernels.
    """

    def __init__(self, ensemble: KDBEnsemble, group_weights: FloatArray) -> None:
        self.ensemble, self.group_weights = ensemble, group_weights
        self._group_sizes = sizes = np.diff(ensemble.design.group_offsets)
        self.family_weights = (group_weights / sizes).repeat(sizes, axis=1)
        self._tabulation: _Tabulation | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.ensemble, self.group_weights)

    def sum_terms(
        self, batch: EncodedBatch, row_weights: FloatArray, outputs: IntArray | None = None
    ) -> FloatArray:
        """Return (outputs, rows, classes). Group g adds to ``outputs[g]``, by default to 0."""
        ensemble = self.ensemble
        states = ensemble.design.encode_states(ensemble.schema, batch)
        is_single_row = outputs is None and states.shape[1] == 1
        outputs = np.zeros(len(self._group_sizes), np.int64) if outputs is None else outputs
        if interpreter_threshold.get() or not len(outputs):
            sums = np.zeros((outputs.max(initial=0) + 1, states.shape[1], ensemble.class_count))
            remaining_groups = _find_runs(row_weights.any(axis=1) @ (self.group_weights != 0))
        else:
            lookup, remaining_groups = self._get_tabulation()
            if is_single_row:
                sums = lookup.score_row(states, row_weights[:, 0] @ self.family_weights)[None, None]
            else:
                sums = lookup.sum_log_probabilities(
                    states, self.family_weights, row_weights, outputs.repeat(self._group_sizes)
                )
        for run in remaining_groups:
            for groups, terms in ensemble.iter_terms(states, groups=run):
                weights = self.group_weights[:, groups].T @ row_weights
                np.add.at(sums, outputs[groups], weights[..., None] * terms)
        return sums

    def _get_tabulation(self) -> _Tabulation:
        with self._lock:
            self._tabulation = self._tabulation or self._tabulate_groups()
            return self._tabulation

    def _tabulate_groups(self) -> _Tabulation:
        """Tabulate as many groups of non-zero weight as fit in memory, the smallest first."""
        estimator, starts = self.ensemble.estimator, self.ensemble.design.group_offsets[:-1]
        is_used = self.group_weights.any(axis=0)
        link_counts, log_counts = BackoffLookup.compute_capacity(estimator)
        sizes = np.add.reduceat(4.0 * link_counts + 8.0 * log_counts, starts) * is_used
        order, is_tabulated = sizes.argsort(kind="stable"), is_used.copy()
        is_tabulated[order[sizes[order].cumsum() > _MAX_LOOKUP_BYTES]] = False
        lookup = BackoffLookup(estimator, is_tabulated.repeat(self._group_sizes))
        return _Tabulation(lookup, _find_runs(is_used & ~is_tabulated))


def _find_runs(mask: BoolArray) -> list[tuple[int, int]]:
    """Return the start and stop of each run of True."""
    bounds = np.flatnonzero(np.diff(mask, prepend=0, append=0)).reshape(-1, 2)
    return [(start, stop) for start, stop in bounds.tolist()]

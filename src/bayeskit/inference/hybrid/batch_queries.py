"""Exact queries for every row of a table in a hybrid network.

Rows are grouped by the unobserved discrete variables that their blocks depend on. A group's joint
states are enumerated if they are few, and each block is then solved once for all its rows.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
lazy from scipy.special import logsumexp

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exceptions import ImpossibleEvidence
from bayeskit._runtime.progress import suppress_progress, track_progress
from bayeskit.inference.batch_queries import compute_log_joints
from bayeskit.inference.contraction_kernel import UNOBSERVED
from bayeskit.inference.hybrid.affine_maps import BlockInputs
from bayeskit.inference.hybrid.blocks import Block, BlockFinder
from bayeskit.inference.hybrid.conditioning import (
    BlockDensities,
    Configurations,
    check_block_memory,
    compute_block_densities,
    compute_block_moments,
    enumerate_configurations,
)
from bayeskit.inference.hybrid.exact import ExactPosterior, ScopedDensities
from bayeskit.inference.hybrid.likelihood_factors import (
    POINT_MASS_LOG_DENSITY,
    FactorAttacher,
    remove_point_masses,
)
from bayeskit.inference.hybrid.model import HybridNetwork
from bayeskit.inference.hybrid.rows import HybridRows
from bayeskit.inference.observations import Observations, factorize_rows, group_indices
from bayeskit.inference.soft_rows import compute_soft_log_joints

_MAX_ENUMERATED_STATES = 1 << 15  # about as costly as a row's own query
_BATCH_CELLS = 1 << 22
_OBJECT_CELLS = 32  # the memory of the Python objects that hold one row's densities

type _BlockRows = dict[Block, list[slice]]


@dataclass
class _Batch:
    """Rows whose results have an axis for each variable of `scope`, after that of the rows."""

    scope: tuple[int, ...]
    parts: list[IntArray] = field(default_factory=list)
    evidence_blocks: _BlockRows = field(default_factory=lambda: defaultdict(list))
    """The rows of each block, as spans of `indices`."""
    target_blocks: _BlockRows = field(default_factory=lambda: defaultdict(list))

    @cached_property
    def indices(self) -> IntArray:
        """The rows' indices in the table."""
        return self.parts[0] if len(self.parts) == 1 else np.concatenate(self.parts)


class _SeparateRows(NamedTuple):
    """Rows with the same blocks, whose discrete variables need a query for each row."""

    indices: IntArray
    scopes: dict[Block, tuple[int, ...]]
    """The unobserved discrete parents of each evidence block."""


class RowQueries:
    """Answers a query for each of `rows`."""

    def __init__(self, model: HybridNetwork, attacher: FactorAttacher, rows: HybridRows) -> None:
        self._model, self._attacher, self._rows = model, attacher, rows
        self._row_count = len(rows.states)
        self._state_columns = dict(zip(rows.variables.tolist(), rows.states.T, strict=True))

    def compute_log_likelihoods(self) -> FloatArray:
        """Return each row's log evidence."""
        results = np.empty(self._row_count)
        batches, remaining = self._plan_batches((), None, proportional=False)
        for batch in batches:

            def sum_log_joints(point_log_density: float, batch: _Batch = batch) -> FloatArray:
                log_joints = self._compute_log_joints(batch, point_log_density, proportional=False)
                return _sum_log_axes(log_joints, 1)

            results[batch.indices] = remove_point_masses(self._model, sum_log_joints)
        for row, posterior in self._iterate_posteriors(remaining):
            results[row] = posterior.compute_log_evidence()
        return results

    def compute_log_posteriors(self, target: int) -> FloatArray:
        """Return log P(discrete `target` | row) up to a row constant; -inf if it is impossible."""
        results = np.full((self._row_count, self._model.discrete.sizes[target]), -np.inf)
        batches, remaining = self._plan_batches((target,), None)
        for batch in batches:
            results[batch.indices] = _sum_log_axes(self._compute_log_joints(batch), 2)
        for row, posterior in self._iterate_posteriors(remaining):
            with suppress(ImpossibleEvidence), np.errstate(divide="ignore"):
                results[row] = np.log(posterior.compute_joint([target]))
        return results

    def find_map_states(self, targets: tuple[int, ...]) -> IntArray:
        """Return each row's most probable states of `targets`; `UNOBSERVED` if it is impossible."""
        results = np.full((self._row_count, len(targets)), UNOBSERVED)
        batches, remaining = self._plan_batches(targets, None)
        for batch in batches:
            log_joints = _sum_log_axes(self._compute_log_joints(batch), 1 + len(targets))
            flat = log_joints.reshape(len(log_joints), -1)
            states = np.column_stack(np.unravel_index(flat.argmax(axis=1), log_joints.shape[1:]))
            states[flat.max(axis=1) == -np.inf] = UNOBSERVED
            results[batch.indices] = states
        for row, posterior in self._iterate_posteriors(remaining):
            with suppress(ImpossibleEvidence):
                results[row] = posterior.find_map_states(targets)[[*targets]]
        return results

    def compute_means(self, target: int) -> FloatArray:
        """Return the mean of the continuous `target` in each row; NaN if the row is impossible."""
        results = np.full(self._row_count, np.nan)
        batches, remaining = self._plan_batches((), target)
        for batch in batches:
            log_joints = self._compute_log_joints(batch)
            means = np.empty_like(log_joints)
            for block, rows, shape, configurations, inputs in self._split_blocks(
                batch, batch.target_blocks
            ):
                block_means, _ = compute_block_moments(
                    self._model, block, configurations, inputs, [target]
                )
                means[rows] = block_means[:, 0].T.reshape(shape)
            results[batch.indices] = _average_means(log_joints, means)
        for row, posterior in self._iterate_posteriors(remaining):
            with suppress(ImpossibleEvidence):
                results[row] = posterior.compute_mixtures([target])[target].mean()
        return results

    def _plan_batches(
        self, kept: tuple[int, ...], target: int | None, *, proportional: bool = True
    ) -> tuple[Iterator[_Batch], list[_SeparateRows]]:
        """Return batches whose scopes start with `kept`, and the rows that need a query each."""
        model, batches, remaining = self._model, [], []
        open_batches: dict[tuple[int, ...], tuple[_Batch, int]] = {}
        for indices in self._group_by_missing_pattern():
            discrete, values = self._rows.get_evidence(indices[0])
            hard = discrete.hard
            finder = BlockFinder(model, values)
            observed = {*values}
            if proportional:
                observed &= finder.find_connected(model.find_informative_variables(hard))
            blocks = finder.list_evidence_blocks(observed)
            target_blocks = [] if target is None else [finder.find_block([target])]
            scopes = [
                {*block.discrete_parents} - hard.keys() for block in (*blocks, *target_blocks)
            ]
            for block, block_scope in zip((*blocks, *target_blocks), scopes, strict=True):
                if block_scope:
                    check_block_memory(model, block, self._count_states(block_scope))
            scope = (*kept, *sorted(set().union(*scopes).difference(kept)))
            state_count = self._count_states(scope)
            if state_count > max([_MAX_ENUMERATED_STATES, *map(self._count_states, scopes)]):
                pairs = zip(blocks, scopes, strict=False)
                block_scopes = {block: tuple(sorted(each)) for block, each in pairs}
                remaining.append(_SeparateRows(indices, block_scopes))
                continue
            capacity = max(1, _BATCH_CELLS // state_count)
            for start in range(0, len(indices), capacity):
                part = indices[start : start + capacity]
                batch, size = open_batches.get(scope, (None, capacity))
                if batch is None or size + len(part) > capacity:
                    batch, size = _Batch(scope), 0
                    batches.append(batch)
                open_batches[scope] = batch, size + len(part)
                batch.parts.append(part)
                positions = slice(size, size + len(part))
                for block in blocks:
                    batch.evidence_blocks[block].append(positions)
                for block in target_blocks:
                    batch.target_blocks[block].append(positions)
        return track_progress(batches, len(batches), "Answering"), remaining

    def _group_by_missing_pattern(self) -> list[IntArray]:
        """Return the indices of the rows that observe the same continuous variables and parents."""
        numbers, complete = self._rows.numbers, self._rows.complete_variables
        masks = [np.isnan(column) for v, column in numbers.items() if v not in complete]
        switches = self._model.switches
        masks += [
            states == UNOBSERVED for v, states in self._state_columns.items() if v in switches
        ]
        masks = [mask for mask in masks if mask.any()]
        if not masks and self._row_count:
            return [np.arange(self._row_count)]
        return group_indices(factorize_rows(np.reshape(masks, (len(masks), self._row_count)).T)[0])

    def _compute_log_joints(
        self,
        batch: _Batch,
        point_log_density: float = POINT_MASS_LOG_DENSITY,
        *,
        proportional: bool = True,
    ) -> FloatArray:
        """Return log p(scope, row); with `proportional`, up to a row constant."""
        rows, engine, scope = self._rows, self._attacher.engine, batch.scope
        indices = batch.indices
        with suppress_progress():
            if rows.soft_evidence:
                soft_evidence = [rows.soft_evidence[i] for i in indices]
                log_joints = compute_soft_log_joints(
                    engine, rows.variables, rows.states[indices], soft_evidence, scope
                )
            elif not (len(rows.variables) or scope):  # deduplicating would slow Gaussian networks
                log_joints = np.zeros(len(indices))
            else:
                observations = Observations.from_rows(rows.variables, rows.states[indices])
                log_joints = compute_log_joints(
                    engine, observations, scope, proportional=proportional
                )[observations.codes]
        log_joints = log_joints.reshape(len(indices), *self._model.discrete.sizes[[*scope]])
        for block, positions, shape, configurations, inputs in self._split_blocks(
            batch, batch.evidence_blocks
        ):
            densities = compute_block_densities(self._model, block, configurations, inputs)
            compute = densities.compute_log_ratios if proportional else densities.add_point_masses
            log_joints[positions] += compute(point_log_density).T.reshape(shape)
        return log_joints

    def _split_blocks(
        self, batch: _Batch, block_rows: _BlockRows
    ) -> Iterator[tuple[Block, IntArray | slice, list[int], Configurations, BlockInputs]]:
        """Yield each block for each observed state of its parents.

        With it come its rows in `batch`, the shape in which its results broadcast to theirs, its
        configurations and its inputs.
        """
        model, indices = self._model, batch.indices
        for block, parts in block_rows.items():
            positions: IntArray | slice = parts[0] if len(parts) == 1 else np.r_[*parts]
            parents = block.discrete_parents
            shape = [-1, *(model.discrete.sizes[v] if v in parents else 1 for v in batch.scope)]
            columns = {v: self._state_columns[v] for v in parents if v not in batch.scope}
            groups = [positions]
            if columns:
                states = np.column_stack(
                    [column[indices[positions]] for column in columns.values()]
                )
                groups = [*map(np.r_[positions].take, group_indices(factorize_rows(states)[0]))]
            ordered = block._replace(
                discrete_parents=(*(v for v in batch.scope if v in parents), *columns)
            )
            for group in groups:
                rows = indices[group]
                hard = {v: int(column[rows[0]]) for v, column in columns.items()}
                inputs = BlockInputs([self._rows.numbers[v] for v in block.inputs], rows)
                yield block, group, shape, enumerate_configurations(model, ordered, hard)[1], inputs

    def _iterate_posteriors(
        self, groups: list[_SeparateRows]
    ) -> Iterator[tuple[int, ExactPosterior]]:
        rows = chain.from_iterable(map(self._iterate_row_densities, groups))
        row_count = sum(len(group.indices) for group in groups)
        for row, densities in track_progress(rows, row_count, "Answering") if groups else ():
            evidence = self._rows.get_evidence(row)
            yield row, ExactPosterior(self._model, self._attacher, evidence, densities)

    def _iterate_row_densities(
        self, rows: _SeparateRows
    ) -> Iterator[tuple[int, list[ScopedDensities]]]:
        """Yield each row with the densities of its blocks, which are solved for many at once."""
        row_cells = sum(self._count_states(scope) + _OBJECT_CELLS for scope in rows.scopes.values())
        step = 1 + _BATCH_CELLS // max(row_cells, 1)
        for start in range(0, len(rows.indices), step):
            indices = rows.indices[start : start + step]
            results: list[list[ScopedDensities]] = [[] for _ in indices]
            for block, scope in rows.scopes.items():
                batch = _Batch(scope, [indices], {block: [slice(0, len(indices))]})
                for _, positions, _, states, inputs in self._split_blocks(
                    batch, batch.evidence_blocks
                ):
                    logs, point_counts = compute_block_densities(self._model, block, states, inputs)
                    for position, column in zip(np.r_[positions], logs.T[..., None], strict=True):
                        results[position].append((scope, BlockDensities(column, point_counts)))
            yield from zip(indices.tolist(), results, strict=True)

    def _count_states(self, variables: Sequence[int] | set[int]) -> int:
        return math.prod(self._model.discrete.sizes[[*variables]].tolist())


def _average_means(log_joints: FloatArray, means: FloatArray) -> FloatArray:
    """Return each row's posterior mean over the states of a scope; NaN if the row is impossible."""
    if log_joints.ndim == 1:
        means[log_joints == -np.inf] = np.nan
        return means
    log_joints = log_joints.reshape(len(means), -1)
    with np.errstate(invalid="ignore"):
        weights = np.exp(log_joints - log_joints.max(axis=1, keepdims=True))
    return np.asarray(np.vecdot(weights, means.reshape(weights.shape)) / weights.sum(axis=1))


def _sum_log_axes(log_values: FloatArray, kept_count: int) -> FloatArray:
    """Return the log of the sum over all axes but the first `kept_count`."""
    if log_values.ndim == kept_count:
        return log_values
    return logsumexp(log_values.reshape(*log_values.shape[:kept_count], -1), axis=-1)

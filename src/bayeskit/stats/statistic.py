"""Sufficient statistics that add: over batches, threads and calls to `partial_fit`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np

from bayeskit._runtime.array_types import Array, FloatArray, IntArray, compute_offsets
from bayeskit._runtime.exceptions import InputError
from bayeskit.data.bin_edges import compute_bin_edges
from bayeskit.data.encoder import EncodedBatch
from bayeskit.data.schema import ColumnType, Schema


class ValueCounts(NamedTuple):
    """The states of a column as numbers, and their counts as (classes, values)."""

    values: FloatArray
    counts: FloatArray


class SchemaMigration:
    """Maps statistics from one schema and list of classes to another.

    In between, a column may have gained states, or its states may have become numbers, bins or
    text.

    Parameters
    ----------
    old_schema, new_schema : Schema
        Schemas of the same columns.
    counts : array of shape (old classes, old state indices)
        The state counts under `old_schema`.
    classes : array of int or slice
        The new index of each old class.
    row_counts : array of the shape of `counts`, optional
        The number of rows behind each count, if it differs from the count.
    """

    def __init__(
        self,
        old_schema: Schema,
        new_schema: Schema,
        counts: FloatArray,
        classes: IntArray | slice,
        row_counts: FloatArray | None = None,
    ) -> None:
        self.old_schema, self.new_schema = old_schema, new_schema
        self.counts, self.classes, self.row_counts = counts, classes, row_counts

    def find_retyped_columns(self, column_type: int) -> list[int]:
        """Return the columns that were categorical and now have `column_type`."""
        if self.old_schema is self.new_schema:
            return []
        was_categorical = self.old_schema.column_types <= ColumnType.INTEGER_CATEGORICAL
        has_new_type = self.new_schema.column_types == column_type
        return np.flatnonzero(was_categorical & has_new_type).tolist()

    def get_state_counts(self, column: int) -> FloatArray:
        """Return the old counts of a discrete column's states, as (old classes, states)."""
        return self.counts[:, self.get_old_state_range(column)]

    def get_value_counts(self, column: int) -> ValueCounts:
        """Return the old states and counts of a categorical column that now holds numbers."""
        values = self.new_schema.convert_labels(column, self.old_schema.states.get(column, ()))
        return ValueCounts(values, self.get_state_counts(column))

    def remap_counts(self, counts: FloatArray) -> FloatArray:
        """Sum counts whose last axis has the old state indices into the new state indices."""
        if self.old_schema is self.new_schema:
            return counts
        mapping = self.new_state_indices
        remapped = np.zeros((*counts.shape[:-1], self.new_schema.encoded_state_count))
        sources = np.flatnonzero(mapping >= 0)
        sources = sources[np.argsort(mapping[sources], kind="stable")]
        targets, group_starts = np.unique(mapping[sources], return_index=True)
        if len(targets):
            remapped[..., targets] = np.add.reduceat(counts[..., sources], group_starts, axis=-1)
        return remapped

    @cached_property
    def new_state_indices(self) -> IntArray:
        """The new index of each old state index; -1 if its column is no longer discrete."""
        old, new = self.old_schema, self.new_schema
        mapping = np.full(old.encoded_state_count, -1)
        for position, j in enumerate(new.discrete.tolist()):
            if j in new.cuts and j not in old.cuts:
                edges = compute_bin_edges(new.cuts[j])
                new_states: IntArray = np.searchsorted(edges, self.get_value_counts(j).values)
            elif j in old.cuts or old.states.get(j, ()) == new.states.get(j, ()):
                new_states = np.arange(new.sizes[position])
            else:
                new_states = new.get_state_index(j).get_indices(old.states.get(j, ()))
            old_range = self.get_old_state_range(j)
            mapping[old_range] = new.offsets[position] + new_states
            mapping[old_range.stop] = new.missing_indices[position]
        return mapping

    def get_old_state_range(self, column: int) -> slice:
        """Return a column's old state indices. That of its missing state is the slice's `stop`."""
        position = self._old_positions[column]
        return slice(self.old_schema.offsets[position], self.old_schema.missing_indices[position])

    @cached_property
    def _old_positions(self) -> IntArray:
        return compute_offsets(self.old_schema.column_types <= ColumnType.BINNED)


class Statistic(ABC):
    """An additive summary of rows by class. It is created empty for a schema."""

    key: ClassVar[str]
    """Its name among a model's statistics and in a saved file. A subclass may share it."""

    @abstractmethod
    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray, /
    ) -> None:
        """Add a batch of rows, given each row's class index and weight."""

    @abstractmethod
    def merge_statistics(self, other: Self, migration: SchemaMigration, /) -> None:
        """Add the rows of `other`, which was collected under `migration.old_schema`."""

    def scale_weights(self, factor: float, /) -> None:
        """Multiply the weight of every row so far by `factor`.

        By default every float array of `to_arrays` is scaled in place, as a sum over the rows.
        """
        for array in self.to_arrays().values():
            if array.dtype.kind == "f":
                array *= factor

    def update_expected(self, batch: EncodedBatch, responsibilities: FloatArray, /) -> None:
        """Add rows with a weight for each class, as EM's E step does."""
        raise NotImplementedError

    def copy_reordered(self, other: Self, columns: IntArray) -> None:
        """Fill an empty statistic from `other`, whose column j is column `columns[j]` here.

        `merge` calls this for models whose columns are in different orders.
        """
        raise NotImplementedError

    @property
    def size(self) -> int:
        """The number of cells that it allocates, however few rows it has."""
        return sum(array.size for array in self.to_arrays().values())

    def is_within(self, max_magnitude: float, /) -> bool:
        """Return False if a number of greater magnitude may have been added."""
        return True

    def to_arrays(self) -> dict[str, Array]:
        """Return its arrays by their keys in a saved file."""
        raise NotImplementedError

    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        """Fill an empty statistic from the result of `to_arrays`."""
        for name, empty in self.to_arrays().items():
            if arrays[name].shape != empty.shape:
                raise InputError(t"{name} has shape {arrays[name].shape}, not {empty.shape}")
            empty[...] = arrays[name]


class FitRecord(Statistic):
    """A property of a fit that is saved with its statistics. Rows add nothing to it."""

    def update_statistics(
        self, batch: EncodedBatch, classes: IntArray, weights: FloatArray, /
    ) -> None:
        """Ignore the rows."""

    def merge_statistics(self, other: Self, migration: SchemaMigration, /) -> None:
        """Ignore the other record."""


class Statistics:
    """A model's statistics, indexed by their class: `statistics[Moments]`.

    Every model has `StateCounts`. A later statistic replaces an earlier one with the same key.
    """

    def __init__(self, *statistics: Statistic) -> None:
        self._by_key = {statistic.key: statistic for statistic in statistics}

    def __getitem__[S: Statistic](self, statistic_type: type[S]) -> S:
        return cast(S, self._by_key[statistic_type.key])

    def get[S: Statistic](self, statistic_type: type[S]) -> S | None:
        """Return the statistic of a class, or None if the model has none."""
        return cast("S | None", self._by_key.get(statistic_type.key))

    def add(self, statistic: Statistic) -> None:
        """Include a statistic, in place of any with the same key."""
        self._by_key[statistic.key] = statistic

    def __contains__(self, statistic_type: type[Statistic]) -> bool:
        return statistic_type.key in self._by_key

    def __iter__(self) -> Iterator[Statistic]:
        return iter(self._by_key.values())

    def __or__(self, other: Statistics) -> Statistics:
        return Statistics(*self, *other)

    def merge_statistics(self, other: Statistics, migration: SchemaMigration) -> None:
        """Add the statistics of other rows, collected under `migration.old_schema`."""
        for statistic in self:
            statistic.merge_statistics(other[type(statistic)], migration)

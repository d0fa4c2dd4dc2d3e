"""The conditional probability tables of a graph: their layout, counting and estimation."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray, compute_offsets
from bayeskit._runtime.exceptions import InputError, TooLarge, format_count, format_value
from bayeskit._runtime.hyperparameters import validate_non_negative
from bayeskit._runtime.jit import to_readonly
from bayeskit._runtime.memory import build_memory_error, get_memory_limit
from bayeskit._runtime.messages import Message
from bayeskit._runtime.parallel import map_rows
from bayeskit.distributions.factor_layout import (
    FactorLayout,
    add_to_cells,
    create_factor_layout,
    sum_cells,
)
from bayeskit.graph.dag import Parents
from bayeskit.stats.smoothing import compute_log, estimate_lidstone

MAX_PARENTS = 63
"""NumPy's limit on the axes of an array, less one for the variable itself."""

_BYTES_PER_CELL = {"building": 4 * 8, "fitting": 8 * 8}
"""The peak memory of each job, which holds several float64 copies of the tables."""

_JOB_NAMES = {"building": t"building", "fitting": t"fitting"}


@dataclass(frozen=True, eq=False)
class ExpertTables:
    """An expert's network as a prior (BDe), laid out by the fitted network's `FamilyLayout`."""

    entries: FloatArray
    """The expert's tables, which are used where a row has neither counts nor pseudo-counts."""
    pseudocounts: FloatArray


@dataclass(frozen=True)
class DirichletPrior:
    """Pseudo-counts: `alpha` for each cell (Lidstone), or `sample_size` for each table.

    A table's `sample_size` is spread evenly (BDeu), or by `expert` (BDe).
    """

    alpha: float
    sample_size: float | None = None
    expert: ExpertTables | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", validate_non_negative("alpha", self.alpha))
        if self.sample_size is not None:
            sample_size = validate_non_negative("sample_size", self.sample_size)
            object.__setattr__(self, "sample_size", sample_size)

    def compute_cell_alpha(self, cell_count: int | IntArray) -> float | FloatArray:
        """Return the pseudo-count of each cell in a table of `cell_count` cells."""
        return self.alpha if self.sample_size is None else self.sample_size / cell_count


class NetworkFit(NamedTuple):
    """The statistics that a fitted network retains of its training rows."""

    counts: FloatArray
    """Laid out by the network's `FamilyLayout`."""
    prior: DirichletPrior
    history: tuple[float, ...] = ()
    converged: bool = True
    has_fixed_states: bool = False
    """Whether the user fixed the states, so that later rows cannot add any."""
    incomplete_variables: frozenset[int] = frozenset()
    """The variables with missing values. Counts in their families are not observed counts."""


class VariableError(InputError):
    """An error in the definition of `variable`, to which a file reader can add the line number."""

    def __init__(self, message: Message, variable: Any = None) -> None:
        super().__init__(message)
        self.variable = variable


class FamilyLayout:
    """The layout of a graph's conditional probability tables in one flat array.

    A family is a variable with its parents. The table of variable v is C-ordered with the axes
    ``(*parents[v], v)``, so each row is the distribution of v for one parent configuration.

    Parameters
    ----------
    sizes : ndarray of shape (variables,)
        The number of states of each variable.
    parents : sequence of sequence of int
        The parents of each variable.
    noisy : collection of int
        The variables that have a `NoisyDistribution`. Their block holds its effects in place of a
        table. Its rows are distributions too, but no joint state selects one of its cells.
    """

    def __init__(self, sizes: IntArray, parents: Parents, noisy: Collection[int] = ()) -> None:
        self.sizes = sizes
        self.parents = parents
        self.noisy = frozenset(noisy)
        self.scopes = [(*parents[variable], variable) for variable in range(len(parents))]
        get_size = sizes.tolist().__getitem__
        self.shapes = [tuple(map(get_size, scope)) for scope in self.scopes]
        for variable in noisy:
            *parent_sizes, size = self.shapes[variable]
            self.shapes[variable] = sum(parent_sizes) + 1, size

    @classmethod
    def create_checked(
        cls,
        names: Sequence[str],
        sizes: IntArray,
        parents: Parents,
        job: str = "building",
        noisy: Collection[int] = (),
    ) -> FamilyLayout:
        """Create a layout, or raise `TooLarge` if `job` ("building", "fitting") would not fit."""
        parent_counts = [*map(len, parents)]
        for variable in noisy:
            parent_counts[variable] = 0
        if (parent_count := max(parent_counts)) > MAX_PARENTS:
            name = names[parent_counts.index(parent_count)]
            cause = t"has {parent_count:,} parents; the most is {MAX_PARENTS}"
            raise _attach_variable(TooLarge(t"{format_value(name)} {cause}"), name)

        families = cls(sizes, parents, noisy)
        cell_counts = families._cell_counts
        if (byte_count := _BYTES_PER_CELL[job] * sum(cell_counts)) > get_memory_limit():
            largest = cell_counts.index(max(cell_counts))
            subject = (
                t"{_JOB_NAMES[job]} the table of {format_value(names[largest])}, "
                t"with {format_count(len(parents[largest]), 'parent')},"
            )
            if len(cell_counts) > 1:
                subject = t"{subject} and the others"
            error = build_memory_error(subject, min(byte_count, 10**300), "Give it fewer parents")
            raise _attach_variable(error, names[largest])
        return families

    @cached_property
    def starts(self) -> IntArray:
        """The index of each table's first cell, followed by the total number of cells."""
        return compute_offsets(self._cell_counts)

    @cached_property
    def factor_layout(self) -> FactorLayout:
        """The layout as arrays, for kernels. Factor v is the table of variable v."""
        assert not self.noisy, "a noisy variable has no table: decompose the network first"
        return create_factor_layout(self.sizes, self.scopes, self.starts)

    @cached_property
    def row_widths(self) -> IntArray:
        """The length of each row of each table."""
        return self.sizes.repeat(self._cell_counts // self.sizes)

    @cached_property
    def row_starts(self) -> IntArray:
        """The index of the first cell in each row of each table."""
        return self.row_widths.cumsum() - self.row_widths

    @cached_property
    def _cell_counts(self) -> list[int]:
        return [*map(math.prod, self.shapes)]

    def split_tables(self, flat: FloatArray) -> list[FloatArray]:
        """Return each variable's table as a view of `flat`."""
        spans = zip(pairwise(self.starts.tolist()), self.shapes, strict=True)
        return [flat[start:end].reshape(shape) for (start, end), shape in spans]

    def locate_cell(self, cell: int) -> tuple[int, list[int]]:
        """Return the variable whose table holds `cell`, and the cell's index in that table."""
        variable = int(self.starts.searchsorted(cell, "right")) - 1
        offset, index = int(cell - self.starts[variable]), []
        for size in reversed(self.shapes[variable]):
            offset, state = divmod(offset, size)
            index.append(state)
        return variable, index[::-1]

    def count_cells(self, rows: IntArray, weights: FloatArray | None) -> FloatArray:
        """Return each cell's total weight, among the rows that observe its whole family."""
        cell_count = int(self.starts[-1])

        def count_partition(blocks: list[slice]) -> FloatArray:
            span, counts = slice(blocks[0].start, blocks[-1].stop), np.zeros(cell_count)
            self.accumulate_counts(rows[span], None if weights is None else weights[span], counts)
            return counts

        axis_count = len(self.factor_layout.strides)
        partial_counts = map_rows(
            count_partition, len(rows), axis_count, description="Counting", overhead=cell_count
        )
        return sum(partial_counts, np.zeros(cell_count))

    def accumulate_counts(
        self, rows: IntArray, weights: FloatArray | None, counts: FloatArray
    ) -> None:
        """Add the result of `count_cells` to `counts`, on the calling thread."""
        weights = np.ones(len(rows)) if weights is None else np.ascontiguousarray(weights)
        add_to_cells(self.factor_layout, _transpose_rows(rows), to_readonly(weights), counts)

    def sum_row_values(self, rows: IntArray, values: FloatArray) -> FloatArray:
        """Return each row's sum of `values` over its cells in the families that it observes."""
        layout = self.factor_layout

        def sum_partition(blocks: list[slice]) -> FloatArray:
            states = _transpose_rows(rows[blocks[0].start : blocks[-1].stop])
            return sum_cells(layout, states, values)

        totals = map_rows(sum_partition, len(rows), len(layout.strides), description="Answering")
        return np.concatenate([*totals])

    def remap_counts(
        self, tables: Iterable[FloatArray], state_indices: Sequence[IntArray]
    ) -> FloatArray:
        """Convert count `tables` in which state s of variable v is ``state_indices[v][s]`` here."""
        counts = np.zeros(self.starts[-1])
        targets = self.split_tables(counts)
        for target, table, scope in zip(targets, tables, self.scopes, strict=True):
            cells = np.zeros((), np.int64)
            for variable in scope:
                cells = cells[..., None] * self.sizes[variable] + state_indices[variable]
            np.add.at(target.reshape(-1), cells.reshape(-1), table.reshape(-1))
        return counts

    def estimate_probabilities(self, counts: FloatArray, prior: DirichletPrior) -> FloatArray:
        """Return (N_jk + α_jk) / (N_j + α_j). For 0 / 0, that is the expert's row or 1 / S."""
        smoothed_counts, widths = counts + self.compute_alphas(prior), self.row_widths
        totals = np.add.reduceat(smoothed_counts, self.row_starts)
        if totals.all():
            return smoothed_counts / totals.repeat(widths)
        totals = totals.repeat(widths)
        entries = estimate_lidstone(smoothed_counts, totals, widths.repeat(widths), 0)
        return np.where(totals > 0, entries, prior.expert.entries) if prior.expert else entries

    def compute_log_prior(self, entries: FloatArray, prior: DirichletPrior) -> float:
        """Return Σ α·log θ, the log prior under which `estimate_probabilities` is the mode."""
        alphas = self.compute_alphas(prior)
        if not np.any(alphas):
            return 0.0
        return float(np.sum(alphas * compute_log(np.where(alphas > 0, entries, 1))))

    def compute_alphas(self, prior: DirichletPrior) -> FloatArray | float:
        """Return the pseudo-count of each cell, or the one that they all share."""
        if prior.expert:
            return prior.expert.pseudocounts
        cell_counts = np.diff(self.starts)
        alphas = prior.compute_cell_alpha(cell_counts)
        return alphas if isinstance(alphas, float) else alphas.repeat(cell_counts)


def get_max_fitted_cells() -> float:
    """Return the number of cells, in all tables, that can be fitted within the memory limit."""
    return get_memory_limit() / _BYTES_PER_CELL["fitting"]


def _transpose_rows(rows: IntArray) -> IntArray:
    """Return `rows` as (variables, rows), always with the same array type for the kernels."""
    return to_readonly(np.ascontiguousarray(rows, np.int32)).T


def _attach_variable(error: TooLarge, variable: str) -> TooLarge:
    """Set ``error.variable`` for file readers, as `VariableError` does."""
    vars(error)["variable"] = variable
    return error

"""Encoding of a table as variables, with numeric columns in bins or continuous."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, emit_warning, format_list, format_value
from bayeskit._runtime.hyperparameters import validate_choice, validate_integer
from bayeskit.data.bin_edges import format_bin_names, parse_bin_names
from bayeskit.data.discretization import compute_quantile_cuts, validate_cuts
from bayeskit.data.number_columns import NumberColumns
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.schema_inference import (
    ColumnTypeOverrides,
    SchemaInferenceState,
    infer_schema,
    warn_of_identifiers,
)
from bayeskit.data.streams import get_read_options
from bayeskit.data.streams.training_stream import (
    TrainingSource,
    TrainingStream,
    to_unlabelled_source,
)
from bayeskit.data.table import MAX_MAGNITUDE, Table, find_columns
from bayeskit.data.training_data import TrainingData
from bayeskit.graph.dag import Parents
from bayeskit.inference.hybrid.model import PLACEHOLDER_STATES, HybridNetwork
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.observations import (
    encode_observations,
    encode_state_rows,
    expand_to_all_variables,
)
from bayeskit.io.labels import Label
from bayeskit.networks.encoding.dataset import (
    ChunkedDataset,
    Dataset,
    DiscreteDataset,
    DiscreteVariables,
    NetworkStatistics,
)
from bayeskit.networks.encoding.hybrid_dataset import (
    ChunkedHybridDataset,
    HybridSource,
    create_hybrid_source,
)
from bayeskit.networks.encoding.statistics import (
    DistinctRowCounts,
    GraphCounts,
    find_incomplete_columns,
)
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistic, Statistics
from bayeskit.stats.streaming import collect_statistics
from bayeskit.stats.sufficient_statistics import StatisticsSpec, SufficientStatistics

NUMERIC_MODELS = ("bins", "gaussian")

_MAX_BINS = 10_000
_SMALL_TABLE_ROWS, _SMALL_TABLE_BINS, _LARGE_TABLE_BINS = 2000, 3, 5


class BinningOptions(NamedTuple):
    """The arguments of `learn_network` that determine the states of a numeric column."""

    categorical: Any = "auto"
    bins: int | None = None
    cuts: Any = None
    numeric: str = "bins"

    def is_gaussian(self) -> bool:
        """Validate `numeric`, and return whether numeric columns without cuts are continuous."""
        is_gaussian = validate_choice("numeric", self.numeric, NUMERIC_MODELS) == "gaussian"
        if is_gaussian and self.bins is not None:
            raise InputError(
                "bins does not apply with numeric='gaussian'. To bin some columns, pass their cuts"
            )
        return is_gaussian

    def check_unset(self, network: IndexedNetwork | HybridNetwork) -> None:
        """Raise InputError if any option is set, for a `network` that already has states."""
        if self.is_gaussian() and not network.gaussians and network.discrete.cuts:
            raise InputError(
                "a Network keeps its own bins, so numeric='gaussian' cannot apply: "
                "pass its parents as the structure"
            )
        is_auto = isinstance(self.categorical, str) and self.categorical == "auto"
        if not is_auto or self.bins is not None or self.cuts is not None:
            raise InputError(
                "a Network keeps its own states, so categorical, bins and cuts cannot apply: "
                "pass its parents as the structure"
            )


DEFAULT_BINNING = BinningOptions()


def encode_dataset(
    data: Any,
    sample_weight: Any = None,
    binning: BinningOptions = DEFAULT_BINNING,
    variables: Sequence[Any] | None = None,
    *,
    may_compress: bool = False,
) -> DiscreteDataset:
    """Encode a table in memory. Of a table in chunks, the distinct rows are kept.

    Parameters
    ----------
    data : table or DiscreteDataset
        A dataset is returned unchanged.
    sample_weight : array or str, optional
        Each row's weight, or the name of a column of them.
    binning : BinningOptions
    variables : sequence, optional
        The columns to encode; by default all except identifiers, text and empty columns.
    may_compress : bool
        As in `ChunkedHybridDataset`. The result then suits scoring and fitting, but not resampling.
    """
    if isinstance(data, DiscreteDataset):
        return data
    source = to_unlabelled_source(data, sample_weight)
    columns = _ColumnSelection.from_arguments(source, variables, binning)
    dataset: DiscreteDataset
    if binning.is_gaussian() and (hybrid := columns.encode_hybrid()):
        if isinstance(hybrid, ChunkedHybridDataset):
            hybrid = replace(hybrid, may_compress=may_compress)
        dataset = replace(hybrid.collect_rows(), column_names=columns.names)
    elif isinstance(columns.source, TrainingData):
        dataset = columns.encode_table(columns.source)
    else:
        dataset = columns.collect_distinct_rows()
    if variables is None and dataset.weights is not None:
        _check_weights_are_counts(dataset.n_rows, dataset.weights.sum())
    return replace(dataset, read_options=get_read_options(data))


def encode_source(
    source: TrainingSource,
    variables: Sequence[str],
    binning: BinningOptions,
    parents: Parents | None = None,
) -> Dataset:
    """Encode the columns `variables` of `source`, which stays in chunks if it is a stream.

    If `parents` is given, the pass that infers a stream's states also counts that graph.
    """
    columns = _ColumnSelection.from_arguments(source, variables, binning)
    if isinstance(columns.source, TrainingData):
        return columns.encode_table(columns.source)
    # Variable 0 of `GraphCounts` is the class, which has one state here.
    graph = [(), *([1 + u for u in family] for family in parents or [()] * len(variables))]
    schema, summary = columns.scan_stream(partial(GraphCounts, parents=graph))
    inferred = columns.list_variables(schema)
    state_counts = summary.statistics[StateCounts]
    statistics = NetworkStatistics(
        counts=summary.statistics[GraphCounts].counts[1:],
        is_observed=inferred.sizes > 0,
        is_incomplete=find_incomplete_columns(schema, state_counts),
        total_weight=state_counts.class_counts.sum(),
        effective_row_count=summary.schema_state.effective_rows,
    )
    return ChunkedDataset(
        **inferred.get_variable_fields(),
        stream=columns.source,
        encode_rows=partial(encode_state_rows, schema),
        statistics=statistics if parents else None,
    )


def encode_hybrid_source(
    source: TrainingSource,
    variables: Sequence[str],
    hidden: Mapping[str, tuple[Label, ...]],
    binning: BinningOptions,
) -> HybridSource | None:
    """Encode `variables`, which are columns unless `hidden`. None if no column is continuous."""
    observed = [name for name in variables if name not in hidden]
    return _ColumnSelection.from_arguments(source, observed, binning).encode_hybrid(
        variables, hidden
    )


def encode_for_network(network: IndexedNetwork, source: TrainingSource) -> Dataset:
    """Encode `source` in the variables and states of `network`. An absent column is missing."""
    variable_fields = DiscreteVariables.from_network(network).get_variable_fields()
    encode_rows = partial(_encode_network_rows, network)
    if isinstance(source, TrainingStream):
        return ChunkedDataset(**variable_fields, stream=source, encode_rows=encode_rows)
    rows = encode_rows(source.table)
    return DiscreteDataset(**variable_fields, rows=rows, weights=source.weights)


class _ColumnSelection(NamedTuple):
    """The columns that may become variables, with the caller's options for them."""

    source: TrainingSource
    names: tuple[str, ...]
    overrides: ColumnTypeOverrides
    cuts: dict[int, FloatArray]
    bin_count: int | None
    is_required: bool
    """Whether a column that cannot be a variable is an error, rather than left out."""

    @classmethod
    def from_arguments(
        cls, source: TrainingSource, variables: Sequence[Any] | None, binning: BinningOptions
    ) -> _ColumnSelection:
        bin_count = binning.bins
        if bin_count is not None:
            bin_count = validate_integer("bins", bin_count, 2, _MAX_BINS)
        names = source.names
        cuts = {j: _round_cuts(edges) for j, edges in validate_cuts(binning.cuts, names).items()}
        overrides = ColumnTypeOverrides.from_arguments(
            names, binning.categorical, list(cuts), "auto" if variables is None else None
        )
        if variables is None:
            all_names = tuple(map(str, names))
            return cls(source, all_names, overrides, cuts, bin_count, is_required=False)

        selected = np.array(find_columns(variables, names, "the structure"), np.int64)
        source = source.map_chunks(
            lambda chunk: chunk.with_table(chunk.table.select_columns(selected))
        )
        cuts = {v: cuts[j] for v, j in enumerate(selected.tolist()) if j in cuts}
        overrides = overrides._replace(
            categorical=overrides.categorical[selected],
            numeric=overrides.numeric[selected],
            text=overrides.text[selected],
        )
        return cls(source, tuple(map(str, variables)), overrides, cuts, bin_count, is_required=True)

    def encode_table(self, data: TrainingData) -> DiscreteDataset:
        """Infer the schema of rows in memory, and encode them in their order."""
        state = SchemaInferenceState.from_names(self.names, self.overrides).add_rows(
            data.table, data.weights, self.overrides, last=True, allow_early_stop=False
        )
        schema = self._resolve_schema(state)
        data = data.with_table(schema.apply_read_options(data.table))
        unbinned = [j for j in schema.numeric.tolist() if j not in self.cuts]
        for j in unbinned:
            data.table.validate_finite(np.array([j]))
        schema = schema.with_cuts(self.cuts | self._compute_cuts(unbinned, data))
        schema = self._drop_unusable_columns(schema)
        return DiscreteDataset(
            **self.list_variables(schema).get_variable_fields(),
            rows=encode_state_rows(schema, data.table),
            weights=data.weights,
            column_names=self.names,
        )

    def encode_hybrid(
        self, names: Sequence[str] = (), hidden: Mapping[str, tuple[Label, ...]] = frozendict()
    ) -> HybridSource | None:
        """Infer the schema, and encode numeric columns without cuts as continuous; None if none.

        `names` gives the order of the variables, if some are `hidden` and so are not columns.
        """
        schema = infer_schema(self.source, self.overrides, allow_sparse_states=True).schema
        schema = replace(schema, names=self.names).with_cuts(self.cuts)
        if not len(schema.numeric):
            return None
        schema = self._drop_unusable_columns(schema)
        discrete, numeric = self.list_variables(schema), schema.numeric.tolist()
        states = {**hidden, **dict(zip(discrete.names, discrete.states, strict=True))}
        states |= dict.fromkeys((self.names[j] for j in numeric), PLACEHOLDER_STATES)
        indices = {name: v for v, name in enumerate(names or filter(states.get, self.names))}
        variables = DiscreteVariables(
            tuple(indices),
            tuple(states[name] for name in indices),
            temporal_formats=discrete.temporal_formats,
            continuous=tuple(indices[self.names[j]] for j in numeric),
        )
        targets = [indices[name] for name in discrete.names]
        encode_rows = partial(encode_hybrid_rows, schema, variables, targets)
        return create_hybrid_source(variables, self.source, encode_rows)

    def collect_distinct_rows(self) -> DiscreteDataset:
        """Infer the schema of a stream, and keep its distinct rows."""
        schema, summary = self.scan_stream(DistinctRowCounts)
        distinct = summary.statistics[DistinctRowCounts].distinct
        dataset = DiscreteDataset.from_distinct_rows(
            self.list_variables(schema), distinct.select_variables(1 + schema.discrete)
        )
        return replace(dataset, column_names=self.names)

    def scan_stream(
        self, create_statistic: Callable[[Schema, int], Statistic]
    ) -> tuple[Schema, SufficientStatistics]:
        """Return the final schema of a stream, and its state counts with one more statistic."""

        def create_statistics(schema: Schema, n_classes: int) -> Statistics:
            return Statistics(StateCounts(schema, n_classes), create_statistic(schema, n_classes))

        is_binned = np.ones(len(self.names), bool)
        spec = StatisticsSpec(self.overrides, is_binned, self.cuts, create_statistics)
        stream = self.source.map_chunks(lambda chunk: replace(chunk, classes=(0,)))
        summary = collect_statistics(spec, stream, learn_cuts=self._compute_cuts)
        schema = self._resolve_schema(summary.schema_state)
        if schema is not summary.schema_state.schema:
            statistics = summary.convert_statistics(spec, schema)
            state = replace(summary.schema_state, schema=schema)
            summary = replace(summary, schema_state=state, statistics=statistics)
        return self._drop_unusable_columns(schema), summary

    def list_variables(self, schema: Schema) -> DiscreteVariables:
        """Return the discrete columns of `schema` as variables."""
        columns = schema.discrete.tolist()
        temporal_formats = {
            self.names[j]: temporal_format
            for j, temporal_format in schema.temporal.items()
            if j in columns or j in schema.numeric
        }
        return DiscreteVariables(
            tuple(self.names[j] for j in columns),
            tuple(map(schema.get_state_names, columns)),
            temporal_formats=frozendict(temporal_formats),
        )

    def _resolve_schema(self, state: SchemaInferenceState) -> Schema:
        """Keep a few distinct integers as states at any row count, since bins would be as many."""
        return state.resolve_schema(np.full(len(state.schema.discrete), np.inf), self.overrides)

    def _compute_cuts(self, columns: list[int], data: TrainingData) -> dict[int, FloatArray]:
        return {j: _compute_column_cuts(data, j, self.bin_count) for j in columns}

    def _drop_unusable_columns(self, schema: Schema) -> Schema:
        empty = schema.discrete[schema.sizes == 0].tolist()
        identifiers = np.flatnonzero(schema.column_types == ColumnType.IDENTIFIER).tolist()
        causes = dict.fromkeys(empty, t"is entirely missing")
        causes |= dict.fromkeys(schema.text.tolist(), t"holds free text")
        causes |= dict.fromkeys(identifiers, t"only identifies rows")
        for j, cause in sorted(causes.items()):
            name = format_value(schema.names[j])
            if self.is_required:
                raise InputError(t"the column {name} {cause}, so it has no states")
            if schema.column_types[j] != ColumnType.IDENTIFIER:
                emit_warning(t"left out the column {name}, which {cause}")
        if not self.is_required:
            warn_of_identifiers(schema)
        if len(causes) == len(schema.names):
            raise InputError(
                t"no column can be a variable: {format_list(schema.names) or t'there are none'}"
            )
        return schema.with_column_types(dict.fromkeys(empty, ColumnType.IDENTIFIER))


def _check_weights_are_counts(row_count: int, total_weight: float) -> None:
    if row_count > 1 and total_weight < 2:
        raise InputError(
            t"the weights sum to {total_weight:.3g}, but a search takes them as counts of rows: "
            t"multiply shares by the number of rows that they stand for"
        )


def _encode_network_rows(network: IndexedNetwork, table: Table) -> IntArray:
    _, variables, rows = encode_observations(network, table)
    return expand_to_all_variables(rows, variables, len(network.names))


def encode_hybrid_rows(
    schema: Schema, variables: DiscreteVariables, targets: list[int], chunk: TrainingData
) -> tuple[IntArray, NumberColumns]:
    """Return the states, of which the discrete columns give `targets`, and the numbers."""
    table = schema.apply_read_options(chunk.table)
    rows = variables.create_unobserved_rows(table.n_rows)
    if targets:
        skipped = dict.fromkeys(schema.numeric.tolist(), ColumnType.IDENTIFIER)
        rows[:, targets] = encode_state_rows(schema.with_column_types(skipped), table)
    return rows, NumberColumns.from_table(table, schema.numeric)


def _compute_column_cuts(data: TrainingData, column: int, bin_count: int | None) -> FloatArray:
    values, weights = data.table.read_floats(column), data.weights
    values[np.abs(values) > MAX_MAGNITUDE] = np.nan  # rejected later, where the line is known
    if bin_count is None:
        row_count = len(values) if weights is None else np.maximum(weights, 1).sum()
        bin_count = _SMALL_TABLE_BINS if row_count < _SMALL_TABLE_ROWS else _LARGE_TABLE_BINS
    return _round_cuts(compute_quantile_cuts(values, weights, bin_count))


def _round_cuts(cuts: FloatArray) -> FloatArray:
    """Round `cuts` as bin names do, since a network stores its cuts in the names of its states."""
    parsed = (parse_bin_names(format_bin_names(cut)) for cut in cuts[:, None])
    return np.unique([bins.cuts[0] for bins in parsed if bins])

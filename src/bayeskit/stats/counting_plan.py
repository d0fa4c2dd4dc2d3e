"""What a pass over a stream counts, and the sample that supplies its bin cuts."""

from collections.abc import Callable
from dataclasses import replace
from operator import add
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray
from bayeskit._runtime.exceptions import defer_warnings
from bayeskit.data.inference_state import SchemaInferenceState
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.streams.training_stream import TrainingStream
from bayeskit.data.training_data import TrainingData
from bayeskit.stats.sufficient_statistics import StatisticsSpec

type CutLearner = Callable[[list[int], TrainingData], dict[int, FloatArray]]
"""Learns the cuts of some numeric columns from a sample."""

_MAX_STATES_TO_SKIP_SAMPLE = 50
_MAX_UNSAMPLED_STATES = 500


class CountingPlan(NamedTuple):
    """The inputs that all chunks of a pass share."""

    spec: StatisticsSpec
    schema: Schema
    """The schema from which the inference of each chunk starts."""
    high_cardinality_columns: tuple[int, ...] = ()
    is_unsampled: BoolArray | None = None
    """Whether the sample omitted each column; None until a sample has been drawn."""

    def needs_sample(self, schema: Schema) -> bool:
        """Return whether rows that have `schema` can be counted only after a (wider) sample.

        That is so if a binned column has no cuts yet, or if an unsampled column has so many states
        that it may be an identifier, which would inflate the pair counts.
        """
        binned, is_unsampled = self.spec.binned, self.is_unsampled
        if not binned.any() or (is_unsampled is not None and not is_unsampled.any()):
            return False
        if any(j not in self.spec.cuts for j in schema.numeric[binned[schema.numeric]].tolist()):
            return True
        sizes = (
            schema.sizes if is_unsampled is None else schema.sizes[is_unsampled[schema.discrete]]
        )
        return bool(binned.all() and sizes.max(initial=0) > _MAX_UNSAMPLED_STATES)

    def with_sample(self, rows: TrainingStream, learn_cuts: CutLearner) -> CountingPlan:
        """Return this plan with the cuts that a sample gives, and the types that it proves.

        The first sample omits the result of `_find_columns_to_omit`; a second one omits none.
        """
        spec = self.spec
        is_omitted = np.zeros_like(spec.binned)
        if self.is_unsampled is None:
            is_omitted = self._find_columns_to_omit(rows.first_chunk)
        with defer_warnings():  # the counting pass emits those that hold for all rows
            sample = _sample_labelled_rows(rows, np.flatnonzero(is_omitted).tolist())
            sampled = self._infer_provisional_schema(sample, last=True)
        types = sampled.column_types

        uncut = [
            j for j in np.flatnonzero(spec.binned & ~is_omitted).tolist() if j not in spec.cuts
        ]
        numeric_types = (ColumnType.INTEGER_CATEGORICAL, ColumnType.NUMERIC)
        typed_sample = sample.with_table(sampled.apply_read_options(sample.table))
        learned = learn_cuts([j for j in uncut if types[j] in numeric_types], typed_sample)
        cuts = spec.cuts | dict.fromkeys(uncut, np.empty(0)) | learned

        # Strings that parse as numbers in the sample may be labels in the whole stream.
        is_native_numeric = (types == ColumnType.NUMERIC) & sample.table.holds_numbers
        proven = np.flatnonzero(is_native_numeric | (types > ColumnType.NUMERIC)).tolist()
        schema = self.schema.with_column_types({j: int(types[j]) for j in proven})
        formats = {j: form for j, form in sampled.temporal.items() if not is_omitted[j]}
        return self._replace(
            spec=spec._replace(cuts=cuts),
            schema=replace(schema, temporal={**schema.temporal, **formats}),
            is_unsampled=is_omitted,
        )

    def _find_columns_to_omit(self, first_chunk: TrainingData) -> BoolArray:
        """Return a mask of the columns that are not binned, or have few states in `first_chunk`."""
        is_omitted = ~self.spec.binned
        if max_states := min(_MAX_STATES_TO_SKIP_SAMPLE, first_chunk.table.n_rows // 10):
            with defer_warnings():
                schema = self._infer_provisional_schema(first_chunk, last=False)
            for column, states in schema.states.items():
                is_omitted[column] |= 0 < len(states) <= max_states
        return is_omitted

    def _infer_provisional_schema(self, data: TrainingData, *, last: bool) -> Schema:
        state = SchemaInferenceState(self.schema).add_rows(
            data.table, data.weights, self.spec.type_overrides, last=last, allow_early_stop=not last
        )
        return state.schema


def _sample_labelled_rows(rows: TrainingStream, omitted_columns: list[int]) -> TrainingData:
    sample = rows.sample_rows(omitted_columns=omitted_columns)
    if sample.unlabelled and sample.unlabelled.table.n_rows > sample.table.n_rows:
        labelled_count = rows.map_reduce(lambda chunk: chunk.table.n_rows, add, "Counting")
        return rows.sample_rows(n_rows=labelled_count, omitted_columns=omitted_columns)
    return sample

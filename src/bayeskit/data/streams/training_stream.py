"""Training rows in chunks, and the choice between a stream and rows in memory."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from bayeskit._runtime.exceptions import InputError, defer_warnings
from bayeskit._runtime.messages import Message
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.schema import Schema
from bayeskit.data.streams import Stream, apply_read_options, as_stream, get_read_options
from bayeskit.data.streams.sampling import RowFilter, sample_stream
from bayeskit.data.table import Table, to_table
from bayeskit.data.training_data import TrainingData, to_training_data, to_unlabelled_data
from bayeskit.io.cell_options import DEFAULT_CELL_OPTIONS, CellOptions
from bayeskit.io.labels import Label, is_instance


@dataclass(frozen=True, eq=False)
class TrainingStream:
    """`TrainingData` in chunks. A chunk's classes are those of its rows and those in `classes`."""

    stream: Stream
    convert_chunk: Callable[[Table, tuple[Label, ...]], TrainingData]
    """Splits a chunk into features, classes and weights, given the declared classes."""
    classes: tuple[Label, ...] = ()

    @cached_property
    def first_chunk(self) -> TrainingData:
        """The first chunk, which may have no rows."""
        with defer_warnings():
            with suppress(InputError):
                return self.convert_chunk(self.stream.first_chunk, self.classes)
            self._validate_all_chunks()  # later chunks may change how the first is parsed
            return self.convert_chunk(self.stream.first_chunk, self.classes)

    @property
    def names(self) -> ColumnNames:
        """The names of the feature columns."""
        return self.first_chunk.names

    @property
    def target(self) -> str | None:
        """The name of the class column."""
        return self.first_chunk.target

    def map_reduce[R](
        self,
        function: Callable[[TrainingData], R | None],
        merge: Callable[[R, R], R],
        description: Message,
    ) -> R | None:
        """Call `function` on each chunk and merge, as `Stream.map_reduce` does.

        A chunk is empty if all its rows lack a class or have weight 0.
        """
        convert, classes = self.convert_chunk, self.classes
        return self.stream.map_reduce(
            lambda table: function(convert(table, classes)), merge, description
        )

    def sample_rows(
        self, seed: int = 0, n_rows: int | None = None, omitted_columns: Collection[int] = ()
    ) -> TrainingData:
        """Draw a seeded sample of bounded size from all chunks.

        If `n_rows`, the number of labelled rows, is given, only those are sampled.
        `omitted_columns` are missing in every row of the sample.
        """
        convert, classes = self.convert_chunk, self.classes
        omitted_names = frozenset(str(self.names[j]) for j in omitted_columns)
        row_filter = None
        if n_rows:
            row_filter = RowFilter(lambda table: convert(table, classes).table, n_rows)
        sample = sample_stream(self.stream, seed, row_filter, omitted_names)
        with defer_warnings():
            try:
                return convert(sample, classes)
            except InputError:
                self._validate_all_chunks()  # unlike the sample, a chunk can name the line
                raise

    def with_classes(self, classes: Iterable[Label]) -> TrainingStream:
        """Return this stream with more declared classes."""
        return replace(self, classes=(*self.classes, *classes))

    def map_chunks(self, transform: Callable[[TrainingData], TrainingData]) -> TrainingStream:
        """Return this stream with a transform applied to each chunk."""
        convert = self.convert_chunk
        return replace(
            self, convert_chunk=lambda table, classes: transform(convert(table, classes))
        )

    def _validate_all_chunks(self) -> None:
        self.map_reduce(lambda _: None, max, "Reading")


type TrainingSource = TrainingData | TrainingStream


def to_training_source(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    known: Iterable[Any] = (),
    earlier: Schema | None = None,
) -> TrainingSource:
    """Validate the arguments of `fit`, as `to_training_data` does.

    A chunked table stays a stream if `y` and `sample_weight` name its columns. `known` lists the
    declared classes, and `earlier` is the schema of a previous `partial_fit`.
    """
    if isinstance(X, TrainingStream):
        return X.with_classes(known)
    if isinstance(X, TrainingData):
        return to_training_data(X, y, None, known)
    X, y = _attach_dask_series(X, y, "y")
    X, sample_weight = _attach_dask_series(X, sample_weight, "sample_weight")
    options = earlier.scan_options.with_classes(y, known) if earlier else DEFAULT_CELL_OPTIONS
    features = earlier.names if earlier else ()
    may_stream = isinstance(y, str | int) and isinstance(sample_weight, str | None)
    rows = _open_rows(X, options, may_stream=may_stream)
    if isinstance(rows, Table):
        return to_training_data(rows, y, sample_weight, known, features=features)

    def convert_chunk(table: Table, classes: tuple[Label, ...]) -> TrainingData:
        table = table.with_options(options)
        return to_training_data(table, y, sample_weight, classes, allow_empty=True)

    return TrainingStream(rows, convert_chunk, tuple(known))


def to_unlabelled_source(
    X: Any, sample_weight: Any, options: CellOptions = DEFAULT_CELL_OPTIONS
) -> TrainingSource:
    """Validate rows without classes. A chunked table stays a stream if it holds its weights."""
    X, sample_weight = _attach_dask_series(X, sample_weight, "sample_weight")
    rows = _open_rows(X, options, may_stream=isinstance(sample_weight, str | None))
    if isinstance(rows, Table):
        return to_unlabelled_data(rows, sample_weight)

    def convert_chunk(table: Table, _classes: tuple[Label, ...]) -> TrainingData:
        return to_unlabelled_data(table.with_options(options), sample_weight, allow_empty=True)

    return TrainingStream(rows, convert_chunk)


def _open_rows(data: Any, options: CellOptions, *, may_stream: bool) -> Table | Stream:
    """Return a stream if `may_stream` and the data has several chunks, and otherwise a table."""
    data = apply_read_options(data, options)
    stream = as_stream(data) if may_stream else None
    if stream is None:
        return to_table(data).with_options(get_read_options(data) or options)
    table = stream.single_chunk
    return stream if table is None else table.with_options(options)


def _attach_dask_series(frame: Any, series: Any, default_name: str) -> tuple[Any, Any]:
    """Return a Dask frame with a Dask series as a column, and its name; other input unchanged."""
    is_dask_frame = is_instance(frame, "dask.dataframe", "DataFrame")
    if not (is_dask_frame and is_instance(series, "dask.dataframe", "Series")):
        return frame, series
    name = series.name if isinstance(series.name, str) else default_name
    while name in frame.columns and frame[name].__dask_keys__() != series.__dask_keys__():
        name += "_"
    return frame.assign(**{name: series}), name

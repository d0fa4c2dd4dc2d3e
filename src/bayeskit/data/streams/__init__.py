"""Tables that are read in chunks, from files, lazy frames or a Dask cluster."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numpy as np

from bayeskit.data.adapters.base import is_file_scan
from bayeskit.data.streams.stream import Stream
from bayeskit.data.table import Table
from bayeskit.io.cell_options import DEFAULT_CELL_OPTIONS, CellOptions
from bayeskit.io.labels import is_instance
lazy from bayeskit.data.streams.dask_stream import DaskFrameStream
lazy from bayeskit.data.streams.lazy_frame import LazyFrameStream

__all__ = ["Stream", "apply_read_options", "as_stream", "get_read_options", "support_streams"]


def get_read_options(data: Any) -> CellOptions:
    """Return the options with which a scan or a stream is read. Other tables have none."""
    has_options = is_file_scan(data) or isinstance(data, Stream)
    return data.read_options if has_options else DEFAULT_CELL_OPTIONS


def apply_read_options(data: Any, options: CellOptions) -> Any:
    """Return a scan with `options` in place of those that it does not set; other data as it is."""
    if is_file_scan(data) or isinstance(data, Table):
        return data.with_options(options)
    return data


def as_stream(data: Any) -> Stream | None:
    """Return a stream of a table that can be read in chunks, or None for any other table."""
    if isinstance(data, Stream):
        return data
    if is_file_scan(data):
        return data.create_stream()
    if is_instance(data, "polars", "LazyFrame"):
        return LazyFrameStream(data)
    if is_instance(data, "dask.dataframe", "DataFrame"):
        return DaskFrameStream(data)
    return None


def support_streams[F: Callable[..., Any]](method: F) -> F:
    """Let a method that returns an array with an entry for each row of `X` accept a stream."""

    @wraps(method)
    def call_on_chunks(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(X, (np.ndarray, dict)):  # spares one-row prediction the checks below
            return method(self, X, *args, **kwargs)
        if is_file_scan(X):
            X = apply_read_options(X, self.read_options)
        if (stream := as_stream(X)) is None:
            return method(self, X, *args, **kwargs)
        return stream.map_to_array(lambda table: method(self, table, *args, **kwargs))

    return cast(F, call_on_chunks)

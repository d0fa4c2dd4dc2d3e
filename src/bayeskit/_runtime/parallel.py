"""Thread pools whose results do not depend on the thread count.

Rows are partitioned by the size of the job alone, and results are returned in order. A pool lasts
for one job, so a forked process inherits none. Each task runs in a copy of the caller's context.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import Context, ContextVar, copy_context
from itertools import pairwise
from numbers import Integral
from threading import Event

from bayeskit._runtime.cancellation import cancellation_events
from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.messages import Message
from bayeskit._runtime.progress import suppress_progress, track_progress

BLOCK_CELLS = 1 << 17
"""Cells per block: few enough to stay in cache, and enough to amortise Python's overhead."""

_MIN_BLOCK_ROWS = 16
_MAX_PARTITIONS = 16  # merging each one's result holds the GIL
_MIN_WORK_TO_OVERHEAD_RATIO = 32
_MIN_RATIO_TO_SPLIT = 16  # a second partition saves the most, so it may have more overhead
_BLOCKS_PER_POOL_START = 4  # kernels process this many blocks in the time that a pool starts
_MIN_PARALLEL_COLUMN_ROWS = 20_000
_PREFETCH_COUNT = 2
_n_jobs: ContextVar[int] = ContextVar("n_jobs", default=-1)


def limit_threads(n_jobs: int | None) -> AbstractContextManager[object]:
    """Use at most `n_jobs` threads inside the block. -1 is all cores, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(t"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    return _n_jobs.set(n_jobs or _n_jobs.get())


def get_thread_count() -> int:
    """Return the number of threads that a job may use in the current context."""
    n_jobs = _n_jobs.get()
    return n_jobs if n_jobs > 0 else max(1, (os.process_cpu_count() or 1) + 1 + n_jobs)


def map_parallel[T, R](
    function: Callable[[T], R], items: Sequence[T], *, cell_count: int
) -> Iterator[R]:
    """Map `function` over `items`, on threads if the job's `cell_count` exceed one block."""
    thread_count = min(get_thread_count(), len(items)) if cell_count > BLOCK_CELLS else 1
    return _map_on_threads(function, items, thread_count, max_pending=2 * thread_count)


def map_prefetched[T, R](load: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map `load` over `items`, loading the next two while the caller processes one."""
    thread_count = min(get_thread_count(), _PREFETCH_COUNT)
    return _map_on_threads(load, items, thread_count, max_pending=_PREFETCH_COUNT)


def map_columns[T, R](function: Callable[[T], R], columns: Sequence[T], n_rows: int) -> Iterator[R]:
    """Map `function` over `columns`, on threads if they are long: short ones hold the GIL."""
    cell_count = n_rows * len(columns) if n_rows > _MIN_PARALLEL_COLUMN_ROWS else 0
    return map_parallel(function, columns, cell_count=cell_count)


def map_rows[R](
    function: Callable[[list[slice]], R],
    n_rows: int,
    width: int,
    *,
    description: Message,
    overhead: int = 0,
) -> Iterator[R]:
    """Map `function` over the partitions of a table, in row order.

    Parameters
    ----------
    function : callable
        Takes one partition: a list of consecutive blocks of rows.
    n_rows, width : int
        The number of rows, and of cells in a row.
    description : str
        The label of the progress display.
    overhead : int, default 0
        The fixed cost of a partition, in cells. Partitions are made long enough to amortise it.
    """
    cell_count = n_rows * width
    if cell_count <= BLOCK_CELLS or n_rows <= _MIN_BLOCK_ROWS:
        return iter([function([slice(0, n_rows)])])
    # Threads wait for the GIL between blocks, so blocks double once each partition would have one.
    block_cells = BLOCK_CELLS * (2 if cell_count > _MAX_PARTITIONS * BLOCK_CELLS else 1)
    block_rows = max(block_cells // width, _MIN_BLOCK_ROWS)
    starts = range(0, n_rows, block_rows)
    blocks = [slice(start, min(start + block_rows, n_rows)) for start in starts]
    work_ratio = cell_count // max(overhead, 1)
    min_count = 2 if work_ratio >= _MIN_RATIO_TO_SPLIT else 1
    partition_count = max(work_ratio // _MIN_WORK_TO_OVERHEAD_RATIO, min_count)
    partition_count = min(partition_count, _MAX_PARTITIONS, len(blocks))
    bounds = [len(blocks) * index // partition_count for index in range(partition_count + 1)]
    partitions = [blocks[start:stop] for start, stop in pairwise(bounds)]
    results = map_parallel(function, partitions, cell_count=cell_count // _BLOCKS_PER_POOL_START)
    return track_progress(results, partition_count, description)


@contextmanager
def run_in_background[R](task: Callable[[], R]) -> Iterator[Callable[[], R]]:
    """Run `task` on another thread during the block, and yield a function that awaits its result.

    If only one thread may be used, that function runs the task. Call it once.
    """
    if get_thread_count() == 1:
        yield task
        return
    with _start_pool(1) as (pool, context):
        yield pool.submit(context.run, task).result


def _map_on_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], thread_count: int, max_pending: int
) -> Iterator[R]:
    """Map in order. Results may be large, so at most `max_pending` are computed in advance."""
    if thread_count <= 1:
        yield from map(function, items)
        return
    with _start_pool(thread_count) as (pool, context):
        yield from pool.map(
            lambda item: context.copy().run(function, item), items, buffersize=max_pending
        )


@contextmanager
def _start_pool(thread_count: int) -> Iterator[tuple[ThreadPoolExecutor, Context]]:
    """Yield a pool and the context for its tasks, which are cancelled when the block ends."""
    cancelled = Event()
    events = (*cancellation_events.get(), cancelled)
    with limit_threads(1), suppress_progress(), cancellation_events.set(events):
        context = copy_context()
    pool = ThreadPoolExecutor(thread_count)
    try:
        yield pool, context
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)

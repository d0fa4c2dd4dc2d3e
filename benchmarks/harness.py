"""Timing and memory of a job, measured alike for bayeskit and for each peer."""

import gc
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class TimedResult:
    """The time and result of a peer that times itself in another process."""

    seconds: float
    result: Any = None


@dataclass
class Job:
    """One row of the table. Each side is called with no arguments and returns its result."""

    name: str
    run: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    target: float = 2.0
    extract: Callable[[Any], Any] = lambda result: result
    """Converts bayeskit's result to an array to compare. It is not timed."""
    extract_peer: Callable[[Any], Any] = lambda result: result
    tolerance: float | None = 1e-6
    """None where the two sides estimate different things, and only time is compared."""
    peer_fraction: float = 1.0
    """The fraction of the rows that a slow, row-by-row peer is given. Its time is scaled up."""


def measure_min_time(run, budget_seconds=2.0):
    """Return the minimum time of at least three runs after a warm-up, and the result."""
    result = run()
    if isinstance(result, TimedResult):
        return result.seconds, result.result
    gc.collect()
    times, first_start = [], time.perf_counter()
    while len(times) < 3 or time.perf_counter() - first_start < budget_seconds / 2:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        if times[-1] > 5 * budget_seconds:
            break
    return min(times), result


def measure_peak_memory(run):
    """Return the peak bytes held by Python and NumPy. Polars's buffers are not traced."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure_job(job):
    """Check that all sides agree; return our time and memory, and the fastest peer and its time."""
    seconds, result = measure_min_time(job.run)
    peer_seconds = {}
    for name, run_peer in job.peers.items():
        elapsed, peer_result = measure_min_time(run_peer)
        peer_seconds[name] = elapsed / job.peer_fraction
        if job.tolerance is not None:
            np.testing.assert_allclose(
                job.extract(result),
                job.extract_peer(peer_result),
                atol=job.tolerance,
                err_msg=job.name,
            )
    fastest_peer = min(peer_seconds, key=peer_seconds.get, default=None)
    return seconds, measure_peak_memory(job.run), fastest_peer, peer_seconds.get(fastest_peer)

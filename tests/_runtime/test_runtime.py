import threading
from collections import Counter

import pytest

import bayeskit as bk
from bayeskit._runtime.cancellation import JobCancelled, run_interruptibly
from bayeskit._runtime.exceptions import DeferredWarning, defer_warnings, emit_deferred_warnings
from bayeskit._runtime.parallel import limit_threads, map_parallel, map_rows, run_in_background
from bayeskit._runtime.text_table import align_columns
from bayeskit.io.atomic_write import write_atomically


@pytest.mark.parametrize("width", [0, 5, 50])
def test_partitions_cover_rows_in_order(width):
    blocks = [
        rows for partition in map_rows(list, 100_001, width, description="") for rows in partition
    ]
    assert [rows.start for rows in blocks] == [0, *(rows.stop for rows in blocks[:-1])]
    assert blocks[-1].stop == 100_001


def test_single_job_runs_on_calling_thread():
    with limit_threads(1):
        thread_ids = set(map_parallel(lambda _: threading.get_ident(), range(9), cell_count=10**9))
    assert thread_ids == {threading.get_ident()}


@pytest.mark.parametrize(("n_jobs", "is_on_calling_thread"), [(1, True), (2, False)])
def test_background_task_obeys_thread_limit(n_jobs, is_on_calling_thread):
    with limit_threads(n_jobs), run_in_background(threading.get_ident) as wait_for_result:
        assert (wait_for_result() == threading.get_ident()) == is_on_calling_thread


def test_background_task_raises_its_error_when_awaited():
    with (
        limit_threads(2),
        run_in_background(lambda: 1 / 0) as wait_for_result,
        pytest.raises(ZeroDivisionError),
    ):
        wait_for_result()


def test_leaving_block_cancels_background_task():
    started, release = threading.Event(), threading.Event()

    def wait_for_release():
        started.set()
        run_interruptibly(lambda: release.wait(60))

    with limit_threads(2), run_in_background(wait_for_release) as wait_for_result:
        started.wait()
    release.set()
    with pytest.raises(JobCancelled):
        wait_for_result()


def test_failed_write_preserves_existing_file(tmp_path):
    def fail_write():
        with write_atomically(tmp_path / "out") as file:
            file.write(b"new")
            raise OSError(28, "No space left on device")

    (tmp_path / "out").write_text("old")
    with pytest.raises(bk.InputError, match="No space left"):
        fail_write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_tables_align_chinese_and_escape_controls():
    assert align_columns([["好瓜", 1], ["a\x1b", 22]]) == "好瓜    1\na\\x1b  22"


def test_closing_a_job_cancels_workers_that_wait_for_a_task():
    def run_task(index):
        if index:
            run_interruptibly(lambda: (started.set(), released.wait(30), finished.set()))

    started, released, finished = (threading.Event() for _ in range(3))
    with limit_threads(2):
        results = map_parallel(run_task, range(2), cell_count=10**9)
    next(results)
    assert started.wait(30)
    results.close()
    assert not finished.is_set()
    released.set()


def test_worker_threads_defer_warnings_as_their_caller_does():
    def warn(index):
        emit_deferred_warnings({"cause": DeferredWarning(str, Counter(rows=index), None)})

    with limit_threads(4), defer_warnings() as deferred:
        list(map_parallel(warn, range(100), cell_count=10**9))
    assert deferred["cause"].counts == {"rows": 4950}

"""The command interprets a small job, and a small file does not make it interpret a large one."""

import gzip
from contextvars import copy_context
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bayeskit as bk
from bayeskit._runtime.jit import Kernel, interpreter_threshold
from bayeskit.cli import run
from bayeskit.cli.kernel_policy import interpret_small_job


def is_interpreted(*inputs):
    context = copy_context()
    context.run(interpret_small_job, *inputs)
    return context.get(interpreter_threshold, 0) > 0


@pytest.mark.parametrize("source", ["large.csv", ".", "*.csv", "-"])
def test_large_or_unsized_input_is_compiled(source):
    Path("large.csv").write_bytes(bytes(10**6))
    assert is_interpreted("loans.csv", None)
    assert not is_interpreted("loans.csv", source)


@pytest.mark.parametrize(("row_count", "expected"), [(10, True), (1_000_000, False)])
def test_compressed_table_counts_by_its_content(row_count, expected):
    assert Path("table.csv.gz").write_bytes(gzip.compress(b"a,b\n" * row_count)) < 32_000
    assert is_interpreted("table.csv.gz") == expected


def test_parquet_table_is_compiled():
    pl.DataFrame({"x": np.arange(1_000_000) % 2}).write_parquet("table.parquet")
    assert Path("table.parquet").stat().st_size < 32_000
    assert not is_interpreted("table.parquet")


@pytest.mark.parametrize("content", [b"\x1f\x8b truncated", b"PK\x03\x04 truncated"])
def test_corrupt_archive_is_left_for_subcommand_to_report(content):
    Path("table.csv").write_bytes(content)
    assert is_interpreted("table.csv")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("fit play_tennis.csv --target PlayTennis -o model", 100_000),
        ("learn play_tennis.csv -o out.bif", 10_000),
        ("learn play_tennis.csv -o out.bif --bootstrap 500", 20),
        ("evaluate play_tennis.csv --target PlayTennis", 2_000),
        ("query sprinkler.bif rain", 100_000),
        ("query sprinkler.bif rain --method gibbs", 2_000),
    ],
)
def test_threshold_falls_with_number_of_kernel_calls(capsys, monkeypatch, line, expected):
    def report_threshold(*_):
        raise OSError(f"threshold {interpreter_threshold.get()}")

    monkeypatch.setattr(Kernel, "__call__", report_threshold)
    run(line.split())
    assert capsys.readouterr().err == f"error: threshold {expected}\n"
    assert interpreter_threshold.get() == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "max_step_count"),
    [
        ("learn labels.csv -o out.model", 650_000),
        ("update labels.model labels.csv -o out.model", 100_000),
        ("learn numbers.csv --numeric gaussian -o out.model", 200_000),
        ("learn numbers.csv --structure numbers.model -o out.model", 50_000),
    ],
)
def test_em_on_small_file_interprets_bounded_number_of_steps(monkeypatch, line, max_step_count):
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(100, 10)).cumsum(axis=1).round(1)
    for name, cells in {"numbers": walks, "labels": np.where(walks > 0, "a", "b")}.items():
        frame = pl.DataFrame(cells)
        bk.save(bk.learn_network(frame, search="tree", numeric="gaussian"), f"{name}.model")
        columns = [column.scatter(rng.choice(100, 30, replace=False), None) for column in frame]
        pl.DataFrame(columns).write_csv(f"{name}.csv")
    interpreted_counts, call_kernel = [], Kernel.__call__

    def record_call(kernel, *args, **kwargs):
        if (step_count := kernel.estimate_steps(*args, **kwargs)) < interpreter_threshold.get():
            interpreted_counts.append(step_count)
        return call_kernel(kernel, *args, **kwargs)

    monkeypatch.setattr(Kernel, "__call__", record_call)
    assert run(line.split()) == 0
    assert sum(interpreted_counts) < max_step_count

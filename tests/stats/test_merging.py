from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bayeskit as bk

pytestmark = pytest.mark.filterwarnings("ignore:.*only identifies rows")


def merge_partitions(frame, boundaries):
    partitions = np.split(np.arange(len(frame)), boundaries)
    return bk.merge(bk.NaiveBayes().fit(frame[rows], "y") for rows in partitions)


@pytest.mark.parametrize("boundaries", [[1], [3], [39], range(1, 40)], ids=str)
def test_chance_run_in_a_short_partition_is_not_a_row_counter(boundaries):
    y = np.arange(40) % 2
    frame = pl.DataFrame({"flag": y, "visits": np.arange(40) % 13, "room_no": y + 7, "y": y})
    merged, whole = merge_partitions(frame, boundaries), bk.NaiveBayes().fit(frame, "y")
    assert merged.kinds_ == whole.kinds_
    assert_allclose(merged.predict_proba(frame), whole.predict_proba(frame))


@pytest.mark.parametrize("boundaries", [[20], [11, 12], [8, 16, 24, 32]], ids=str)
def test_merged_row_counter_continues_in_later_rows(boundaries):
    frame = pl.DataFrame({"line": np.arange(60), "x": np.arange(60) % 3, "y": np.arange(60) % 2})
    merged = merge_partitions(frame[:40], boundaries)
    assert merged.kinds_["line"] == "identifier"
    assert merged.partial_fit(frame[40:], "y").kinds_["line"] == "identifier"


def merge_in_random_groups(models, random):
    if len(models) < 3 or random.random() < 0.3:
        return bk.merge(models)
    split = random.integers(1, len(models))
    return bk.merge(
        merge_in_random_groups(each, random) for each in (models[:split], models[split:])
    )


@pytest.mark.parametrize("seed", range(20))
def test_any_split_and_grouping_finds_the_row_indices_of_a_whole_fit(seed):
    random = np.random.default_rng(seed)
    indices = np.arange(row_count := random.integers(8, 45))
    columns = {
        "line": indices,
        "position": indices + 1.0,
        "id": indices + 7,
        "row": random.permutation(row_count) + 50,
        "year": indices + 1990,
        "rank": random.permutation(row_count),
        "weekday": indices % 7,
        "seq": 2 * indices,
        "age": np.where(indices < row_count - 2, indices, 3),
        "y": indices % 2,
    }
    frame = pl.DataFrame(columns)
    boundaries = np.unique(random.integers(1, row_count - 2, random.integers(1, 9)))
    parts = [frame[rows] for rows in np.split(indices, boundaries)]
    parts[-1] = parts[-1].select(reversed(frame.columns))
    whole, chunked = bk.NaiveBayes().fit(frame, "y"), bk.NaiveBayes()
    for part in parts:
        chunked.partial_fit(part, "y")
    merged = merge_in_random_groups([bk.NaiveBayes().fit(part, "y") for part in parts], random)
    for model in (merged, chunked):
        assert model.kinds_ == whole.kinds_
        assert_allclose(model.predict_proba(frame), whole.predict_proba(frame))


def test_repeats_with_the_sum_of_a_range_are_not_a_row_index():
    frame = pl.DataFrame({"num": [0, 1, 2, 4, 4, 4, 6, 7, 8, 9, 10, 11], "y": np.arange(12) % 2})
    assert merge_partitions(frame, [4, 5]).kinds_ == {"num": "gaussian"}


@pytest.mark.parametrize("starts", [[0, 0, 0], [40, 0, 20], [1, 41]], ids=str)
def test_row_index_may_restart_or_skip_between_long_parts(starts):
    parts = [{"line": start + np.arange(20), "y": np.arange(20) % 2} for start in starts]
    models = [bk.NaiveBayes().fit(part, "y") for part in parts]
    assert bk.merge(models).kinds_ == {"line": "identifier"}
    assert bk.merge([bk.merge(models[:-1]), models[-1]]).kinds_ == {"line": "identifier"}


def test_row_index_needs_no_common_cuts():
    y = np.arange(120) // 25 % 2
    frame = pl.DataFrame({"line": np.arange(120), "x": np.arange(120) % 3, "y": y})
    merged = bk.merge(bk.TAN().fit(part, "y") for part in (frame[:4], frame[4:50], frame[50:]))
    assert_allclose(merged.predict_proba(frame), bk.TAN().fit(frame, "y").predict_proba(frame))


def test_model_without_integer_runs_keeps_the_row_index_of_a_long_part():
    frame = pl.DataFrame({"line": np.arange(40), "y": np.arange(40) % 2})
    first, second = (bk.NaiveBayes().fit(part, "y") for part in (frame[:20], frame[20:]))
    summary = second.sufficient_statistics_
    state = replace(summary.schema_state, integer_runs=None)
    second.fit_statistics(replace(summary, schema_state=state), "y")
    assert bk.merge([first, second]).kinds_ == {"line": "identifier"}

"""Column types and states, from `infer_schema` and from a fitted model."""

import datetime
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import bayeskit as bk
from bayeskit.data.schema import ColumnType
from bayeskit.data.schema_inference import infer_schema

ROW_COUNT = 36
Y = np.arange(ROW_COUNT) % 2


def fit_in_chunks(model, X, chunk_count):
    for rows in np.split(np.arange(len(X)), chunk_count):
        model.partial_fit(X.iloc[rows], "x")


def fit_column(column, name="x", **settings):
    return bk.NaiveBayes(**settings).fit(pd.DataFrame({name: column}), Y)


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (np.arange(ROW_COUNT) % 10, "categorical"),
        (np.arange(ROW_COUNT) % 11, "gaussian"),
        (np.arange(ROW_COUNT) % 2 + 0.5, "gaussian"),
        (np.arange(ROW_COUNT) % 2 * 10**12, "categorical"),
        (np.arange(ROW_COUNT) % 2 == 0, "categorical"),
        ([1, 2, 3] + [None] * (ROW_COUNT - 3), "gaussian"),
        (np.arange(ROW_COUNT) + 1990, "gaussian"),
        (np.arange(ROW_COUNT)[::-1] * 7, "gaussian"),
        (["2", "3", "4", "5more"] * 9, "categorical"),
        (["1", "1,2", "2", "2,3"] * 9, "categorical"),
        (["1,50 €", "2,25 €"] * 18, "gaussian"),
        ([f"{i * 3}.5" for i in range(ROW_COUNT)], "gaussian"),
        (pd.Categorical(np.arange(ROW_COUNT)), "categorical"),
        ([datetime.date(2020, 1, 1 + i % 3) for i in range(ROW_COUNT)], "categorical"),
        ([f"the parcel came {i} days late" for i in range(ROW_COUNT)], "text"),
        (["neither agree nor disagree", "do not agree at all"] * 18, "categorical"),
    ],
)
def test_infers_column_type(column, kind):
    assert fit_column(column).kinds_ == {"x": kind}


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("编号", np.arange(ROW_COUNT) + 1),
        ("Unnamed: 0", np.arange(ROW_COUNT)),
        ("PassengerId", np.random.default_rng(0).permutation(ROW_COUNT) + 892),
        ("ticket", [f"A-{i * 37}" for i in range(ROW_COUNT)]),
    ],
)
@pytest.mark.parametrize("chunk_count", [1, 4])
def test_excludes_identifiers(name, column, chunk_count):
    X, model = pd.DataFrame({name: column, "x": Y}), bk.NaiveBayes()
    if name == "PassengerId" and chunk_count > 1:
        X = X.sort_values(name)
    with pytest.warns(bk.BayeskitWarning, match="only identifies rows") as caught:
        fit_in_chunks(model, X, chunk_count)
    assert (len(caught), model.kinds_) == (1, {name: "identifier"})
    assert model.predict_proba({"other": 1})[0] == pytest.approx([0.5, 0.5])
    assert fit_column(column, name, categorical=[name]).kinds_ == {name: "categorical"}


def test_reports_row_of_word_in_numeric_column():
    column = [str(i * 3) for i in range(ROW_COUNT)]
    column[5] = "twelve"
    with pytest.raises(bk.InputError, match=r"row 5 .*twelve"):
        fit_column(column)


def test_recognizes_missing_markers():
    assert fit_column(["a", " a ", "?", "", "N/A", "None"] * 6).states_ == {"x": ["None", "a"]}
    assert fit_column(["+", "-"] * 18).states_ == {"x": ["+", "-"]}
    assert fit_column(pd.Categorical(["NA", "EU"] * 18)).predict({"x": "NA"}).tolist() == [0]
    with pytest.warns(bk.BayeskitWarning, match="'NA' was read as missing"):
        assert fit_column(["NA", "EU"] * 18).states_ == {"x": ["EU"]}


def test_matches_states_by_value():
    model = fit_column(["1", "é"] * 18)
    assert model.predict({"x": [1, 1.0, " 1", "e\u0301"]}).tolist() == [0, 0, 0, 1]
    with pytest.warns(bk.BayeskitWarning, match="never saw"):
        assert model.predict_proba({"x": "01"})[0] == pytest.approx([0.5, 0.5])
    declared = fit_column(pd.Categorical([2, 0] * 18, [2, 0, 1]))
    assert declared.states_ == {"x": [2, 0, 1]}
    assert declared.predict(np.array([[2], [0]])).tolist() == [0, 1]


def test_case_is_folded_only_at_prediction():
    with pytest.warns(bk.BayeskitWarning, match="known only in another case"):
        assert fit_column(["no", "yes"] * 18).predict({"x": "YES"}).tolist() == [1]
    with pytest.warns(bk.BayeskitWarning, match="differ only in case"):
        assert fit_column(["AA", "Aa"] * 18).states_ == {"x": ["AA", "Aa"]}


@pytest.mark.parametrize(
    "wrap", [np.array, lambda rows: np.array(rows, object), lambda rows: np.array(rows, str)]
)
def test_maps_unseen_number_to_nearest_state_only_if_type_was_inferred(wrap):
    with pytest.warns(bk.BayeskitWarning, match="3 rows hold .* nearest"):
        assert fit_column([0, 4] * 18).predict(wrap([[12], [1], [-3]])).tolist() == [1, 0, 0]
    with pytest.warns(bk.BayeskitWarning, match="read as blank"):
        assert fit_column([0, 4] * 18, categorical="all").predict_proba(wrap([[12]]))[0, 0] == 0.5


def test_long_integers_stay_distinct():
    X = pl.DataFrame({"x": [2**60, 2**60 + 1] * 18, "z": [0.5] * ROW_COUNT})
    model = bk.NaiveBayes().fit(X, Y)
    assert model.states_["x"] == [2**60, 2**60 + 1]
    assert model.predict(X).tolist() == Y.tolist()


@pytest.mark.slow
@given(
    st.lists(st.integers(-3000, 3000) | st.just(np.nan), min_size=1, max_size=300), st.booleans()
)
def test_states_of_numbers_are_their_distinct_values(values, as_sparse):
    X = np.array([values, values[::-1]], float).T
    model = bk.NaiveBayes(alpha=0, categorical="all")
    model.fit(sparse.csc_array(X) if as_sparse else X, [0] * len(X))
    states, counts = np.unique(X[X[:, 0] == X[:, 0], 0], return_counts=True)
    assert model.states_ == {0: states.tolist(), 1: states.tolist()}
    assert model.probabilities_[1][0] * counts.sum() == pytest.approx(counts)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ({"a": [1, 2], "b": [1]}, [0, 1], "column 'b' has 1 rows"),
        ([[1, 2], [1]], [0, 1], "row 1 has 1 cells"),
        ({"a": [1, 2]}, [0], "X has 2 rows, but y has 1"),
        ({"a": [1, 2]}, "b", "names the column 'b'"),
        ({"a": [1, 2]}, [0.5, 1.7], "continuous"),
        ("table.csv", "y", "read_table"),
        (pd.DataFrame([[1, 2]], columns=["a", "a "]), [0], "more than one column is named 'a'"),
    ],
)
def test_rejects_invalid_table(X, y, message):
    with pytest.raises(bk.InputError, match=message):
        bk.NaiveBayes().fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
def test_fitting_an_array_does_not_copy_it(dtype):
    rows = np.random.default_rng(0).integers([4, 1000] * 25, size=(20_000, 50)).astype(dtype)
    X, y = np.tile(rows, (20, 1)), np.arange(400_000) % 3
    bk.NaiveBayes().fit(X[:20_000], y[:20_000])
    tracemalloc.start()
    bk.NaiveBayes(n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_rejects_table_over_memory_limit(monkeypatch):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.000001")
    with pytest.raises(bk.TooLarge, match="'x' has 36"):
        fit_column(np.arange(ROW_COUNT), categorical="all")


@pytest.mark.parametrize(("late", "kind"), [(7, "categorical"), (0.5, "gaussian")])
def test_finds_value_in_last_row(late, kind):
    X = np.append(np.arange(50_000) % 2, late)[:, None]
    model = bk.NaiveBayes().fit(X, np.arange(len(X)) % 3)
    assert model.kinds_ == {0: kind}
    assert model.states_ in ({}, {0: [0, 1, 7]})


@pytest.mark.filterwarnings("ignore:.*without their unit")
@pytest.mark.parametrize(
    "cells",
    [
        ["5%", "10%", "20%"],
        ["$1.50", "$2", "$3.25"],
        ["₹1.50", "₹2", "₹3.25"],
        ["１．５", "２", "３"],
        *([template.format(3 * i) for i in range(12)] for template in ("{}kg", "{}岁", "US${}")),
    ],
)
def test_parses_formatted_numbers_equally_in_frame_and_file(cells, tmp_path):
    table = {"x": (cells * 4)[:12], "y": [*"aabbb"] * 2 + ["a", "b"]}
    (path := tmp_path / "t.csv").write_text(
        "x,y\n" + "\n".join(map(",".join, zip(*table.values(), strict=True)))
    )
    from_frame, from_file = (
        bk.NaiveBayes().fit(rows, "y") for rows in (table, bk.read_table(path))
    )
    assert from_frame.kinds_ == from_file.kinds_ == {"x": "gaussian"}
    assert from_frame.predict_proba(table) == pytest.approx(from_file.predict_proba(table))


@pytest.mark.parametrize("repeat_count", [1, 12])
@pytest.mark.parametrize(
    "spellings",
    [
        ["$2M", "$10M", "$500K"],
        ["2.0", "10.0", "2"],
        ["5,00 €", "1.200,00 €", "7,00 €"],
        ["0,5", "1,5", "2"],
    ],
)
def test_numerals_give_the_same_model_in_files_and_frames(tmp_path, spellings, repeat_count):
    frame = pl.DataFrame({"x": spellings * repeat_count, "y": [*"aba"] * repeat_count})
    frame.write_csv(path := tmp_path / "train.csv")
    expected, rows = bk.NaiveBayes().fit(bk.read_table(path), "y"), {"x": spellings}
    for data in (frame, frame.to_pandas(), frame.lazy()):
        bk.save(bk.NaiveBayes().fit(data, "y"), tmp_path / "model.bk")
        model = bk.load(tmp_path / "model.bk")
        assert (model.kinds_, model.states_) == (expected.kinds_, expected.states_)
        assert model.predict_proba(rows) == pytest.approx(expected.predict_proba(rows))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (["1.0", "2.0"], ["3", "3"], [1, 2, 3]),
        (["1", "2"], ["2.0", "3.0"], [1, 2, 3]),
        (["$2M", "$3M"], ["$500", "$2M"], [500, 2_000_000, 3_000_000]),
        (["1.0", "2.0"], ["1.0", "beta"], ["1.0", "2.0", "beta"]),
        (["$2M", "$3M"], ["$2M", "free"], ["$2M", "$3M", "free"]),
        (["1.0", "2.0"], ["2.5", "2.0"], None),
    ],
)
def test_states_of_numerals_do_not_depend_on_chunks(chunked, first, second, expected):
    parts = [pl.DataFrame({"x": cells * 10, "y": [*"abbaa"] * 4}) for cells in (first, second)]
    frame = pl.concat(parts)
    whole = bk.NaiveBayes().fit(frame, "y")
    chunked(8 * 2 * 10)
    for model in (
        bk.NaiveBayes().fit(frame.lazy(), "y"),
        bk.NaiveBayes().fit(parts[0], "y").partial_fit(parts[1], "y"),
        bk.merge(bk.NaiveBayes().fit(part, "y") for part in parts),
    ):
        assert model.states_.get("x") == whole.states_.get("x") == expected
        assert model.predict_proba(frame) == pytest.approx(whole.predict_proba(frame))


def test_streamed_network_sums_the_spellings_of_an_integer(chunked):
    chunked(8 * 2 * 10)
    strings = pl.DataFrame({"x": ["2", "2.0", "10.0", "3"], "y": [*"aabc"]})[np.arange(80) // 20]
    expected = bk.fit_network([("x", "y")], strings.cast({"x": float}))
    assert bk.learn_network(strings.lazy()).states == expected.states
    actual = bk.fit_network([("x", "y")], strings.lazy())
    for name in "xy":
        assert actual.tables[name] == pytest.approx(expected.tables[name])


def test_numbers_may_follow_two_spellings_of_an_integer():
    model = bk.NaiveBayes().fit({"x": ["2", "2.0", "3"] * 3}, [*"aab"] * 3)
    model.partial_fit({"x": [2, 3]}, [*"ab"])
    expected = bk.NaiveBayes().fit({"x": [2] * 7 + [3] * 4}, [*"a" * 7, *"b" * 4])
    rows = {"x": [2, 3]}
    assert model.predict_proba(rows) == pytest.approx(expected.predict_proba(rows))


def test_currency_amounts_match_numbers():
    amounts, numbers = {"x": ["$500", "$1,000"] * 3}, {"x": [500, 1000] * 3}
    for training, other in [(amounts, numbers), (numbers, amounts)]:
        model = bk.NaiveBayes().fit(training, [*"ab"] * 3)
        assert model.predict_proba(other)[:2, 0] == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_finds_all_states_of_high_cardinality_numbers(dtype):
    X = (np.random.default_rng(0).integers(-3000, 3000, (40_000, 2)) / [1, 2]).astype(dtype)
    states = bk.NaiveBayes(categorical="all").fit(X, np.arange(len(X)) % 2).states_
    assert [*states.values()] == [np.unique(column).tolist() for column in X.T]
    assert {*map(type, states[0])} == {int}


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("missing_row", [0, 9, 10, 29])
@pytest.mark.parametrize("step", [10, 30])
def test_id_with_missing_value_is_identifier(missing_row, step):
    numbers = [None if i == missing_row else 101 + i for i in range(30)]
    table = pl.DataFrame({"id": numbers, "dose": numbers, "y": [i // 15 for i in range(30)]})
    model = bk.NaiveBayes()
    for chunk in table.iter_slices(step):
        model.partial_fit(chunk, "y")
    assert model.kinds_ == {"id": "identifier", "dose": "gaussian"}


def build_mixed_frame():
    rows = np.arange(600)
    return pl.DataFrame(
        {
            "counter": rows,
            "code": rows % 3,
            "sparse_code": [1, 2, 3] + [None] * 597,
            "late_fraction": rows % 3 + 0.5 * (rows > 500),
            "sign": ["-"] * 400 + ["+", "-"] * 100,
            "late_word": ["1.0", "1.5"] * 290 + ["2+"] * 20,
            "note": [f"we saw w{i % 17} and w{i % 31} today" for i in rows],
        }
    )


@pytest.mark.parametrize(
    "convert", [lambda frame: frame, pl.DataFrame.to_pandas, pl.DataFrame.lazy]
)
def test_infer_schema_agrees_for_frames_and_streams(convert, chunked):
    chunked(5000)
    schema, row_count, _, total_weight = infer_schema(convert(build_mixed_frame()))
    assert dict(zip(schema.names, schema.column_types, strict=True)) == {
        "counter": ColumnType.IDENTIFIER,
        "code": ColumnType.INTEGER_CATEGORICAL,
        "sparse_code": ColumnType.NUMERIC,
        "late_fraction": ColumnType.NUMERIC,
        "sign": ColumnType.CATEGORICAL,
        "late_word": ColumnType.CATEGORICAL,
        "note": ColumnType.TEXT,
    }
    assert schema.states == {1: (0, 1, 2), 4: ("+", "-"), 5: ("1.0", "1.5", "2+")}
    assert row_count == total_weight == 600


def test_infer_schema_keeps_sparse_states_on_request():
    X = np.array([[1, 0.5], [2, 1.5], [3, 2.5]])
    assert infer_schema(X).schema.states == {}
    assert infer_schema(X, allow_sparse_states=True).schema.states == {0: (1, 2, 3)}


def test_schema_is_immutable_before_and_after_pickling():
    original = infer_schema(build_mixed_frame()).schema.with_cuts({3: np.array([1.0])})
    for schema in (original, pickle.loads(pickle.dumps(original, protocol=4))):
        assert schema.has_same_encoding(original)
        for mapping in (schema.states, schema.cuts, schema.temporal):
            with pytest.raises(TypeError):
                mapping[0] = ()
        for array in (schema.column_types, schema.cuts[3]):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0

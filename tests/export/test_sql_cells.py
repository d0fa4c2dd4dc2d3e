"""A query reads names and cells as the library does, whatever the types of the table's columns."""

import datetime
import unicodedata
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import bayeskit as bk
from tests.export.databases import SQLiteDatabase, assert_same_posterior, quote_name

pytestmark = pytest.mark.slow

HOSTILE_TEXTS = [
    "'); DROP TABLE applications; --",
    '"; DROP TABLE applications; --',
    "back\\slash\\",
    "line\n  break\r\nend",
    "/* comment",
    "100%s $1 ? :name {x} $$",
    "选择 😀",
    "select",
    "a.b",
    "v1_prediction",
    "prediction",
    "term",
    "input",
]
START = datetime.datetime(2024, 1, 1)


def fit_states(states, model=None):
    """Fit a model in which each of the values of the column x has a different posterior."""
    y = [int(row <= index) for index in range(len(states)) for row in range(len(states) + 1)]
    X = pl.DataFrame({"x": states}).select(
        pl.col("x").gather(np.arange(len(y)) // (len(states) + 1))
    )
    return (model or bk.NaiveBayes()).fit(pl.concat([X, X[:3]]), [*y, 0, 0, 0])


def assert_same_readings(database, model, *columns):
    for cells in columns:
        assert_same_posterior(database, model, pl.DataFrame({"x": cells}))


def test_names_and_labels_stay_text(database):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({name: rng.choice(HOSTILE_TEXTS, 200) for name in HOSTILE_TEXTS})
    model = bk.NaiveBayes(categorical="all").fit(X, rng.choice(HOSTILE_TEXTS[:7], 200))
    rows, table = X[:20], 'it\'s a "table"; --'
    database.load_frame(rows, quote_name(table))
    loss = dict(zip(HOSTILE_TEXTS, range(len(HOSTILE_TEXTS)), strict=True))
    columns = database.run_query(bk.export_sql(model, table, database.dialect, loss, X.columns))

    kept = [
        name.replace("prediction", "prediction_2") if name == "prediction" else name
        for name in X.columns
    ]
    probabilities = [f"p({label})" for label in model.classes_]
    risks = [f"risk({action})" for action in loss]
    assert [*columns] == [*kept, "prediction", *probabilities, "decision", *risks]
    assert [columns[name] for name in kept] == [column.to_list() for column in rows]
    assert columns["prediction"] == model.predict(rows).tolist()
    assert columns["decision"] == HOSTILE_TEXTS[:1] * 20
    actual = np.array([columns[name] for name in probabilities]).T
    np.testing.assert_allclose(actual, model.predict_proba(rows), rtol=0, atol=1e-8)


def test_reads_qualified_tables_and_those_named_as_a_stage(database):
    model, rows = fit_states(["a", "b"]), pl.DataFrame({"x": ["a", "b"]})
    schema = "pg_temp" if database.dialect == "postgres" else "main"
    for name, table in [("stage_1", "stage_1"), ("t", f"{schema}.t"), ("a.b", f'{schema}."a.b"')]:
        database.load_frame(rows, quote_name(name))
        assert database.run_query(bk.export_sql(model, table, database.dialect))["prediction"] == [
            0,
            1,
        ]


def test_an_absent_column_is_an_error_of_the_database(database):
    with pytest.raises(Exception, match=r"(?i)column"):
        database.score_frame(fit_states(["a", "b"]), pl.DataFrame({"y": ["a"]}))


def test_matches_labels_apart_from_whitespace_case_and_composition(database):
    states = ["New York", "ab", "AB", "Café", "Москва", "Straße", "na", "+", "-"]
    cells = [" New\u00a0York\t", "new york", "\ufeffNEW YO\u200bRK\n", " AB", "ab ", "Ab", "CAFÉ"]
    cells += [
        unicodedata.normalize("NFD", "Café"),
        "мОСКВА",
        "STRASSE",
        "NA",
        "Na",
        " - ",
        "",
        None,
    ]
    assert_same_readings(database, fit_states(states), cells)


def test_ignores_the_collation_of_a_column(database):
    collation = {"duckdb": "NOCASE", "sqlite": "NOCASE", "postgres": '"POSIX"'}[database.dialect]
    database.run_statement(f"CREATE TABLE applications (x TEXT COLLATE {collation})")
    database.run_statement("INSERT INTO applications VALUES ('a'), ('A')")
    model = fit_states(["a", "A", "b"])
    columns = database.run_query(bk.export_sql(model, dialect=database.dialect))
    assert columns["p(1)"] == pytest.approx(model.predict_proba({"x": ["a", "A"]})[:, 1])


def test_matches_integers_of_any_type_to_the_nearest(database):
    texts = ["4", " 10", "+1", "4.0", "7", "8", "four", "NA", "true"]
    floats = [4.0, 2.5, 2.51, -1e50, np.nan]
    assert_same_readings(database, fit_states([1, 4, 10]), [1, 7, 8, None], floats, texts)


def test_matches_declared_categories_by_value(database):
    def fit_categories(states):
        return fit_states(states, bk.NaiveBayes(categorical="all"))

    assert_same_readings(database, fit_categories([1, 4, 10]), [4.0, 5.0], ["10", "5"])
    assert_same_readings(database, fit_categories(["01", "2", "x"]), [1, 2, 3], ["1", "2.0", "01"])
    assert_same_readings(database, fit_categories([2**53, 2**53 + 1]), [2**53, 2**53 + 1])
    single = pl.Series([0.1, 0.7, 1e-5], dtype=pl.Float32)
    assert_same_readings(database, fit_categories(single), single)


@pytest.mark.parametrize("states", [[False, True], ["False", "True"], [0, 1]], ids=str)
def test_matches_booleans_of_any_type(database, states):
    assert_same_readings(
        database, fit_states(states), [True, False, None], [1, 0], ["TRUE", "false"]
    )


@pytest.mark.parametrize("states", [["no", "yes"], ["No", "Yes"], ["F", "T"]], ids=str)
def test_matches_labels_that_were_imported_as_booleans(database, states):
    if isinstance(database, SQLiteDatabase):
        pytest.skip("SQLite has no boolean type")
    model = fit_states(states)
    _, *probabilities = database.score_frame(
        model, pl.DataFrame({"x": [False, True, None]})
    ).values()
    np.testing.assert_allclose(
        np.transpose(probabilities), model.predict_proba({"x": [*states, None]}), atol=1e-8
    )


def test_separates_an_unseen_label_from_an_informative_missing_value(database):
    X = {"x": ["a", "b", None, None] * 50, "n": [1, 2, None, None] * 50}
    model = bk.WeightedNB(categorical="all").fit(X, [0, 0, 1, 1] * 49 + [1, 1, 0, 0])
    rows = pl.DataFrame({"x": ["a", None, "c", " NA\t", "B"], "n": [1.0, None, 5.0, np.nan, 2.0]})
    assert len(np.unique(model.predict_proba(rows)[:3, 0])) == 3
    assert_same_posterior(database, model, rows)


def test_a_value_on_a_cut_is_in_the_lower_bin(database):
    cuts = np.arange(39) / 10
    model = fit_states(np.arange(40) / 10 - 0.05, bk.NaiveBayes(cuts={"x": cuts}))
    decimals = [Decimal(index) / 10 for index in range(40)] if database.dialect != "sqlite" else [3]
    near_cuts = [cuts + steps * np.spacing(cuts) for steps in (0, 4, 5)]
    assert_same_readings(database, model, np.concatenate(near_cuts), decimals)


def test_reads_numerals_and_missing_markers_in_a_numeric_column(database):
    model = fit_states(np.arange(12) + 0.5)
    texts = ["3", " 2.5 ", "-1e1", ".5", "NA", "", " ? ", None]
    assert_same_readings(database, model, texts, [3, 8], [np.nan, -np.nan, 1.0])


def test_a_spelling_that_the_query_cannot_parse_gives_null(database):
    dates = [START + datetime.timedelta(days=day) for day in range(12)]
    for states, cells in [
        (np.arange(12) + 0.5, ["$1,200", "12%", "3 kg", "abc"]),
        ([1, 4, 10], ["$4", "4,00 €", "(4)"]),
        (dates, ["31/01/2024", "2024", "now"]),
        (dates[:3], ["2 Jan 2024"]),
    ]:
        assert np.isnan(
            database.compute_posterior(fit_states(states), pl.DataFrame({"x": cells}))
        ).all()


def test_a_number_matches_a_formatted_state(database):
    for states in (["1.200 €", "950,50 €"], ["1,200 kg", "950.5 kg"]):
        model = fit_states(states, bk.NaiveBayes(categorical=["x"]))
        assert_same_readings(database, model, [1200.0, 950.5], states)


def test_a_number_that_matches_two_states_gives_null(database):
    model = fit_states(["1.1", "1.10", "1.2"], bk.NaiveBayes(categorical=["x"]))
    assert np.isnan(database.compute_posterior(model, pl.DataFrame({"x": [1.1]}))).all()
    assert_same_readings(database, model, [1.2], ["1.1", "1.10"])


@pytest.mark.parametrize("model_class", [bk.NaiveBayes, bk.WeightedNB])
def test_applies_the_read_options_of_the_model(database, tmp_path, model_class):
    lines = [f"{row},5;{row % 3};{'ab'[row % 2]};{row // 30}" for row in range(60)]
    path = tmp_path / "rows.csv"
    path.write_text("\n".join(["x;n;label;y", *lines, *["-999;-999;unknown;1"] * 30]))
    table = bk.scan_table(path, missing=["-999", "unknown"], decimal=",")
    model = model_class().fit(table, "y")
    numbers = {"x": [-999.0, 1.5], "n": [-999, 2], "label": ["unknown", "a"]}
    texts = {"x": ["-999", "41,5", "unknown"], "n": ["-999", "unknown", "1"], "label": ["-999"] * 3}
    for columns in (numbers, texts):
        assert_same_posterior(database, model, pl.DataFrame(columns))


@pytest.mark.parametrize("count", [4, 14], ids=["states", "numbers"])
def test_reads_dates_as_utc(database, count):
    model = fit_states([START + datetime.timedelta(days=2 * day) for day in range(count)])
    times = [START + datetime.timedelta(hours=hours) for hours in (0, 23.9999999, 24, 24.001, 50.5)]
    zoned = pl.Series(times).dt.replace_time_zone("Asia/Kolkata")
    texts = ["2024-01-03", "2024-01-02T01:00:00+02:00", "2024-01-02 01:00", "NA", None]
    assert_same_readings(database, model, times, [each.date() for each in times], zoned, texts)


def test_matches_dates_that_are_declared_as_labels(database):
    model = fit_states(["2024-01-01", "31/01/2024", "x"], bk.NaiveBayes(categorical="all"))
    assert_same_readings(database, model, [START + datetime.timedelta(days) for days in (0, 1, 30)])


@pytest.mark.parametrize("count", [4, 14], ids=["states", "numbers"])
def test_reads_durations_and_times_of_day(database, count):
    model = fit_states([datetime.timedelta(hours=5 * index) for index in range(count)])
    durations = [datetime.timedelta(hours=hours) for hours in (0, 5, 7.5, 7.50001, 24, 50.5, -3)]
    times = [datetime.time(5), datetime.time(13, 30, 1, 500)]
    assert_same_readings(database, model, durations, times, ["30:00:00", "-1:30:00", "5:10", "?"])


def test_gives_null_in_a_utf_16_database():
    database = SQLiteDatabase()
    database.run_statement("PRAGMA encoding = 'UTF-16'")
    assert np.isnan(
        database.compute_posterior(fit_states(["a", "b"]), pl.DataFrame({"x": ["a"]}))
    ).all()
    database.connection.close()


def test_postgres_separates_names_by_case_and_truncates_long_ones(postgres):
    X = pl.DataFrame({"x": [*"aabb"], "X": [*"abab"], "长" * 30: [*"aaab"]})
    model = bk.NaiveBayes().fit(X, ["p", "p", "q" * 70, "p"])
    with pytest.warns(bk.BayeskitWarning, match="truncates long column names"):
        assert_same_posterior(postgres, model, X)


@pytest.mark.parametrize(
    ("dialect", "names", "classes"),
    [
        ("duckdb", ["x", "X"], [0, 1]),
        ("sqlite", ["x", "X"], [0, 1]),
        ("postgres", ["x" * 63 + "1", "x" * 63 + "2"], [0, 1]),
        ("postgres", ["a", "b"], ["x" * 63 + "1", "x" * 63 + "2"]),
    ],
)
def test_rejects_names_that_the_engine_cannot_distinguish(dialect, names, classes):
    model = bk.NaiveBayes().fit({name: ["u", "v"] * 2 for name in names}, classes * 2)
    with pytest.raises(bk.InputError, match="cannot distinguish the columns"):
        bk.export_sql(model, dialect=dialect)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dialect": "oracle"}, "dialect must be one of 'duckdb'"),
        ({"table": "a..b"}, "table must be a name"),
        ({"table": ""}, "table must be a name"),
        ({"table": "a\0b"}, r"cannot write 'a\\x00b' in SQL"),
        ({"keep": [3]}, "keep must be a list of column names"),
        ({"model": bk.NaiveBayes()}, "fit"),
        ({"model": "model.bayes"}, "model must be a fitted bayeskit classifier, not str"),
    ],
)
def test_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        bk.export_sql(**{"model": fit_states(["a", "b"])} | arguments)

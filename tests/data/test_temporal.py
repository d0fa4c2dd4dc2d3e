"""Dates, times of day and durations are ordered values, however they are spelled."""

import pickle
from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayeskit as bk
from bayeskit.io.temporal_grammar import format_seconds, parse_temporal_value

CLASSIFIERS = [bk.NaiveBayes, bk.GaussianBayes, bk.TAN, bk.SPODE, bk.AODE, bk.KDB, bk.AutoBayes]
CLASSIFIERS.append(bk.NetworkClassifier)
START = datetime(2023, 11, 1, 9, 30)
TIMESTAMPS = [START + timedelta(hours=7 * i, minutes=i) for i in range(400)]
Y = ["early"] * 180 + ["late", "early"] * 20 + ["late"] * 180
SECONDS = [timestamp.replace(tzinfo=UTC).timestamp() for timestamp in TIMESTAMPS]
SHANGHAI = timezone(timedelta(hours=8))
LAYOUTS = ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S"]
LAYOUTS += ["%Y年%m月%d日 %H:%M", "%d-%b-%Y %H:%M", "%B %d, %Y %H:%M", "%a, %d %b %Y %H:%M:%S GMT"]


def format_timestamps(layout, timestamps=TIMESTAMPS):
    return [timestamp.strftime(layout) for timestamp in timestamps]


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@given(timestamp=st.datetimes(datetime(1940, 1, 1), datetime(2039, 12, 31)))
def test_parses_strftime_output(layout, timestamp):
    timestamp = timestamp.replace(second=0, microsecond=0)
    parsed = parse_temporal_value(timestamp.strftime(layout))
    seconds = parsed.month_first if layout.startswith("%m") else parsed.day_first
    assert seconds == timestamp.replace(tzinfo=UTC).timestamp()
    assert datetime.fromisoformat(format_seconds(seconds, "date")) == timestamp


@given(st.timedeltas(timedelta(days=-999), timedelta(days=999)))
def test_parses_python_and_pandas_durations(duration):
    expected = duration.total_seconds()
    spellings = [str(duration), str(pd.Timedelta(duration)), format_seconds(expected, "duration")]
    for text in [*spellings, pd.Timedelta(abs(duration)).isoformat()]:
        seconds = abs(expected) if text.startswith("P") else expected
        assert parse_temporal_value(text).day_first == pytest.approx(seconds, abs=1e-6)


@pytest.mark.parametrize("text", ["1.2.10", "2024-13-01", "10:75", "13:00 pm", "v2024", "maybe 12"])
def test_other_strings_are_not_temporal(text):
    assert parse_temporal_value(text) is None


def list_representations():
    aware = [timestamp.replace(tzinfo=UTC).astimezone(SHANGHAI) for timestamp in TIMESTAMPS]
    yield from ({"at": cells} for cells in (TIMESTAMPS, aware, np.array(TIMESTAMPS, "M8[s]")))
    yield from ({"at": format_timestamps(layout)} for layout in LAYOUTS)
    yield {"at": [timestamp.isoformat() for timestamp in aware]}
    yield from (pd.DataFrame({"at": cells}) for cells in (TIMESTAMPS, aware))
    yield pd.DataFrame({"at": aware}).convert_dtypes(dtype_backend="pyarrow")
    yield pl.DataFrame({"at": aware}).with_columns(pl.all().dt.convert_time_zone("Asia/Tokyo"))


def test_every_representation_gives_same_model_as_seconds():
    expected = bk.NaiveBayes().fit({"at": SECONDS}, Y).predict_proba({"at": SECONDS})
    native = bk.NaiveBayes().fit({"at": TIMESTAMPS}, Y)
    for table in list_representations():
        assert_allclose(bk.NaiveBayes().fit(table, Y).predict_proba(table), expected, atol=1e-9)
        assert_allclose(native.predict_proba(table), expected, atol=1e-9)


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("layout", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S+08:00", None])
def test_bulk_timestamp_conversion_matches_label_parsing(frame_type, layout):
    timestamps = [START + timedelta(seconds=977 * i) for i in range(12_000)]
    frame = frame_type(
        {"at": [*(format_timestamps(layout, timestamps) if layout else timestamps), None]}
    )
    model = bk.NaiveBayes().fit(frame, np.arange(12_001) > 5000)
    assert model.kinds_ == {"at": "gaussian"}
    assert_allclose(model.predict_proba(frame)[-99:], model.predict_proba(frame[-99:]))


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize("frame_type", [dict, pd.DataFrame, pl.DataFrame])
def test_durations_are_numbers(classifier, frame_type):
    seconds = [*range(50, 70), *range(500, 700, 10)]
    frame = frame_type({"wait": [timedelta(seconds=s) for s in seconds]})
    model = classifier().fit(frame, ["quick"] * 20 + ["slow"] * 20)
    new = frame_type({"wait": [timedelta(seconds=61.5), timedelta(seconds=595)]})
    min_probability = 0.99 if classifier in CLASSIFIERS[:2] else 0.9
    assert (model.predict_proba(new).diagonal() > min_probability).all()


@pytest.mark.parametrize("density", ["gaussian", "kde", "bins"])
def test_times_of_day_support_any_density(density):
    times = [time(6 + i % 12, i % 60) for i in range(240)]
    model = bk.NaiveBayes(numeric={"at": density})
    model.fit(pl.DataFrame({"at": times}), [t.hour < 12 for t in times])
    assert model.predict({"at": ["7:15 AM", "4:40 pm", "16:40:01"]}).tolist() == [
        True,
        False,
        False,
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classifier", "layout"),
    [
        (bk.NaiveBayes, "%Y-%m-%d"),
        (bk.NaiveBayes, "%d/%m/%Y %H:%M"),
        (bk.GaussianBayes, "%m/%d/%Y"),
        (bk.TAN, "%Y-%m-%d"),
        (bk.TAN, "%m/%d/%Y"),
        (bk.KDB, "%d/%m/%Y %H:%M"),
    ],
)
def test_chunks_and_saved_models_keep_date_order(classifier, layout, tmp_path, chunked):
    frame = pl.DataFrame({"at": format_timestamps(layout), "y": Y})
    frame.write_csv(tmp_path / "t.csv")
    chunked(500)  # the first chunk has no day past the 12th
    bk.save(classifier().fit(bk.scan_table(tmp_path / "t.csv"), "y"), tmp_path / "model")
    loaded, expected = (
        bk.load(tmp_path / "model"),
        classifier().fit(frame, "y").predict_proba(frame),
    )
    assert_allclose(loaded.predict_proba(bk.scan_table(tmp_path / "t.csv")), expected, atol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(loaded)).predict_proba(frame[5]), expected[5:6])


def test_partial_fit_and_merge_equal_one_fit():
    frame = pl.DataFrame({"at": [timestamp.date() for timestamp in TIMESTAMPS], "y": Y})
    expected, model = bk.NaiveBayes().fit(frame, "y").predict_proba(frame), bk.NaiveBayes()
    for part in frame.iter_slices(7):
        model.partial_fit(part, "y")
    assert_allclose(model.predict_proba(frame), expected, atol=1e-9)
    merged = bk.merge([bk.NaiveBayes().fit(part, "y") for part in (frame[:20], frame[20:])])
    assert_allclose(merged.predict_proba(frame), expected, atol=1e-9)


def test_low_cardinality_dates_match_any_spelling():
    model = bk.NaiveBayes().fit(
        {"day": ["2024-01-31", "2024-06-30", "2024-12-31"] * 4}, [*"aba"] * 4
    )
    assert model.states_ == {"day": ["2024-01-31", "2024-06-30", "2024-12-31"]}
    assert model.predict({"day": [date(2024, 6, 30), "30 Jun 2024", "12/31/2024"]}).tolist() == [
        *"bba"
    ]
    with pytest.warns(bk.BayeskitWarning, match="nearest"):
        assert model.predict({"day": "2024-07-02"}) == ["b"]


def test_declared_date_states_match_other_spellings():
    model = bk.NaiveBayes(categorical=["day"]).fit({"day": ["31/01/2024", "28/02/2024"]}, [0, 1])
    days = [date(2024, 2, 28), "28.02.2024", "02/28/2024"]
    assert_allclose(model.predict_proba({"day": days}), [[1 / 3, 2 / 3]] * 3)


def test_bins_are_named_by_dates():
    days = [date(2024, 1, 1) + timedelta(2 * i) for i in range(40)]
    model = bk.TAN().fit({"day": days}, np.arange(40) < 20)
    assert model.states_ == {"day": ["(-inf, 2024-02-09]", "(2024-02-09, inf)"]}
    assert "2024-01-03" in str(
        bk.NaiveBayes().fit({"day": days}, np.arange(40) < 20).explain({"day": days[1]})
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{d}/{m}/2024" for d in (2, 3, 4, 5) for m in (6, 7, 8)], "day or the month first"),
        (
            [*format_timestamps("%d/%m/%Y")[:99], "12/31/2023"],
            "'12/31/2023' does not have the day first",
        ),
        ([*format_timestamps("%Y-%m-%d")[:99], "soon"], "row 99 .* 'soon' is not a date"),
        (["14:05:30", *format_timestamps("%Y-%m-%d")[:99]], "row 0 .* '14:05:30' is not a date"),
    ],
)
def test_ambiguous_columns_are_rejected_unless_declared_categorical(cells, message):
    y = np.arange(len(cells)) % 2
    with pytest.raises(bk.InputError, match=message):
        bk.NaiveBayes().fit({"at": cells}, y)
    assert bk.NaiveBayes(categorical=["at"]).fit({"at": cells}, y).kinds_ == {"at": "categorical"}


def test_prediction_rejects_values_of_another_type():
    date_model, number_model = (
        bk.NaiveBayes().fit({"at": TIMESTAMPS}, Y),
        bk.NaiveBayes().fit({"at": SECONDS}, Y),
    )
    for value in (20240131, timedelta(1), "soon"):
        with pytest.raises(bk.InputError, match="is not a date"):
            date_model.predict({"at": value})
    with pytest.raises(bk.InputError, match="is not a number"):
        number_model.predict({"at": START})
    assert_allclose(date_model.predict_proba({"at": [None, np.nan]}), [date_model.class_prior_] * 2)


def test_networks_bin_dates_and_accept_them_as_evidence(tmp_path):
    frame = pl.DataFrame({"at": TIMESTAMPS, "y": Y})
    bk.learn_network(frame).write(tmp_path / "net.bifxml")
    network = bk.read_network(tmp_path / "net.bifxml")
    assert network.states["at"][0].startswith("(-inf, 2023-12-")
    assert network.query("y", {"at": "2 Nov 2023"}).mode == "early"
    assert network.query("y", {"at": date(2024, 2, 20)}).mode == "late"
    formatted = {"at": format_timestamps("%d/%m/%Y %H:%M")}
    assert_allclose(network.predict_proba(formatted, "y"), network.predict_proba(frame, "y"))
    with pytest.raises(bk.InputError, match="takes a date too"):
        network.query("y", {"at": 2024})
    imputed = network.impute(pl.DataFrame({"at": [START, None], "y": ["early", "late"]}))
    assert imputed["at"][1] > TIMESTAMPS[260]


@pytest.mark.parametrize("cut", ["2024-01-01", date(2024, 1, 1), np.datetime64("2024-01-01")])
def test_cuts_may_be_dates(cut):
    expected = ["(-inf, 2024-01-01]", "(2024-01-01, inf)"]
    assert bk.TAN(cuts={"at": [cut]}).fit({"at": TIMESTAMPS}, Y).states_["at"] == expected
    assert bk.learn_network({"at": TIMESTAMPS, "y": Y}, cuts={"at": [cut]}).states["at"] == expected


def test_mixtures_fit_and_impute_dates():
    days = [date(2020 + 4 * (i % 2), 1, 1) + timedelta(i * 7 % 41) for i in range(120)]
    frame = pl.DataFrame({"day": days, "era": ["old", "new"] * 60})
    assert len({*bk.GaussianMixture(2, random_state=0).fit_predict(frame[["day"]])[::2]}) == 1
    model = bk.LatentClass(2, random_state=0).fit(frame)
    imputed = model.impute(pl.DataFrame({"day": [days[0], None], "era": ["old", "new"]}))
    assert imputed["day"].dt.year().to_list() == [2020, pytest.approx(2024, abs=1)]


def test_high_cardinality_dates_give_few_bins(tmp_path):
    rng = np.random.default_rng(0)
    seconds, days = rng.integers(0, 3e7, 18_000), rng.integers(0, 18_000, 18_000)
    columns = {
        "created": np.datetime_as_string(np.datetime64("2023-01-01T00:00:00") + seconds),
        "born": format_timestamps("%d/%m/%Y", [START - timedelta(day) for day in days.tolist()]),
        "y": days > 9000,
    }
    pl.DataFrame(columns).write_csv(tmp_path / "export.csv")
    model = bk.TAN().fit(bk.scan_table(tmp_path / "export.csv"), "y")
    assert [*map(len, model.states_.values())] == [1, 2]


def test_folds_use_date_order_of_whole_column():
    cells = [f"{day:02}/{month:02}/2024" for month in range(1, 5) for day in range(1, 11)]
    result = bk.evaluate(bk.NaiveBayes(), {"at": [*cells, "25/04/2024"]}, np.arange(41) >= 20)
    assert result.error < 0.1


def test_scores_are_labels_and_mixed_durations_are_rejected():
    scores = [f"{home}:{away}" for home in range(4) for away in range(8, 22)] * 5
    assert bk.NaiveBayes().fit({"x": scores}, np.arange(280) % 2).kinds_ == {"x": "categorical"}
    times = [f"56:{i:02}" for i in range(12)] + [f"1:{i:02}:00" for i in range(12)]
    with pytest.raises(bk.InputError, match="'56:00' may be hours and minutes"):
        bk.NaiveBayes().fit({"x": times}, np.arange(24) // 12)


@pytest.mark.parametrize("classifier", [bk.NaiveBayes, bk.GaussianBayes])
def test_declared_categorical_dates_stay_categorical_in_later_chunks(classifier):
    frame = pd.DataFrame({"at": format_timestamps("%Y-%m-%d"), "x": np.sin(np.arange(400))})
    model = classifier().partial_fit(frame.astype({"at": "category"}), Y).partial_fit(frame, Y)
    assert model.kinds_["at"] == "categorical"


@pytest.mark.parametrize("row_count", [2, 1_200])
@pytest.mark.parametrize("convert", [str, datetime.fromisoformat])
def test_date_listed_in_missing_is_missing_in_any_column(convert, row_count, tmp_path):
    sentinel = "1900-01-01 01:00:00"
    pl.DataFrame({"at": TIMESTAMPS, "y": Y}).write_csv(tmp_path / "t.csv")
    model = bk.NaiveBayes().fit(bk.scan_table(tmp_path / "t.csv", missing=[sentinel]), "y")
    probabilities = model.predict_proba(pl.DataFrame({"at": [convert(sentinel)] * row_count}))
    assert_allclose(probabilities, 0.5)

import io
import math
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import bayeskit as bk
from bayeskit.classifiers.registry import CLASSIFIER_REGISTRY, get_classifier_class
from bayeskit.evaluation.drift import DriftReport, measure_drift

SAVED = Path(__file__).parents[1] / "saved"


def draw_skewed_rows(row_count, seed=0):
    random = np.random.default_rng(seed)
    heavy = random.lognormal(0, 3, row_count)
    days = random.exponential(200, row_count).astype(int)
    return pl.DataFrame(
        {
            "heavy": heavy,
            "offset": 1e9 + random.lognormal(0, 2, row_count),
            "zeros": np.where(random.random(row_count) < 0.7, 0, random.lognormal(0, 2, row_count)),
            "capped": np.minimum(random.normal(0, 1, row_count), 0.5),
            "visits": random.negative_binomial(1, 0.1, row_count),
            "sparse": np.where(random.random(row_count) < 0.6, np.nan, random.random(row_count)),
            "date": np.datetime64("2020-01-01") + days,
            "region": random.choice(["north", "south", "east"], row_count, p=[0.6, 0.3, 0.1]),
            "y": np.where(heavy * random.lognormal(0, 3, row_count) > 1, "a", "b"),
        }
    )


def get_psi(model, rows, **options):
    return dict(measure_drift(model, rows, **options).select("column", "psi").iter_rows())


def compute_psi(expected, actual):
    return sum((q - p) * math.log(q / p) for p, q in zip(expected, actual, strict=True))


def test_psi_of_labels_equals_the_formula():
    training = {"x": ["a"] * 500 + ["b"] * 300 + [None] * 200, "y": [0, 1] * 500}
    model = bk.NaiveBayes().fit(training, "y")
    frame = measure_drift(model, {"x": ["a"] * 20 + ["B"] * 50 + [None] * 30})
    psi = compute_psi([0.5, 0.3, 0.2], [0.2, 0.5, 0.3])
    assert frame.columns == ["column", "psi", "missing_rate", "unseen_rate"]
    assert frame.row(0) == ("x", pytest.approx(psi), pytest.approx(0.3), 0)


def test_psi_of_numbers_equals_the_formula_on_deciles():
    random = np.random.default_rng(1)
    old, new = random.lognormal(0, 2, 20_000), random.lognormal(1, 2, 20_000)
    model = bk.NaiveBayes().fit({"x": old}, np.arange(len(old)) % 2)
    bins = np.quantile(old, np.arange(1, 10) / 10).searchsorted(new)
    expected = compute_psi([0.1] * 10, np.bincount(bins) / len(new))
    assert get_psi(model, {"x": new})["x"] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("name", CLASSIFIER_REGISTRY)
def test_every_classifier_reports_only_the_shifted_column(name):
    random = np.random.default_rng(2)
    rows = pl.DataFrame(random.gamma(2, 1, (400, 2)), ["moved", "kept"])
    model = get_classifier_class(name)().fit(rows, np.arange(400) % 2)
    assert max(get_psi(model, rows).values()) < 0.002
    drift = DriftReport(model, rows.with_columns(pl.col("moved") * 2))
    levels = [(column.name, column.level) for column in drift.columns]
    assert levels == [("moved", "major"), ("kept", "stable")]


@pytest.mark.parametrize("row_count", [17, 100, 256, 300, 30_000])
def test_psi_is_near_zero_on_skewed_training_rows(row_count):
    rows = draw_skewed_rows(row_count)
    assert max(get_psi(bk.NaiveBayes().fit(rows, "y"), rows).values()) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("order", "chunk_size"), [("heavy", 1000), ("date", 300), ("visits", 100), ("zeros", 37)]
)
def test_psi_is_near_zero_after_sorted_chunks(order, chunk_size):
    rows, model = draw_skewed_rows(3000).sort(order), bk.NaiveBayes()
    for chunk in rows.iter_slices(chunk_size):
        model.partial_fit(chunk, "y")
    assert max(get_psi(model, rows).values()) < 0.01


def test_psi_is_near_zero_after_merging_reordered_columns():
    rows = draw_skewed_rows(4000).sort("heavy")
    parts = [rows[:1000], rows[1000:].select(rows.columns[::-1])]
    model = bk.merge([bk.NaiveBayes().fit(part, "y") for part in parts])
    assert max(get_psi(model, rows).values()) < 0.01


@pytest.mark.parametrize("row_count", [200, 5000])
def test_weights_count_in_training_and_in_new_rows(row_count):
    rows = draw_skewed_rows(row_count)
    weights = np.where(rows["heavy"].to_numpy() > 1, 9, 1)
    model = bk.NaiveBayes().fit(rows, "y", weights)
    assert max(get_psi(model, rows, sample_weight=weights).values()) < 0.01
    assert max(get_psi(model, rows[np.arange(row_count).repeat(weights)]).values()) < 0.01
    assert get_psi(model, rows)["heavy"] > 0.25


@pytest.mark.parametrize("model_class", [bk.NaiveBayes, bk.WeightedNB])
def test_streams_give_the_drift_of_frames(model_class, tmp_path):
    rows = draw_skewed_rows(3000).sort("heavy")
    for index, chunk in enumerate(rows.iter_slices(700)):
        chunk.write_parquet(tmp_path / f"{index}.parquet")
    model = model_class().fit(bk.scan_table(tmp_path), "y")
    psi = get_psi(model, rows)
    assert max(psi.values()) < 0.01
    assert get_psi(model, bk.scan_table(tmp_path)) == pytest.approx(psi)


def test_em_keeps_histograms_of_unlabelled_rows():
    rows = draw_skewed_rows(600).select("heavy", pl.when(pl.col("heavy") < 9).then("y"))
    assert get_psi(bk.NaiveBayes(unlabelled="em").fit(rows, "y"), rows)["heavy"] < 0.01


def test_fresh_samples_are_stable():
    model = bk.NaiveBayes().fit(draw_skewed_rows(5000), "y")
    for seed in range(1, 21):
        assert max(get_psi(model, draw_skewed_rows(300, seed)).values()) < 0.1


@pytest.mark.parametrize("exponent", [0, 1])
@pytest.mark.parametrize("row_count", [300, 10_000])
def test_thousands_of_labels_are_stable_until_they_change(exponent, row_count):
    random, labels = np.random.default_rng(3), np.array([f"z{i}" for i in range(5000)])
    weights = np.arange(1.0, 5001) ** -exponent
    old, new = (random.choice(labels, n, p=weights / weights.sum()) for n in (10_000, row_count))
    model = bk.NaiveBayes(categorical="all").fit({"zip": old}, np.arange(len(old)) % 2)
    assert get_psi(model, {"zip": old})["zip"] == pytest.approx(0, abs=1e-12)
    _, psi, _, unseen_rate = measure_drift(model, {"zip": new}).row(0)
    assert psi < 0.06
    assert unseen_rate == pytest.approx(1 - np.isin(new, old).mean())
    new[: row_count // 2] = "new"
    assert get_psi(model, {"zip": new})["zip"] > 0.25


def test_few_rows_are_inconclusive():
    model = bk.NaiveBayes().fit({"x": ["a", "b"] * 50}, [0, 0, 1, 1] * 25)
    assert DriftReport(model, {"x": ["a"] * 5 + ["b"]}).columns[0].level == "inconclusive"


@pytest.mark.parametrize("value", [-1.0, 7.0, None])
def test_detects_a_constant_column_that_changes(value):
    model = bk.NaiveBayes().fit({"x": [2.5] * 200}, [0, 1] * 100)
    assert get_psi(model, {"x": [2.5] * 100})["x"] == 0
    assert get_psi(model, {"x": [2.5, value] * 50})["x"] > 1


def test_detects_zeros_that_become_small_numbers():
    values = np.append(np.zeros(600), 500 + np.arange(400))
    model = bk.NaiveBayes().fit({"x": values}, [0, 1] * 500)
    with pytest.warns(bk.BayeskitWarning, match="prior is unreliable"):  # x is noise
        fractions = DriftReport(model, {"x": np.maximum(values, 1)}).columns[0].fractions
    assert (fractions.names[0], fractions.expected[0], fractions.actual[0]) == (
        "(-inf, 0]",
        pytest.approx(0.6, abs=1 / 256),
        0,
    )


def test_detects_a_shift_within_one_learned_bin():
    values = np.random.default_rng(4).normal(size=500)
    model = bk.TAN().fit({"x": values}, values > -1)
    assert get_psi(model, {"x": np.where(values > -1, values + 9, values)})["x"] > 1


def test_unseen_integers_are_unseen():
    model = bk.NaiveBayes().fit({"x": [1, 2, 3, 4] * 100}, [0, 1] * 200)
    assert measure_drift(model, {"x": [1, 2, 9, None]}).row(0)[2:] == (0.25, 0.25)


def test_units_do_not_change_psi():
    old, new = draw_skewed_rows(900), draw_skewed_rows(500, 1)
    converted = [rows.with_columns(pl.col("heavy", "zeros") * 1.8 + 32) for rows in (old, new)]
    expected = get_psi(bk.NaiveBayes().fit(old, "y"), new)
    assert get_psi(bk.NaiveBayes().fit(converted[0], "y"), converted[1]) == pytest.approx(expected)


def test_text_is_compared_by_tokens():
    random, words = np.random.default_rng(5), [f"word{i}" for i in range(60)]
    texts = [" ".join(random.choice(words, 6)) for _ in range(900)]
    model = bk.NaiveBayes(text=["note"]).fit({"note": texts[:600]}, [0, 1] * 300)
    assert get_psi(model, {"note": texts[600:]})["note"] < 0.03
    changed = [f"{text} refund refund" for text in texts[600:]] + [None] * 100
    _, psi, missing_rate, unseen_rate = measure_drift(model, {"note": changed}).row(0)
    assert (psi > 1, missing_rate, unseen_rate) == (True, 0.25, 0.25)


def test_wide_count_matrix_has_rates_and_no_psi():
    counts = sparse.random_array((40, 300), density=0.1, rng=0, format="csr")
    model = bk.MultinomialNB().fit(counts, [0, 1] * 20)
    counts.data[0] = np.nan
    with pytest.warns(bk.BayeskitWarning, match="too many numeric columns"):
        frame = measure_drift(model, counts)
    assert frame["psi"].null_count() == 300
    assert frame["missing_rate"][int(counts.indices[0])] == frame["missing_rate"].sum() == 1 / 40


def test_estimates_the_change_of_prior():
    random = np.random.default_rng(6)
    old, new = np.arange(4000) % 2, np.arange(4000) % 5 == 0
    model = bk.NaiveBayes().fit({"x": random.normal(2 * old)}, old)
    drift = DriftReport(model, {"x": random.normal(2 * new)})
    assert drift.training_prior == {0: 0.5, 1: 0.5}
    assert drift.estimated_prior[1] == pytest.approx(0.2, abs=0.03)


def test_reports_columns_even_if_the_model_rejects_a_row():
    model = bk.NaiveBayes(numeric="lognormal").fit({"x": np.arange(100) + 0.5}, [0, 1] * 50)
    with pytest.warns(bk.BayeskitWarning, match="class prior cannot be estimated"):
        drift = DriftReport(model, {"x": -np.arange(100.0)})
    assert (drift.estimated_prior, drift.columns[0].level) == (None, "major")


def test_saved_model_gives_the_same_drift(tmp_path):
    model, new = bk.WeightedNB().fit(draw_skewed_rows(500), "y"), draw_skewed_rows(300, 1)
    bk.save(model, tmp_path / "model.bayes")
    assert get_psi(bk.load(tmp_path / "model.bayes"), new) == get_psi(model, new)


@pytest.mark.parametrize("row_count", [60, 5000])
def test_histogram_is_small_and_lists_no_values(row_count, tmp_path):
    values = np.random.default_rng(7).normal(size=row_count)
    bk.save(bk.NaiveBayes().fit({"x": values}, values > 0), tmp_path / "model.bayes")
    with np.load(tmp_path / "model.bayes") as arrays:
        stored = np.append(arrays["histograms/means"], arrays["histograms/edges"])
    assert len(stored) <= min(256, row_count / 2)
    assert not np.isin(stored, values).any()


@pytest.mark.parametrize(
    ("part", "corrupt"),
    [
        ("columns", lambda array: array + 99),
        ("edges", np.negative),
        ("weights", np.negative),
        ("means", lambda array: array[1:]),
        ("totals", lambda array: array / 2),
    ],
)
def test_rejects_a_corrupt_histogram(part, corrupt, tmp_path):
    bk.save(bk.NaiveBayes().fit(draw_skewed_rows(100), "y"), tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        for name in good.namelist():
            content = good.read(name)
            if name == f"histograms/{part}.npy":
                np.save(buffer := io.BytesIO(), corrupt(np.load(io.BytesIO(content))))
                content = buffer.getvalue()
            bad.writestr(name, content)
    with pytest.raises(bk.InputError, match="histograms"):
        bk.load(tmp_path / "bad")


def test_older_file_has_null_psi_until_its_rows_have_decayed():
    model = bk.load(SAVED / "version-1-gaussian.bayes")
    assert set(model.kinds_.values()) >= {"gaussian"}
    random = np.random.default_rng(8)
    rows = {
        name: random.choice(model.states_[name], 200)
        if name in model.states_
        else random.random(200)
        for name in model.kinds_
    }
    classes = random.choice(model.classes_, 200)
    for _ in range(2):
        with pytest.warns(bk.BayeskitWarning, match="no histogram.*Fit it again"):
            psi = get_psi(model, rows)
        assert [name for name in psi if psi[name] is None] == model.numeric_columns_
        model.partial_fit(rows, classes)
    model.partial_fit(rows, classes, decay=1e-4)
    assert max(get_psi(model, rows).values()) < 0.01


def test_rejects_what_is_no_fitted_classifier():
    with pytest.raises(bk.InputError, match="must be a fitted bayeskit classifier, not str"):
        measure_drift("model.bayes", {"x": [1]})
    model = bk.NaiveBayes().fit({"income": [1.5, 2.5]}, [0, 1])
    with pytest.raises(bk.InputError, match="Did you mean 'incme'"):
        measure_drift(model, {"incme": [1.0]})


def test_sample_size_after_decay_is_that_of_the_weighted_rows(tmp_path):
    generator = np.random.default_rng(0)
    rows = pl.DataFrame(
        {f"x{j}": generator.choice([*"abcdefgh"], 4040) for j in range(12)}
    ).with_columns(y=pl.Series(generator.choice([*"uv"], 4040)))
    model = bk.NaiveBayes().fit(rows[:2000], "y").partial_fit(rows[2000:2040], "y", decay=1e-3)
    bk.save(model, tmp_path / "model")
    columns = DriftReport(bk.load(tmp_path / "model"), rows[2040:].drop("y")).columns
    assert {column.level for column in columns} <= {"stable", "inconclusive"}
    assert columns[0].fractions.expected_size == pytest.approx(42**2 / 40.002)

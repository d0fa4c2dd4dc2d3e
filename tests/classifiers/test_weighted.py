import datetime
import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.metrics import log_loss

import bayeskit as bk
from bayeskit.classifiers.weighted import optimizer
from bayeskit.classifiers.weighted.binning import compute_symmetric_cuts
from bayeskit.classifiers.weighted.record import WeightRecord
from bayeskit.classifiers.weighted.terms import LIKELIHOOD_SMOOTHERS, RatioEstimate
from bayeskit.derivation.translation import Translator
from bayeskit.plotting.classifiers import build_classifier_section
from tests.samples import make_mixed_table


def make_signals(row_count, seed=0):
    """Return two independent normal columns and the class, whose log odds are a + b − 1."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=row_count)
    return pl.DataFrame({"a": rng.normal(y), "b": rng.normal(y), "y": y})


def make_applicants():
    """Return applicants of whom those without a bureau score are far more often bad."""
    rng = np.random.default_rng(0)
    has_no_score, score = rng.random(6000) < 0.1, rng.random(6000)
    is_bad = rng.random(6000) < expit(-3.5 + 3.5 * has_no_score + score)
    columns = {"score": np.where(has_no_score, np.nan, score), "noise": rng.normal(size=6000)}
    columns |= {"region": rng.choice(["north", "south"], 6000), "y": np.where(is_bad, "bad", "ok")}
    return pl.DataFrame(columns, nan_to_null=True)


def compute_loss(model, table):
    return log_loss(table["y"], model.predict_proba(table), labels=model.classes_)


def fit(table, **settings):
    return bk.WeightedNB(**settings).fit(table, "y")


def test_business_tables_reach_the_ratio_and_beat_the_prior(shared):
    expected, ratios = pl.read_csv(shared / "expected/business_log_loss.csv"), []
    for name, prior_loss, peer_loss in expected["table", "class_prior", "lightgbm"].rows():
        table = pl.read_parquet(shared / f"business/{name}.parquet").rename(
            {"y": "width", "class": "y"}, strict=False
        )
        is_test = np.random.RandomState(0).permutation(len(table)) % 5 < 2
        with warnings.catch_warnings(action="ignore", category=bk.BayeskitWarning):
            loss = compute_loss(fit(table.filter(~is_test)), table.filter(is_test))
        assert loss < prior_loss
        ratios.append((loss + 0.05) / (peer_loss + 0.05))
    assert np.exp(np.log(ratios).mean()) <= 1.07


def test_independent_columns_get_weight_one_and_the_true_posterior():
    model, test = fit(make_signals(8000)), make_signals(2000, seed=1)
    assert list(model.column_weights_.values()) == pytest.approx([1, 1], abs=0.25)
    expected = expit((test["a"] + test["b"] - 1).to_numpy())
    assert abs(model.predict_proba(test)[:, 1] - expected).mean() < 0.02


@pytest.mark.parametrize("noise", [0, 0.05])
def test_copies_of_a_column_count_once(noise):
    table, rng = make_signals(4000), np.random.default_rng(1)
    copies = {f"copy{i}": table["a"] + rng.normal(0, noise, 4000) for i in range(6)}
    single, repeated = fit(table), fit(wide := table.with_columns(**copies))
    assert abs(repeated.predict_proba(wide) - single.predict_proba(table)).mean() < 0.015
    total = sum(repeated.column_weights_.values())
    assert total == pytest.approx(sum(single.column_weights_.values()), abs=0.3)


def test_a_column_that_only_corrects_another_is_used():
    rng = np.random.default_rng(0)
    y, level = rng.integers(2, size=4000), rng.normal(0, 3, 4000)
    table = pl.DataFrame({"reading": level + rng.normal(2 * y), "level": level, "y": y})
    optimum = log_loss(y[2000:], expit(2 * (table["reading"] - level).to_numpy() - 2)[2000:])
    assert compute_loss(fit(table[:2000]), table[2000:]) < optimum + 0.03


def test_missing_score_is_learned_and_is_the_first_reason():
    model = fit(table := make_applicants())
    risks, has_no_score = model.predict_proba(table)[:, 0], table["score"].is_null().to_numpy()
    assert risks[has_no_score].mean() == pytest.approx(0.615, abs=0.03)
    assert risks[~has_no_score].mean() == pytest.approx(0.049, abs=0.01)
    row = table.filter(has_no_score)[0]
    explanation = model.explain(row)
    assert next(iter(explanation.weights_of_evidence)) == "score"
    assert "score is missing" in str(explanation)
    assert "score 缺失" in str(model.explain(row, language="zh"))


def test_unseen_label_is_no_evidence_although_a_missing_one_is():
    table = make_applicants().select("y", grade=pl.col("score").gt(0.5).cast(pl.String) + "!")
    model = fit(table)
    with pytest.warns(bk.BayeskitWarning, match="never saw, which is no evidence"):
        unseen, missing = model.predict_proba({"grade": ["new", None]})
    assert_allclose(unseen, model.class_prior_, atol=0.01)
    assert missing[0] > 0.55


def test_missing_value_that_training_never_saw_is_summed_out():
    table = make_signals(12000).filter((pl.col("y") == 0) | (pl.int_range(12000) % 5 == 0))
    posteriors = fit(table).predict_proba({"a": [None, 0.5, 1.5], "b": [None] * 3})[:, 1]
    assert_allclose(posteriors, expit(np.log(0.2) + np.array([0, 0, 1])), atol=0.04)


def test_scores_are_the_intercept_plus_one_lookup_for_each_column():
    X, y = make_mixed_table(0, 400)
    model = bk.WeightedNB().fit(X, y)
    [tables], scores = model.distributions_, np.tile(model.intercept_, (len(X), 1))
    for name, log_ratios in tables.log_ratios.items():
        if name in model.cuts_:
            states = np.searchsorted(model.cuts_[name], X[name])
        else:
            indices = {state: index for index, state in enumerate(model.states_[name])}
            states = X[name].map(indices).fillna(0).astype(int)
        scores += log_ratios.T[np.where(X[name].isna(), -1, states)]
    assert_allclose(model.predict_proba(X), softmax(scores, axis=1), atol=1e-12)


def test_explanation_adds_up_to_the_prediction():
    X, y = make_mixed_table(1, 300)
    X["note"] = [
        f"visit {i} was about {label} again" if i % 3 else None for i, label in enumerate(y)
    ]
    model = bk.WeightedNB().fit(X, y)
    for index in range(6):
        explanation, [scores] = (
            model.explain(X[index : index + 1]),
            model.predict_joint_log_proba(X[index : index + 1]),
        )
        assert_allclose(list(explanation.log_joint.values()), scores)
        log_odds = explanation.prior_log_odds + sum(explanation.weights_of_evidence.values())
        assert log_odds == pytest.approx(np.diff(np.sort(scores))[-1])


def test_missing_text_is_evidence():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    words = rng.choice([f"word{i}" for i in range(30)], (1000, 6))
    has_note = rng.random(1000) < 0.1 + 0.7 * y
    notes = [" ".join(row) if flag else None for row, flag in zip(words, has_note, strict=True)]
    model = bk.WeightedNB(text=["note"]).fit({"note": notes}, y)
    posteriors = model.predict_proba({"note": [None, "word1 word2 word3"]})[:, 1]
    assert_allclose(posteriors, [0.2 / 1.1, 0.8 / 0.9], atol=0.06)


def test_dates_are_binned():
    days = np.random.default_rng(0).integers(1000, size=600)
    dates = [datetime.date(2020, 1, 1) + datetime.timedelta(int(day)) for day in days]
    model = bk.WeightedNB().fit({"opened": dates}, (days > 300) & (days < 600))
    assert model.predict({"opened": ["2020-02-01", "2021-03-01", "2030-01-01"]}).tolist() == [
        0,
        1,
        0,
    ]


@pytest.mark.parametrize("weighting", ["none", "copies", "survey", "mean 1", "normalised"])
@pytest.mark.filterwarnings("ignore:.*training never saw")
def test_many_labels_of_noise_do_not_leak(weighting):
    rng, table = np.random.default_rng(2), make_signals(3000)
    table = table.with_columns(shop=rng.integers(300, size=3000).astype(str))
    training, test = table[:1000], table[1000:]
    weights = {
        "none": None,
        "copies": rng.poisson(6, 1000),
        "survey": rng.lognormal(8, 1, 1000),
        "mean 1": rng.lognormal(-0.5, 1, 1000),
        "normalised": np.full(1000, 1e-3),
    }[weighting]
    model = bk.WeightedNB(categorical=["shop"]).fit(training, "y", weights)
    assert compute_loss(model, test) < compute_loss(fit(training.drop("shop")), test) + 0.015


@pytest.mark.parametrize(("row_count", "rare_count"), [(200, 8), (1000, 20)])
def test_oversampled_rare_class_of_noise_is_not_memorised(row_count, rare_count):
    rng, y = np.random.default_rng(0), np.arange(row_count) < rare_count
    X, test = rng.normal(size=(2, row_count, 10))
    weights = np.where(y, row_count // rare_count, 1)
    rows = np.repeat(np.arange(row_count), weights)
    probabilities = bk.WeightedNB().fit(X, y, weights).predict_proba(test)
    assert -np.log(probabilities).mean() < np.log(2) + 0.05
    assert_allclose(bk.WeightedNB().fit(X[rows], y[rows]).predict_proba(test), probabilities)


def test_fractional_weights_with_a_mean_above_one():
    table = make_signals(300)
    model = bk.WeightedNB().fit(table, "y", np.where(table["y"] == 0, 0.6, 1.7))
    assert (
        compute_loss(model.adjust_prior({0: 0.5}), table) < compute_loss(fit(table), table) + 0.03
    )


def test_frequency_table_keeps_a_weak_effect():
    counts = [520_000, 480_000, 480_000, 520_000, 900_000]
    model = bk.WeightedNB().fit({"page": list("aabbc")}, [0, 1, 0, 1, 0], counts)
    assert_allclose(model.predict_proba({"page": "a"}), [[0.52, 0.48]], atol=1e-3)


def test_few_distinct_rows_are_not_taken_for_oversampling():
    y = np.arange(1000) % 5
    X = {f"copy{j}": np.array(list("abcde"))[y] for j in range(10)}
    assert bk.WeightedNB().fit(X, y).predict_proba(X)[range(1000), y].min() > 0.95


@pytest.mark.parametrize(
    ("row_count", "column_count", "class_count"), [(100, 150, 2), (1500, 6, 120)]
)
def test_wide_tables_and_many_classes_beat_the_prior(row_count, column_count, class_count):
    rng = np.random.default_rng(0)
    y = rng.permutation(2 * row_count) % class_count
    means = rng.normal(0, 3 / column_count**0.5, (class_count, column_count))
    table = pl.DataFrame(rng.normal(means[y])).with_columns(y=y)
    assert compute_loss(fit(table[:row_count]), table[row_count:]) < 0.7 * np.log(class_count)


@pytest.mark.slow
def test_small_tables_of_noise_stay_near_the_prior():
    rng, excess_losses = np.random.default_rng(0), []
    for _ in range(20):
        X, y = rng.normal(size=(1050, 20)), rng.integers(2, size=1050)
        model = bk.WeightedNB().fit(X[:50], y[:50])
        log_ratios = np.log(model.class_prior_) - model.predict_log_proba(X[50:])
        excess_losses.append(log_ratios.mean())
    assert np.mean(excess_losses) < 0.015


def test_class_prior_shifts_the_posterior_by_bayes_rule():
    model = fit(table := make_signals(500))
    expected = model.predict_proba(table) * [0.9, 0.1] / model.class_prior_
    expected /= expected.sum(axis=1, keepdims=True)
    for shifted in (fit(table, class_prior=[0.9, 0.1]), model.adjust_prior({0: 0.9})):
        assert_allclose(shifted.predict_proba(table), expected)


def test_large_table_is_invariant_to_row_order_and_negation():
    table = make_signals(8000)
    expected, moved = fit(table).predict_proba(table), table.with_columns(a=7 - 3 * pl.col("a"))
    assert_allclose(fit(moved.reverse()).predict_proba(moved), expected, atol=1e-9)


def test_stream_gives_the_model_of_the_table_in_memory(tmp_path):
    table = make_applicants()
    for index, part in enumerate(table.iter_slices(1700)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    streamed = fit(bk.scan_table(tmp_path))
    assert_allclose(streamed.predict_proba(table), fit(table).predict_proba(table), atol=1e-12)


def test_partial_fit_adds_counts_and_keeps_weights_and_cuts():
    rng = np.random.default_rng(0)
    shops, effects = rng.integers(100, size=12000), rng.normal(size=100)
    table = make_signals(12000).with_columns(shop=shops.astype(str))
    table = table.with_columns(y=rng.random(12000) < expit(table["a"].to_numpy() + effects[shops]))
    model = bk.WeightedNB(categorical=["shop"]).partial_fit(table[:1000], "y")
    weights, cuts, first_loss = (
        model.column_weights_,
        model.cuts_,
        compute_loss(model, table[9000:]),
    )
    model.partial_fit(table[1000:9000], "y")
    assert (model.column_weights_, model.cuts_, model.class_count_.sum()) == (weights, cuts, 9000)
    assert compute_loss(model, table[9000:]) < first_loss - 0.01


@pytest.mark.parametrize("first_rows", [pl.int_range(300) < 3, pl.col("y") == 0])
def test_weights_wait_for_a_call_with_enough_rows_and_classes(first_rows):
    table, test = make_signals(2300), make_signals(2000, seed=1)
    model = bk.WeightedNB().partial_fit(table[:300].filter(first_rows), "y")
    with pytest.warns(bk.BayeskitWarning, match="at least 50 rows and every class"):
        model.partial_fit(table[:10], "y")
    model.partial_fit(table[300:], "y")
    assert compute_loss(model, test) < compute_loss(fit(table), test) + 0.01


def test_merge_adds_counts_and_averages_weights():
    table = make_applicants()
    first = fit(table[:1500])
    second = fit(table[1500:].select(reversed(table.columns)), cuts=first.cuts_)
    first = fit(table[:1500], cuts=first.cuts_)
    merged = bk.merge([first, second])
    for name, weight in merged.column_weights_.items():
        expected = (first.column_weights_[name] + 3 * second.column_weights_[name]) / 4
        assert weight == pytest.approx(expected)
    assert_array_equal(merged.class_count_, first.class_count_ + second.class_count_)
    assert compute_loss(merged, table) < compute_loss(fit(table), table) + 0.005


def test_saved_file_does_not_grow_with_the_rows(tmp_path):
    shapes = []
    for row_count in (1000, 4000):
        bk.save(fit(make_signals(row_count)), tmp_path / "model")
        with np.load(tmp_path / "model") as arrays:
            shapes.append({name: np.shape(array) for name, array in arrays.items()})
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [("term_weights", -1, "negative"), ("corrections", 1e300, "magnitude above")],
)
def test_rejects_saved_weights_that_no_fit_gives(tmp_path, part, value, message):
    model = fit(make_signals(100))
    model.sufficient_statistics_.statistics[WeightRecord].to_arrays()[part][0] = value
    bk.save(model, tmp_path / "model")
    with pytest.raises(bk.InputError, match=f"weights/{part} holds .*{message}"):
        bk.load(tmp_path / "model")


def test_plot_takes_an_omitted_column_as_unobserved_and_a_missing_value_as_evidence():
    model, translate = fit(make_applicants()), Translator("en")
    omitted, missing = (
        build_classifier_section(model, translate, given).findings[-1]
        for given in (None, {"score": None})
    )
    assert ("“ok”" in omitted, "“bad”" in missing) == (True, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_bins": 1}, "max_bins must be a whole number from 2 to 1,024"),
        ({"cuts": {"a": range(3000)}}, "up to 2,048 cuts in a column, but 'a' has 3,000"),
    ],
)
def test_rejects_invalid_binning(settings, message):
    with pytest.raises(bk.InputError, match=message):
        fit(make_signals(60), **settings)


@pytest.mark.parametrize("seed", range(20))
def test_cuts_mirror_under_negation_and_isolate_a_point_mass(seed):
    rng = np.random.default_rng(seed)
    values = np.append(rng.standard_cauchy(rng.integers(20, 400)).round(seed % 3), np.zeros(100))
    cuts, mirrored = (
        compute_symmetric_cuts(16, x, np.zeros(len(x), int), np.ones(len(x)), 2)
        for x in (values, -values)
    )
    assert_array_equal(cuts, -mirrored[::-1])
    bins = np.searchsorted(cuts, values)
    assert_array_equal(bins == bins[-1], values == 0)


@pytest.mark.parametrize("smoother", LIKELIHOOD_SMOOTHERS)
def test_held_out_ratios_equal_a_recount(smoother):
    counts = np.random.default_rng(0).integers(1, 6, (9, 3)).astype(float)
    estimate = RatioEstimate.from_state_counts(counts, smoother)
    held_out = estimate.compute_logs(held_out=1)[4]
    held_out[2] += estimate.compute_held_out_changes(np.array([4 * 3 + 2]), np.ones(1))[0]
    counts[4, 2] -= 1
    recounted = estimate._replace(observed=smoother.pool_counts(counts))
    assert_allclose(held_out, recounted.compute_logs()[4])


def test_optimizer_agrees_with_scipy():
    rng = np.random.default_rng(0)
    y, row_weights = rng.integers(3, size=300), rng.uniform(0.5, 1.5, 300)
    codes = (y + rng.binomial(3, 0.3, (4, 300))) % 4
    tables, changes = np.eye(4, 3) + rng.normal(size=(4, 4, 3)), rng.uniform(-0.1, 0, (4, 300))
    terms = [optimizer.Term(j, tables[j], changes[j], 1.0) for j in range(4)]
    rows = optimizer.CodedRows(codes, [4] * 4, y, row_weights, np.zeros(3))
    solution = optimizer.minimize_log_loss(rows, terms, np.zeros(4), np.zeros(3))
    scores = tables[np.arange(4)[:, None], codes] + changes[..., None] * np.eye(3)[y]

    def compute_objective(parameters):
        weights, offsets = np.split(parameters, [4])
        logs = log_softmax(np.tensordot(weights, scores, 1) + offsets, axis=1)[range(300), y]
        ridge = 0.2 + 300 / row_weights.sum()
        return (
            weights.sum() + ridge / 2 * weights @ weights + offsets @ offsets - row_weights @ logs
        )

    expected = minimize(compute_objective, np.zeros(7), bounds=[(0, None)] * 4 + [(None, None)] * 3)
    assert_allclose([*solution.weights, *solution.offsets], expected.x, atol=2e-3)


def test_optimizer_converges_when_its_sample_misses_rare_states(monkeypatch):
    rng = np.random.default_rng(0)
    codes = (rng.random((30, 6000)) < 0.003).astype(int)
    y = (rng.random(6000) < expit(2 * codes.sum(axis=0))).astype(int)
    terms = [optimizer.Term(j, np.array([[0.0, 0], [0, 5]]), None, 0.1) for j in range(30)]
    rows = optimizer.CodedRows(codes, [2] * 30, y, np.ones(6000), np.zeros(2))
    losses = []
    monkeypatch.setattr(optimizer, "_MAX_STEPS", 4)
    for cell_count in (200, 12000):
        monkeypatch.setattr(optimizer, "_HESSIAN_CELLS", cell_count)
        losses.append(optimizer.minimize_log_loss(rows, terms, np.zeros(30), np.zeros(2)).loss)
    assert losses[0] == pytest.approx(losses[1], abs=3)

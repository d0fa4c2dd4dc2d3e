"""The reasons for a prediction or a decision."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bayeskit as bk

LOSS = {"lend": {"repaid": 0, "defaulted": 5}, "refuse": {"repaid": 1, "defaulted": 0}}
MESSAGES = ["win a free prize now", "free prize", "see you at lunch", "lunch now", "see you"] * 20
LABELS = ["spam", "spam", "ham", "ham", "ham"] * 20


@pytest.fixture(scope="module")
def loans():
    return bk.read_example("loans")


@pytest.fixture(scope="module")
def model(loans):
    return bk.NaiveBayes().fit(loans, "outcome")


def assert_reasons_favour(reasons, contributions):
    """Compare three reasons with the largest positive values of each row of `contributions`."""
    rows = contributions.drop("baseline").iter_rows(named=True)
    for row, values in zip(reasons.iter_rows(named=True), rows, strict=True):
        ranked = sorted((name for name in values if values[name] > 0), key=values.get, reverse=True)
        expected = [*ranked, None, None, None][:3]
        assert [row[f"column_{k}"] for k in (1, 2, 3)] == expected
        contributions = [row[f"contribution_{k}"] for k in (1, 2, 3)]
        assert contributions == pytest.approx([values.get(name) for name in expected])


def test_reasons_favour_the_prediction(model, loans):
    assert_reasons_favour(model.select_reasons(loans, 3), model.compute_contributions(loans))


@pytest.mark.parametrize(
    "loss",
    [
        LOSS,
        LOSS | {"review": 0.6},
        LOSS | {"waste": 9},
        LOSS | {"lend": {"repaid": 0, "defaulted": "income/10000"}},
    ],
)
def test_applicant_who_is_not_accepted_gets_adverse_reasons(model, loans, loss):
    loans = loans.drop_nulls("income")
    is_accepted = model.decide(loans, loss) == "lend"
    assert (model.predict(loans)[~is_accepted] == "repaid").any()
    reasons = model.select_reasons(loans, 3, loss)
    for rows, label in [(is_accepted, "repaid"), (~is_accepted, "defaulted")]:
        contributions = model.compute_contributions(loans.filter(rows), label)
        assert_reasons_favour(reasons.filter(rows), contributions)


def test_reasons_concern_the_class_that_drives_the_decision():
    X = {"a": list("xxxxxxyyxx" * 10), "b": list("xxxxxxxxyy" * 10)}
    model = bk.NaiveBayes().fit(X, (["good"] * 6 + ["late"] * 2 + ["fraud"] * 2) * 10)
    row = {"a": "y", "b": "y"}
    for costly_class, expected in [("late", "a = y"), ("fraud", "b = y")]:
        loss = {"lend": {"good": 0, "late": 0, "fraud": 0} | {costly_class: 50}, "refuse": 1}
        assert model.decide(row, loss) == ["refuse"]
        assert model.select_reasons(row, 1, loss)["reason_1"].item() == expected


def test_outcome_that_no_value_favours_is_put_down_to_the_prior_and_the_loss(model, loans):
    empty_row = dict.fromkeys(loans.columns)
    assert model.select_reasons(empty_row, 2).row(0) == ("the class prior", *[None] * 5)
    for row, loss in [
        (empty_row, LOSS),
        (loans[0], {"refuse": 0, "lend": 1}),
        (loans[0], {"a": 1}),
    ]:
        assert model.select_reasons(row, 1, loss).row(0)[0] == "the class prior and the loss"


@pytest.mark.parametrize("model_type", [bk.WeightedNB, bk.AutoBayes])
def test_missing_score_is_the_first_reason(model_type):
    rng = np.random.default_rng(0)
    is_missing, risk = rng.random(6000) < 0.1, rng.random(6000)
    y = np.where(rng.logistic(size=6000) < -3.5 + 3.5 * is_missing + risk, "defaulted", "repaid")
    score = np.where(is_missing, np.nan, 800 - 200 * risk)
    X = pl.DataFrame({"a": rng.normal(size=6000), "score": score, "b": rng.normal(size=6000)})
    reasons = model_type().fit(X, y).select_reasons(X.filter(is_missing), 1, LOSS)
    assert set(reasons["reason_1"]) == {"score is missing"}


@pytest.mark.parametrize("model_type", [bk.NaiveBayes, bk.WeightedNB, bk.AutoBayes])
def test_reasons_name_the_words_of_a_text(model_type):
    model = model_type(text=["body"]).fit({"body": MESSAGES}, LABELS)
    row = {"body": "Prize, prize! Free zebra"}
    [reasons] = model.select_reasons(row, 3).to_dicts()
    expected = ["body contains “prize”", "body contains “free”"]
    assert [reasons["reason_1"], reasons["reason_2"]] == expected
    assert_allclose(reasons["contribution_1"], 2 * reasons["contribution_2"])


def test_count_model_names_present_and_absent_columns():
    X, y = {"free": [2, 3, 0, 0], "lunch": [0, 0, 1, 1]}, ["spam", "spam", "ham", "ham"]
    row = {"free": 2, "lunch": 0}
    assert bk.MultinomialNB().fit(X, y).select_reasons(row, 2).row(0)[::3] == ("free = 2", None)
    assert {*bk.BernoulliNB().fit(X, y).select_reasons(row, 2).row(0)[::3]} == {
        "free = 2",
        "lunch = 0",
    }


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([123456789.25, 1.5], "x = 123456789.25"),
        ([123457.86, 1.5], "x = 123457.86"),
        ([1 / 3, 1.5], "x = 0.3333333"),
        (np.array([0.61, 9.5], np.float32), "x = 0.61"),
        ([True, False], "x = True"),
        (["2024-03-01", "2025-01-01"], "x = 2024-03-01"),
    ],
)
def test_reason_shows_the_value(values, expected):
    X = pl.DataFrame({"x": np.tile(values, 5)})
    model = bk.NaiveBayes().fit(X, ["a", "b"] * 5)
    assert model.select_reasons(X, 1)["reason_1"][0] == expected


def format_number(number):
    is_amount = abs(number) >= (1e5 if number == np.round(number, 2) else 1e7)
    return f"{round(number, 2):.15g}" if is_amount and abs(number) < 1e15 else f"{number:.7g}"


def test_numbers_are_rounded_as_python_formats_them():
    random, powers = np.random.default_rng(0), 10.0 ** np.arange(-6, 18)
    factors = [1, 1 - 1e-16, 1 + 3e-16, 1 - 4e-8, 1 - 5e-8, 1 - 6e-8, *random.uniform(1, 10, 100)]
    ties = (random.integers(10**6, 10**7, 100) + 0.5) / 1e6
    numbers = np.outer(powers, [*factors, *ties]).ravel()
    numbers = np.concatenate([numbers, numbers.round(2), numbers.round(3), numbers.round()])
    numbers = np.append(numbers, -numbers) + 0.0
    model = bk.NaiveBayes(numeric="gaussian").fit({"x": [-3.5, -1.5, 1.1, 3.5]}, list("aabb"))
    reasons = model.select_reasons({"x": numbers}, 1)["reason_1"]
    assert reasons.to_list() == [f"x = {format_number(x)}" for x in numbers.tolist()]


def test_empty_table_keeps_the_columns(model, loans):
    expected = model.select_reasons(loans, loss=LOSS).schema
    assert model.select_reasons(loans[:0], loss=LOSS).schema == expected


@pytest.mark.parametrize("count", [0, 101, 1.5])
def test_rejects_invalid_count(model, loans, count):
    with pytest.raises(bk.InputError, match="number of reasons must be a whole number from 1 to"):
        model.select_reasons(loans, count)


@pytest.mark.parametrize("model_type", [bk.NaiveBayes, bk.WeightedNB, bk.AutoBayes])
def test_top_words_are_frequent_in_one_class_alone(model_type):
    words = bk.find_top_words(model_type(text=["body"]).fit({"body": MESSAGES}, LABELS), 2)
    assert words["class", "column", "word", "occurrences"].rows() == [
        ("ham", "body", "lunch", 40),
        ("ham", "body", "see", 40),
        ("spam", "body", "free", 40),
        ("spam", "body", "prize", 40),
    ]


def test_top_words_of_a_count_model_have_their_log_likelihood_ratios():
    model = bk.MultinomialNB().fit({"free": [3, 0], "lunch": [0, 1], "a": [1, 1]}, ["spam", "ham"])
    words = bk.find_top_words(model, 1)
    assert words["class", "word"].rows() == [("ham", "lunch"), ("spam", "free")]
    assert_allclose(words["contribution"], np.log([(2 / 5) / (1 / 7), (4 / 7) / (1 / 5)]))


def test_top_words_reject_model_without_text(model):
    with pytest.raises(bk.InputError, match="no text column"):
        bk.find_top_words(model)


def test_report_does_not_call_a_missing_value_unused_if_it_is_evidence(tmp_path):
    pytest.importorskip("matplotlib")
    X, y = {"score": [None, "high", "low"] * 40}, ["bad", "good", "good"] * 40
    for model, is_unused in [(bk.NaiveBayes(), True), (bk.WeightedNB(), False)]:
        bk.report(model.fit(X, y).explain({"score": None}), path=(path := tmp_path / "row.html"))
        assert ("and so not used" in path.read_text()) == is_unused

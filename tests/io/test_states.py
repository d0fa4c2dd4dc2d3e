import pytest

import bayeskit as bk
from bayeskit.io.states import StateIndex, parse_literal


@pytest.mark.parametrize(
    ("text", "expected"),
    [("$1,200", 1200), ("12-", -12), ("(12)", -12), ("($1,200)", -1200), ("1 200", 1200)],
)
def test_parses_unambiguous_integers(text, expected):
    assert parse_literal(text) == expected


@pytest.mark.parametrize("text", ["1,200", "1.200 €", "$1,20", "(007)", "12 kg", "12K", "5%"])
def test_leaves_other_numerals_as_labels(text):
    assert parse_literal(text) == text


@pytest.mark.parametrize(
    ("states", "label", "expected"),
    [
        (["1.200 €", "950,50 €"], 1.2, None),
        (["1,200 €", "0,5 €"], 1200, None),
        (["$1,200", "$950"], 1.2, None),
        (["1.200 €", "1,200 €"], 1200, None),
        (["1.1", "1.10"], 1.1, None),
        (["1", "10", "1,000"], 1, 0),
        (["1", "10", "1,000"], 1000, 2),
        (["5", "5.000"], 5, 0),
        (["01", "1"], 1, 1),
        (["1.0", "1", "x"], 1, 1),
        (["5ms", "7m"], 5, None),
        (["1 year", "2 years"], 2, 1),
        ([str(2**53), str(2**53 + 1)], 2**53 + 1, 1),
        ([950, 1200], "1.200 €", 1),
        ([1, 1000], "1.000", None),
        ([1, 1000], "$1,000", 1),
        ([4, 5], "5more", None),
    ],
)
def test_matches_only_the_single_possible_state(states, label, expected):
    assert StateIndex(states).find_index(label) == expected


@pytest.mark.parametrize(
    ("states", "decimal"),
    [
        (["1.200 €", "2.500 €"], ","),
        (["1.200 €", "2.500 €"], "."),
        (["1,200 €", "2,500 €"], ","),
        (["1,200 €", "2,500 €"], "."),
        (["$1.200", "$2.500"], ","),
        (["1.200 €", "950,50 €"], None),
        (["1,200 €", "0,5 €"], None),
        (["$1.50", "7"], None),
        (["5%", "0.0"], None),
    ],
)
def test_label_states_match_the_numbers_of_the_same_file(read, states, decimal):
    content = "x;y\n" + "{};a\n{};b\n".format(*states) * 3
    labels, numbers = read(content, labels=["x"]), read(content, decimal=decimal)
    model = bk.NaiveBayes(categorical=["x"]).fit(labels, "y")
    assert numbers["x"].dtype.is_numeric()
    assert model.predict_proba(numbers)[:2, 0] == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize(
    ("states", "value"),
    [(["1.1", "1.10"], 1.1), (["1,200 €", "1.200 €"], 1200), ([1, 1000], "1.000")],
)
def test_rejects_value_that_matches_two_states(states, value):
    model = bk.NaiveBayes(categorical=["x"]).fit({"x": states}, ["a", "b"])
    with pytest.raises(bk.InputError, match=r"row 0 .*column 'x': .* may be any of the states"):
        model.predict({"x": [value]})


@pytest.mark.parametrize("amount", ["$9M", "9.000.000,00 €"])
def test_reads_unseen_amount_as_the_nearest_state(amount):
    model = bk.NaiveBayes().fit({"x": ["$2M", "$10M"] * 3}, ["a", "b"] * 3)
    with pytest.warns(bk.BayeskitWarning, match="nearest known one"):
        assert model.predict_proba({"x": [amount]})[0] == pytest.approx([0.2, 0.8])

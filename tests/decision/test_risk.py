import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayeskit as bk

LOSS = {"lend": {"good": 0, "bad": 5}, "refuse": {"good": 1, "bad": 0}, "review": 0.3}
POSTERIOR = [[0.01, 0.99], [0.2, 0.8], [0.9, 0.1]]
CSV = "action,good,bad\nlend,0,5\nrefuse,1,0\nreview,0.3,0.3\n"


def test_all_loss_formats_give_same_actions(tmp_path):
    (tmp_path / "loss.csv").write_text(CSV)
    (tmp_path / "loss.json").write_text(json.dumps(LOSS), "utf-8-sig")
    frame = pd.read_csv(tmp_path / "loss.csv")
    for loss in (
        LOSS,
        tmp_path / "loss.csv",
        str(tmp_path / "loss.json"),
        frame,
        frame.set_index("action"),
    ):
        assert bk.decide(POSTERIOR, loss, ["bad", "good"]).tolist() == ["lend", "review", "refuse"]


BY_ACTION = {"lend": {"good": "1 - p", "bad": "4*p"}, "refuse": {"good": "p", "bad": 0.5}}
BY_COLUMN = {"action": ["lend", "refuse"], "good": ["1 - p", "p"], "bad": ["4*p", "0.5"]}
WITH_EXPRESSION = BY_COLUMN | {"good": [1 - pl.col("p"), "p"]}


@pytest.mark.parametrize(
    "loss",
    [
        BY_ACTION,
        BY_COLUMN,
        {name: np.array(cells) for name, cells in BY_COLUMN.items()},
        pl.DataFrame(BY_COLUMN).to_dict(),
        pl.LazyFrame(BY_COLUMN),
        pl.DataFrame(BY_COLUMN).to_arrow(),
        tuple(pl.DataFrame(BY_COLUMN).to_dicts()),
        pd.DataFrame(BY_COLUMN, index=["first", "second"]),
        pd.DataFrame(BY_ACTION).T.rename_axis("action"),
        WITH_EXPRESSION,
        pd.DataFrame(WITH_EXPRESSION),
        ("loss.json", json.dumps(BY_COLUMN)),
    ],
)
def test_all_loss_formats_accept_formulas(loss, tmp_path):
    if isinstance(loss, tuple) and isinstance(loss[0], str):
        loss, content = tmp_path / loss[0], loss[1]
        loss.write_text(content)
    model = bk.NaiveBayes(alpha=0).fit({"x": list("uuuu")}, ["good", "good", "good", "bad"])
    assert model.risk({"x": "u", "p": 0.1}, loss)[0] == pytest.approx([0.775, 0.2])
    assert model.decide({"x": "u", "p": 0.1}, loss).tolist() == ["refuse"]


@pytest.mark.parametrize("labels", [["good", "bad"], ["actualGood", "actualBad"]])
def test_rejects_frame_that_does_not_name_its_actions(labels):
    frame = pd.DataFrame([[0, 5], [1, 0]], index=labels, columns=["good", "bad"])
    for loss in (frame, frame.T):
        with pytest.raises(bk.InputError, match="'action' as its first header cell"):
            bk.decide(POSTERIOR, loss, ["bad", "good"])


@pytest.mark.parametrize("cells", [pd.Series({"refuse": 1, "lend": 0}), {0, 1}])
def test_rejects_column_that_is_not_in_the_order_of_the_actions(cells):
    with pytest.raises(bk.InputError):
        bk.decide(POSTERIOR, BY_COLUMN | {"good": cells, "bad": [5, 0]}, ["bad", "good"])


@pytest.mark.parametrize("container", [dict, pd.Series])
def test_action_may_be_named_action(container):
    loss = {"action": container({"good": 0, "bad": 5}), "no action": 1}
    assert bk.decide(POSTERIOR[:1], loss, ["bad", "good"]).tolist() == ["action"]


def test_complement_of_a_probability_names_no_class():
    assert bk.decide(pl.DataFrame({"1 - p": [0.2], "p": [0.8]}), None, [0, 1]).tolist() == [1]
    with pytest.raises(bk.InputError, match="would be read as another class"):
        bk.decide(pl.DataFrame({"p(bad)": [0.8], "1 - p(bad)": [0.2]}), None, ["good", "bad"])


def test_risk_is_expected_loss():
    model = bk.NaiveBayes(alpha=0).fit({"x": list("uuuu")}, ["good", "good", "good", "bad"])
    assert model.risk({"x": "u"}, LOSS)[0] == pytest.approx([5 / 4, 3 / 4, 0.3])
    assert model.decide({"x": "u"}, LOSS).tolist() == ["review"]


def test_zero_one_loss_selects_most_probable_class():
    posterior = np.random.default_rng(0).dirichlet([1] * 4, 100)
    assert bk.decide(posterior, None, range(4)).tolist() == posterior.argmax(axis=1).tolist()


def test_loss_file_matches_numeric_classes(tmp_path):
    (tmp_path / "loss.csv").write_text("action,0,1\n0,0,9\n1,1,0\n")
    assert bk.decide([[0.95, 0.05], [0.8, 0.2]], tmp_path / "loss.csv", [0, 1]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ({"lend": {"good": 0}}, "missing for the class 'bad'"),
        ({"lend": {"good": 0, "bad": 1, "ugly": 2}}, "names the class 'ugly'"),
        ({"lend": {"good": 0, "bad": float("nan")}}, "finite number, not blank"),
        ({"lend": {"good": 0, "bad": "five"}}, "finite number, not 'five'"),
        ({"lend": [0, 5]}, "need the names of classes"),
        ([[0, 5], [1, 0]], "which way round"),
        ({}, "at least one action"),
        (pd.DataFrame({"truth": ["good"], "lend": [0]}), "'action' as its first header cell"),
        (pd.DataFrame({"action": ["a", "a"], "good": [0, 1], "bad": [1, 0]}), "'a' twice"),
    ],
)
def test_rejects_invalid_loss(loss, message):
    with pytest.raises(bk.InputError, match=message):
        bk.decide(POSTERIOR, loss, ["bad", "good"])


@pytest.mark.parametrize("posterior", [[[0.5, 0.6]], [[np.nan, 1]], [[1.5, -0.5]], [[1.0]]])
def test_rejects_invalid_probabilities(posterior):
    with pytest.raises(bk.InputError, match="probabilities"):
        bk.decide(posterior, LOSS, ["bad", "good"])


@pytest.mark.parametrize("names", [("good", "bad"), ("Good", "Bad"), ("p(good)", "p(bad)")])
def test_matches_probabilities_by_name(names):
    row = dict(zip(names, [0.99, 0.01], strict=True))
    for probabilities in (row, pd.Series(row), pd.DataFrame([row]), pl.DataFrame([row])):
        assert np.ravel(bk.decide(probabilities, LOSS, ["bad", "good"])).tolist() == ["lend"]


@pytest.mark.parametrize("names", [["good", "baad"], ["prob_good", "prob_bad"]])
def test_rejects_probability_columns_that_contradict_the_order_of_classes(names):
    frame = pd.DataFrame([[0.99, 0.01]], columns=names)
    with pytest.raises(bk.InputError, match="would be read as another class"):
        bk.decide(frame, LOSS, ["bad", "good"])
    assert bk.decide(frame, LOSS, ["good", "bad"]).tolist() == ["lend"]


def test_reads_unnamed_probability_columns_in_the_order_of_classes():
    for frame_type in (pd.DataFrame, pl.DataFrame):
        assert bk.decide(frame_type(np.array([[0.9, 0.1]])), None, [1, 0]).tolist() == [1]


def test_selects_among_many_actions_in_batches(monkeypatch):
    monkeypatch.setattr("bayeskit.decision.risk._MAX_RISKS_PER_BATCH", 10_000)
    guesses = np.linspace(0, 1, 201)
    loss = {i: {"no": g**2, "yes": (1 - g) ** 2} for i, g in enumerate(guesses.tolist())}
    actions = bk.decide(np.c_[1 - guesses, guesses], loss, ["no", "yes"])
    assert actions.tolist() == list(range(201))  # under squared error, the best guess is the truth

import json
import pickle
import tracemalloc
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayeskit as bk
from bayeskit.data.streams import lazy_frame
from bayeskit.data.table import to_table
from bayeskit.decision.loss import parse_loss
from bayeskit.decision.risk import to_loss_matrix

CLASSES = ["bad", "good"]
LOSS = {
    "lend": {"good": 0, "bad": "0.6*amount"},
    "refuse": {"good": "margin", "bad": 0},
    "review": 90,
}
POLARS_LOSS = LOSS | {"lend": {"good": 0, "bad": pl.col("amount") * 0.6}}
CSV = "action,good,bad\nlend,0,0.6*amount\nrefuse,margin,0\nreview,90,90\n"
BOTH_FORMS = pytest.mark.parametrize("loss", [LOSS, POLARS_LOSS], ids=["text", "polars"])


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    is_bad = rng.random(300) < 0.3
    return pl.DataFrame(
        {
            "score": rng.normal(is_bad, 1),
            "amount": rng.integers(100, 2000, 300),
            "margin": rng.uniform(20, 400, 300),
            "outcome": np.where(is_bad, "bad", "good"),
        }
    )


@pytest.fixture(scope="module")
def model(loans):
    return bk.NaiveBayes().fit(loans["score", "outcome"], "outcome")


def compute_expected_risks(model, loans):
    bad, good = model.predict_proba(loans).T
    amount, margin = loans["amount", "margin"].to_numpy().T
    return np.c_[0.6 * amount * bad, margin * good, np.full(len(loans), 90)]


def evaluate_cell(cell, rows):
    table = to_table(rows)
    losses = to_loss_matrix({"act": cell}, ["c"], table)
    return losses.compute_risks(np.ones((table.n_rows, 1)))[:, 0].tolist()


@BOTH_FORMS
@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.lazy(),
        lambda frame: frame.to_dicts(),
        lambda frame: frame.to_dict(as_series=False),
        lambda frame: pd.DataFrame(frame.to_dict(as_series=False)),
        lambda frame: frame.with_columns(pl.col("amount").cast(pl.String)),
    ],
    ids=["polars", "lazy", "records", "dict", "pandas", "strings"],
)
def test_risks_and_decisions_follow_each_row(model, loans, loss, convert, monkeypatch):
    monkeypatch.setattr(lazy_frame, "CHUNK_CELLS", 256)
    expected = compute_expected_risks(model, loans)
    assert model.risk(convert(loans), loss) == pytest.approx(expected)
    decisions = model.decide(convert(loans), loss).tolist()
    assert decisions == [[*LOSS][index] for index in expected.argmin(axis=1)]
    assert set(decisions) == set(LOSS)


def test_all_loss_formats_give_same_risks(model, loans, tmp_path):
    (tmp_path / "loss.csv").write_text(CSV)
    (tmp_path / "comma.csv").write_text(CSV.replace(",", ";").replace("0.6", "0,6"))
    (tmp_path / "loss.json").write_text(json.dumps(LOSS))
    frame = pd.read_csv(tmp_path / "loss.csv")
    frame.to_excel(tmp_path / "loss.xlsx", index=False)
    pickled = pickle.loads(pickle.dumps(parse_loss(POLARS_LOSS, CLASSES)))
    for loss in [*tmp_path.iterdir(), frame, pickled]:
        assert model.risk(loans, loss) == pytest.approx(compute_expected_risks(model, loans))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["60%", "0", "10%*amount"], [0.6, 0, 20]),
        (["$1,200", "($5)", "amount + $5"], [1200, -5, 205]),
        (["1.200,50", "0,5", "0,5*amount"], [1200.5, 0.5, 100]),
        (["2,50 €", "0", "amount - 2,50 €"], [2.5, 0, 197.5]),
        ([*map(str, range(40)), "=amount"], [*range(40), 200]),
    ],
)
def test_reads_formatted_numbers_beside_formulas(cells, expected, tmp_path):
    path = tmp_path / "loss.csv"
    path.write_text("action;c\n" + "".join(f"a{i};{cell}\n" for i, cell in enumerate(cells)))
    losses = to_loss_matrix(path, ["c"], to_table({"amount": 200}))
    assert losses.evaluate_row(0).matrix[:, 0] == pytest.approx(expected)


def test_reads_accounting_negatives_as_gains(tmp_path):
    (path := tmp_path / "loss.csv").write_text("action,c\na,(5)\nb,7-\nd,2k\n")
    assert parse_loss(path, ["c"]).matrix[:, 0].tolist() == [-5, -7, 2000]


@pytest.mark.parametrize(
    ("cell", "advice"), [('"1,500"', "without a thousands separator"), ("5%", "Use one unit$")]
)
def test_advice_for_a_loss_file_names_no_parameter_of_read_table(cell, advice, tmp_path):
    (path := tmp_path / "loss.csv").write_text(f"action,c\na,2\nb,{cell}\n")
    with pytest.raises(bk.InputError, match=f"line 3, column 'c': .*{advice}"):
        parse_loss(path, ["c"])


def test_rejects_ambiguous_point_in_semicolon_file(tmp_path):
    (tmp_path / "loss.csv").write_text("action;c\na;amount+1.500\n")
    with pytest.raises(bk.InputError, match=r"loss\.csv .* may mean 1\.5 or 1500"):
        to_loss_matrix(tmp_path / "loss.csv", ["c"], to_table({"amount": 200}))


@pytest.mark.parametrize(
    "name", ["loan amount", "贷款金额", "a-b", "cost (€)", "2027", "^a$", "x]"]
)
def test_cell_may_be_any_column_name(name):
    rows = {"a": [10], "b": [1], name: [7]}
    assert evaluate_cell(name, rows) == [7]
    assert evaluate_cell(f"2*[{name.replace(']', ']]')}]", rows) == [14]


def test_exact_column_name_precedes_similar_ones():
    frame = pl.DataFrame({"net pay": [1], "Net Pay": [2], "netpay": [3], "Gross\npay": [4]})
    cells = ["net pay", "Net Pay", "NETPAY", "1*gross pay"]
    assert [evaluate_cell(cell, frame)[0] for cell in cells] == [1, 2, 3, 4]


def test_array_columns_take_names_of_features(loans):
    model = bk.NaiveBayes().fit(loans, "outcome")
    rows = loans.drop("outcome").to_numpy()
    assert model.risk(rows, LOSS) == pytest.approx(compute_expected_risks(model, loans))


def test_unnamed_columns_are_referenced_by_index():
    assert evaluate_cell("2*[1]", np.array([[3, 4]])) == [8]
    assert evaluate_cell("1", np.array([[3, 4]])) == [1]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("0.6*amout", "names the column 'amout'.*Did you mean 'amount'"),
        (pl.col("amout") * 2, "names the column 'amout'.*Did you mean 'amount'"),
        ("2*net-margin", r"write \[net-margin\]"),
        ("1/(amount-2)", r"row 1 \(counting from 0\), amount = 2.0: the loss of 'act' is inf"),
        ((pl.col("amount") - 2).sqrt(), "row 0 .* is undefined"),
        ("start", "row 0 .*, column 'start': '2027-01-01' is not a number"),
        (pl.col("start"), "has type Date"),
        (pl.col("segment") * 2, "row 0 .*, column 'segment': 'gold' is not a number"),
        (pl.col("segment").dt.day(), "cannot be computed"),
        (pl.all(), "without a selector"),
        (pl.col("amount") / pl.col("amount").mean(), "its own row alone"),
        (pl.col("amount").shift(), "its own row alone"),
        (pl.col("amount").drop_nulls(), "its own row alone"),
        (pl.len(), "its own row alone"),
        ({"c": np.ones(2)}, "not ndarray. For a loss in each row, add a column"),
        ({"c": pl.Series([1.0, 2.0])}, "not Series"),
        (lambda row: 1, "not function"),
    ],
)
def test_rejects_invalid_cell(cell, message):
    rows = {"amount": [1, 2], "net-margin": 3, "start": date(2027, 1, 1), "segment": "gold"}
    frame = pl.DataFrame(rows)
    with pytest.raises(bk.InputError, match=message):
        evaluate_cell(cell, frame)


@BOTH_FORMS
@pytest.mark.parametrize(
    ("amount", "message"),
    [(None, " is missing"), (np.nan, " is missing"), (np.inf, " holds inf"), ("ten", ": 'ten' is")],
)
def test_invalid_amount_error_names_row(model, loss, amount, message):
    rows = {"score": [0, 0, 0], "amount": [1, 2, amount], "margin": [1, 1, 1]}
    for method in (model.risk, model.decide):
        with pytest.raises(bk.InputError, match=rf"row 2 \(.*\), column 'amount'{message}"):
            method(rows, loss)


def test_min_does_not_hide_infinite_amount():
    with pytest.raises(bk.InputError, match="holds inf"):
        evaluate_cell("min(amount, 5)", {"amount": np.inf})


@BOTH_FORMS
def test_applies_model_read_options_to_loss_columns(loss, tmp_path):
    (tmp_path / "rows.csv").write_text("x;y\nu;good\nu;bad\n")
    scan = bk.scan_table(tmp_path / "rows.csv", missing=[-999], decimal=",")
    model = bk.NaiveBayes().fit(scan, "y")
    [risks] = model.risk({"x": "u", "amount": "1.000", "margin": 4}, loss)
    assert risks == pytest.approx([300, 2, 90])
    with pytest.raises(bk.InputError, match="'amount' is missing"):
        model.risk({"x": "u", "amount": -999, "margin": 4}, loss)


@pytest.mark.parametrize(
    "convert", [dict, pl.DataFrame, lambda rows: pd.DataFrame(rows).convert_dtypes()]
)
def test_polars_expression_reads_labels_dates_and_nulls(convert):
    dates = [datetime(2027, 1, 5), datetime(2027, 1, 9)]
    columns = {"tier": ["1", "2"], "region": ["NA", "EU"], "price": ["$5", "$1,200"]}
    rows = convert(columns | {"start": dates, "fee": [None, 3]})
    assert evaluate_cell((pl.col("region") == "NA") + pl.col("price") * 2, rows) == [11, 2400]
    assert evaluate_cell(pl.col("fee").fill_null(0).is_in([3]), rows) == [0, 1]
    assert evaluate_cell(pl.when(pl.col("tier") == "1").then(5).otherwise(1), rows) == [5, 1]
    assert evaluate_cell(pl.col("start").dt.day(), rows) == [5, 9]
    assert evaluate_cell(pl.col("fee").fill_null(1), rows) == [1, 3]
    assert evaluate_cell(pl.col("fee").fill_null(0).map_elements(abs, pl.Int64), rows) == [0, 3]
    assert evaluate_cell(pl.lit(4), rows) == [4, 4]


@BOTH_FORMS
def test_empty_table_has_no_decisions(model, loans, loss):
    assert model.risk(loans.clear(), loss).shape == (0, 3)
    assert model.decide(loans.clear(), loss).shape == (0,)


def test_decide_takes_rows_beside_probabilities(model, loans):
    posterior = model.predict_proba(loans)
    assert (bk.decide(posterior, LOSS, CLASSES, loans) == model.decide(loans, LOSS)).all()
    assert bk.decide([0.5, 0.5], {"a": "1/3", "b": pl.lit(0.3)}, CLASSES) == "b"
    with pytest.raises(bk.InputError, match="X has 1 row, but probabilities has 300"):
        bk.decide(posterior, LOSS, CLASSES, loans[0])
    with pytest.raises(bk.InputError, match="no row with a column 'amount'"):
        bk.decide(posterior, LOSS, CLASSES)


@BOTH_FORMS
def test_costs_are_losses_of_selected_rows(loans, loss):
    rows, actions, classes = np.array([7, 3, 3, 9]), np.array([0, 1, 2, 0]), np.array([0, 1, 0, 1])
    losses = to_loss_matrix(loss, CLASSES, to_table(loans)).take_rows(slice(1, None))
    expected = [0.6 * loans["amount"][8], loans["margin"][4], 90, 0]
    assert losses.take_rows(rows).compute_costs(actions, classes) == pytest.approx(expected)


def test_many_actions_do_not_allocate_rows_times_actions():
    demand = np.arange(100_000) % 100
    loss = {stock: f"max(demand - {stock}, {stock} - demand)" for stock in range(100)}
    tracemalloc.start()
    actions = bk.decide(np.ones((len(demand), 1)), loss, ["c"], {"demand": demand})
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (actions == demand).all()
    assert peak_bytes < 8 * len(demand) * len(loss) / 2


@BOTH_FORMS
def test_network_decides_by_row(loss, loans, tmp_path):
    network = bk.fit_network({"score": ["outcome"], "outcome": []}, loans["score", "outcome"])
    bad, good = network.predict_proba(loans, "outcome").T
    expected = np.c_[0.6 * loans["amount"] * bad, loans["margin"] * good, np.full(300, 90)]
    loans.write_csv(tmp_path / "loans.csv")
    for rows in (loans, bk.scan_table(tmp_path / "loans.csv")):
        assert network.risk(rows, "outcome", loss) == pytest.approx(expected)
        decisions = network.decide(rows, "outcome", loss)
        assert decisions.tolist() == [[*LOSS][index] for index in expected.argmin(axis=1)]


@BOTH_FORMS
def test_decisions_are_independent_of_batches(model, loans, loss):
    repeated = loans[np.arange(90_000) % 300]
    assert (model.decide(repeated, loss) == np.tile(model.decide(loans, loss), 300)).all()
    with pytest.raises(bk.InputError, match="row 90000 "):
        model.decide(pl.concat([repeated, loans.clear(1)]), loss)


@BOTH_FORMS
def test_dask_partitions_match_frame(model, loans, loss):
    dask = pytest.importorskip("dask.dataframe")
    partitioned = dask.from_pandas(pd.DataFrame(loans.to_dict(as_series=False)), npartitions=3)
    assert np.asarray(model.risk(partitioned, loss)) == pytest.approx(model.risk(loans, loss))
    assert (np.asarray(model.decide(partitioned, loss)) == model.decide(loans, loss)).all()


def test_explanation_substitutes_row_values():
    model = bk.NaiveBayes(alpha=0).fit({"x": list("uuuu")}, ["good", "good", "good", "bad"])
    row = {"x": "u", "amount": 1000, "margin": -40, "<b>": 5}
    loss = LOSS | {"review": "(amount - margin)/2 - ([<b>] + 1)", "wait": pl.col("margin").abs()}
    explanation = model.explain(row, loss)
    assert explanation.risks == {"lend": 150, "refuse": -30, "review": 514, "wait": 40}
    assert explanation.decision == "refuse"
    assert {
        "L(lend, bad) = 0.6 × amount = 0.6 × 1000 = 600",
        "L(refuse, good) = margin = -40",
        "L(review, c) = (amount − margin)/2 − (<b> + 1) = (1000 − (-40))/2 − (5 + 1) = 514",
        "L(wait, c) = f(margin = -40) = 40",
    } <= set(map(str.strip, explanation.to_text().splitlines()))
    assert "<b>" not in explanation.to_html()

from pathlib import Path

import pytest

import bayeskit as bk


@pytest.fixture
def textbook_model(command):
    command("fit lihang_4_1.csv --target Y -o model")


def test_matches_li_hang_example(command, textbook_model):
    line = "explain model --given X1=2 --given x2=S"
    assert all(fraction in command(line).out for fraction in ("28/459", "5/153", "28/43"))
    assert "后验概率最大的类别为“-1”" in command(f"{line} --lang zh").out
    assert r"\frac{28}{43}" in command(f"{line} --format latex").out
    explanation = command(f"{line} --json").json
    assert explanation["exact"]["posterior"] == {"-1": "28/43", "1": "15/43"}
    assert (explanation["prediction"], explanation["joint"]["1"]) == (-1, 5 / 153)


def test_omitted_columns_are_missing(command, textbook_model):
    explanation = command("explain model --given X2=S --json").json
    assert (explanation["blank"], [*explanation["value_of_information"]]) == (["X1"], ["X1"])
    assert command("explain model --json").json["exact"]["posterior"]["1"] == "10/17"


def test_explains_file_row_with_loss(command, loans):
    model, result = (
        bk.load("model"),
        command("explain model loans.csv --row 3 --loss loss.csv --json"),
    )
    assert [*result.json["risks"].values()] == pytest.approx(model.risk(loans[2], "loss.csv")[0])
    assert result.json["decision"] == model.decide(loans[2], "loss.csv")[0]


def test_parses_values_with_training_read_options(command):
    Path("t.csv").write_text(
        "code;pay;y\nNA;1.200,5;a\n007;2.500,5;b\nNA;1.300,5;a\n007;2.400,5;b\n"
    )
    command("fit t.csv --target y --missing none --decimal , -o model")
    explanation = command("explain model --given code=NA --given pay=1.250 --json").json
    assert explanation["values"] == {"code": "NA", "pay": 1250}


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("model --given X3=1", "names no column; the columns are 'X1', 'X2'"),
        ("model --given X1", "COL=VALUE"),
        ("model --given X1=1 --given X1=2", "twice"),
        ("model lihang_4_1.csv", "has 15 rows: pick one with --row"),
        ("model lihang_4_1.csv --row 16", "has 15 rows"),
        ("model --row 1", "name the table"),
        ("model lihang_4_1.csv --given X1=1", "not both"),
        ("model --format pdf", "format must be"),
        ("sprinkler.bif", "use bayeskit query"),
    ],
)
def test_rejects_invalid_options(command, textbook_model, line, error):
    command(f"explain {line}", error=error)


def test_accepts_gbk_file_and_full_width_input(command):
    Path("瓜.csv").write_bytes(Path("watermelon3.0.csv").read_text("utf-8-sig").encode("gbk"))
    command("fit 瓜.csv --target 好瓜 --alpha 0 --set ddof=1 --set var_prior=0 -o model")
    steps = command("explain model 瓜.csv --row 1 --lang 中文").out
    assert all(phrase in steps for phrase in ("0.0523787", "/(N_c − 1)", "类别为“是”"))
    given = "--given 色泽＝青绿，根蒂=蜷缩、密度＝０．６９７ --given 敲声=浊响"
    values = command(f"explain model {given} --json").json["values"]
    assert values == {"色泽": "青绿", "根蒂": "蜷缩", "敲声": "浊响", "密度": 0.697}


def test_does_not_split_known_label_with_comma(command):
    Path("t.csv").write_text('a,b,y\n"x,b=1",u,p\nz,v,q\n"x,b=1",v,p\n')
    command("fit t.csv --target y -o model")
    assert command("explain model --given a=x,b=1 --json").json["values"] == {"a": "x,b=1"}


@pytest.mark.slow
@pytest.mark.parametrize("table", ["watermelon4.0.csv", "watermelon2.0a.csv"])
def test_explains_mixture_fit(command, table):
    command(f"cluster {table} -k 2 --save mixture")
    steps = bk.load("mixture").explain(bk.read_table(table), language="zh")
    assert command(f"explain mixture {table} --lang zh").out == f"{steps}\n"
    command("explain mixture", error="name the table that it was fitted to")


def test_omitted_column_is_no_evidence_although_a_blank_is(command):
    rows = [
        f"{'' if i % 4 == 0 else 'pq'[i % 3 % 2]},{'uv'[i % 5 % 2]},{int(i % 4 == 0)}"
        for i in range(200)
    ]
    Path("t.csv").write_text("\n".join(["grade,noise,y", *rows]))
    command("fit t.csv --target y -o model")
    line = "explain model --given noise=u"
    assert command(f"{line} --json").json["posterior"]["1"] == pytest.approx(0.25, abs=0.02)
    assert command(f"{line} --given grade= --json").json["posterior"]["1"] > 0.9
    assert "summed out: grade" in command(line).out
    assert "so no evidence: grade = r" in command(f"{line} --given grade=r").out
    posterior = command(f"{line} --json").json["posterior"]["1"]
    assert f"{posterior:.1%}" in command("draw model --given noise=u -o -").out

"""Input that has a plausible wrong reading, and the advice in its errors."""

import pytest

import bayeskit as bk

ROWS = "".join(f"r{i},{i}.5,x\n" for i in range(14))


@pytest.mark.parametrize("units", [",-,", ",,-", ",[-],", ",—,", ",/,"])
def test_skips_unit_row_with_single_dash(read, units):
    with pytest.warns(bk.BayeskitWarning, match="line 2 was left out as a row of units"):
        table = read(f"id,a,b\n{units}\n{ROWS}")
    assert table.equals(read(f"id,a,b\n{ROWS}"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\n-\n1\n2\n", [None, 1, 2]),
        ("a,b\n-,\n1,x\n-,y\n", [None, 1, None]),
        ("a,b\n/,\n/x,1\n", ["/", "/x"]),
    ],
)
def test_keeps_single_dash_that_is_data(read, text, expected):
    assert read(text)["a"].to_list() == expected


@pytest.mark.parametrize("unit", ["元", " 元", "元/台", "台", "瓶"])
def test_rejects_gbk_amounts_that_are_valid_utf8(read, unit):
    content = f"name,price\na,\nb,12{unit}\nc,15{unit}\n".encode("gbk")
    with pytest.raises(bk.InputError, match=f"line 3, column 'price'.*'12{unit}' in GBK"):
        read(content)
    assert read(content, encoding="gbk")["price"][1] == f"12{unit}"
    assert read(content, encoding="utf-8")["price"][1].encode() == f"12{unit}".encode("gbk")


@pytest.mark.parametrize("label", ["12元", "12м", "12µ", "12Б"])
def test_accepts_utf8_units(read, label):
    assert read(f"name,size\na,{label}\n")["size"].to_list() == [label]


@pytest.mark.parametrize(
    "cells", [["0.5", "1.5", "5%", "2.5"] * 3, [*(f"{i}.5" for i in range(11)), "x"]]
)
def test_frame_error_advises_parameter_of_model(cells):
    table, classes = {"a": cells}, [0, 1] * 6
    with pytest.raises(bk.InputError, match="categorical=") as caught:
        bk.NaiveBayes().fit(table, classes)
    assert "labels=" not in str(caught.value)
    assert "missing=" not in str(caught.value)
    assert bk.NaiveBayes(categorical=["a"]).fit(table, classes).kinds_ == {"a": "categorical"}


@pytest.mark.parametrize(
    ("cells", "advice"), [(["1,234"], "convert it to a number$"), (["5%", "6"], "Use one unit$")]
)
def test_prediction_error_advises_no_parameter(cells, advice):
    model = bk.NaiveBayes().fit({"a": [0.5, 1.5, 2.5, 3.5]}, [0, 0, 1, 1])
    with pytest.raises(bk.InputError, match=advice):
        model.predict({"a": cells})


@pytest.mark.parametrize(
    "text",
    ["the, and, of\n", '[\n"the",\n"and",\n"of"\n]', "的，了，是", "the\t9\nof\t7\n", "a b c " * 4],
)
def test_rejects_stop_word_file_with_separators(tmp_path, text):
    (path := tmp_path / "words.txt").write_text(text)
    with pytest.raises(bk.InputError, match="one stop word or phrase on each line"):
        bk.TextOptions(stop_words=path)


def test_accepts_punctuation_as_stop_words(tmp_path):
    (path := tmp_path / "words.txt").write_text(",\n，\n;\nof course\n")
    assert set(bk.TextOptions(stop_words=path).stop_words) == {",", "，", ";", "of course"}


def test_detects_encoding_of_json_loss(tmp_path):
    (path := tmp_path / "loss.json").write_text(
        '{"购买": {"好瓜": 0, "坏瓜": 5}, "不买": 1}', "gbk"
    )
    table = {"a": ["x", "y"]}
    model = bk.NaiveBayes(alpha=0.01).fit(table, ["好瓜", "坏瓜"])
    with pytest.warns(bk.BayeskitWarning, match="gb18030"):
        assert model.decide(table, path).tolist() == ["购买", "不买"]

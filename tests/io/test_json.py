import json

import pytest

from bayeskit._runtime.exceptions import InputError


def test_reads_keys_as_columns(read):
    text = '{"n": 1, "x": "a ", "ok": true}\n\n{"y": 1.234, "n": "2", "x": null}\n{"y": NaN}\n'
    expected = {"n": [1, 2, None], "x": ["a", None, None], "ok": [True, None, None]}
    for decimal in (None, ","):
        table = read(text, decimal=decimal)
        assert table.to_dict(as_series=False) == expected | {"y": [None, 1.234, None]}


def test_rejects_nested_value_only_if_requested(read):
    text = '{"n": 1}\n\n{"n": 2, "tags": ["a"]}\n'
    assert read(text, columns=["n"]).rows() == [(1,), (2,)]
    with pytest.raises(InputError, match="line 3, column 'tags': a cell holds a list"):
        read(text)


@pytest.mark.parametrize(
    "line", ['{"n": 1,}', '[{"n": 1}]', '{"n": "\\ud800"}', "[" * 100_000], ids=len
)
def test_reports_invalid_line(read, line):
    with pytest.raises(InputError, match=r"line 2: .* is not a JSON object"):
        read('{"n": 1}\n' + line, "t.jsonl")


@pytest.mark.parametrize("ascii_only", [True, False])
def test_uniform_line_parser_matches_decoder(read, monkeypatch, ascii_only):
    texts = ["瓜", 'a "b"', "back\\", "\\n", "null", "", None, "😀", "x, y}", 1.5, True]
    records = [
        {"名.": text, "n": i * 10**17, "x": i / 8, "ok": i > 3} for i, text in enumerate(texts)
    ]
    text = "".join(json.dumps(record, ensure_ascii=ascii_only) + "\n" for record in records)
    expected = read(text)
    monkeypatch.setattr("bayeskit.io.formats.json._MIN_PATTERN_LINES", 1)
    with pytest.raises(InputError, match=r"line 12: .* surrogate"):
        read(
            text
            + json.dumps(records[0] | {"名.": "?"}, ensure_ascii=ascii_only).replace("?", "\\ud800")
        )
    monkeypatch.setattr("bayeskit.io.formats.json._decode_lines", None)
    assert read(text + " ").equals(expected)


def test_merges_keys_across_batches(read, monkeypatch):
    monkeypatch.setattr("bayeskit.io.formats.json._BATCH_CHARACTERS", 1)
    table = read('{"a": 1}\n{"b": 2}\n{"a": 3}\n{"c": 4}\n')
    assert table.rows() == [(1, None, None), (None, 2, None), (3, None, None), (None, None, 4)]


@pytest.mark.parametrize("indent", [None, 2])
def test_reads_array_of_records(read, monkeypatch, indent):
    monkeypatch.setattr("bayeskit.io.formats.json._BATCH_CHARACTERS", 30)
    records = [{"n": i, "x": "},\n{😀]", "ok": i > 2, "y": i / 4 or None} for i in range(9)]
    assert read(json.dumps(records, indent=indent), "t.json").to_dicts() == records


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "is empty"),
        ('[{"n": 1},\n5]', "line 2: .* not an object"),
        ('[{"n": 1},\n{"n": 2}', "line 2: .* final ']'"),
        ('[{"n": 1},\n{"n": 2}]\n[{"n": 3}]', "line 2: .* final ']'"),
        ('[{"n": 1},\n{"n": "\\ud800"}]', "line 2: .* surrogate"),
        ('[{"n": 1},\n{"n": 1}, {"n": [2]}]', "line 2, record 3, column 'n'"),
    ],
)
def test_rejects_invalid_array(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "t.json")

from pathlib import Path

import pytest

import bayeskit as bk


def test_copies_table_by_name(command):
    command("example watermelon3.0 lihang_4_1.csv --copy new")
    assert sorted(path.name for path in Path("new").iterdir()) == [
        "lihang_4_1.csv",
        "watermelon3.0.csv",
    ]
    assert bk.read_table("new/watermelon3.0.csv").equals(bk.read_example("watermelon3.0"))
    Path("play_tennis.csv").write_text("mine")
    command("example play_tennis", error="already exists")
    command("example melon", error="'watermelon4.0'")
    with pytest.raises(bk.InputError, match="no example 'sprinkler'"):
        bk.read_example("sprinkler")


def test_textbook_tables_match_public_data(shared):
    for file in shared.glob("textbook/*.csv"):
        assert bk.read_example(file.name).equals(bk.read_table(file))

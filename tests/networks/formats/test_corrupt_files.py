"""A damaged file gives an error with its line, or a valid network: never a crash or a hang."""

import io
import random
import re
import time

import numpy as np
import pytest

import bayeskit as bk

pytestmark = pytest.mark.filterwarnings("ignore:.*rounding does not explain")

FRAGMENTS = [*'{}()[];,|:="<>&%#\\\n 019-.是', "", "//", "/*", "nan", "1e999", "9" * 9, "default"]


def try_read_network(read, text):
    """Return the network, or None after an InputError that names a line of `text`."""
    try:
        return read(text)
    except bk.InputError as error:
        message = str(error)
    line = re.match(r"the input, line (\d+): .+\Z", message)
    assert line, message
    assert 1 <= int(line[1]) <= text.count("\n") + 1
    return None


def assert_mutations_are_caught(read, text, n):
    rng = random.Random(0)
    for _ in range(n):
        start, other = rng.randrange(len(text)), rng.randrange(len(text))
        fragment = rng.choice([rng.choice(FRAGMENTS), text[other : other + rng.randrange(40)]])
        mutated = text[:start] + fragment + text[start + rng.choice([0, 1, 1, 20]) :]
        if net := try_read_network(read, mutated):
            assert all(np.allclose(np.sum(table, axis=-1), 1) for table in net.tables.values())


@pytest.fixture
def text(farm, extension, tmp_path):
    farm.write(path := tmp_path / f"farm.{extension}")
    return path.read_text().rstrip()


@pytest.mark.slow
def test_truncated_file_gives_error_or_valid_network(read, text, extension):
    # UAI has no terminator: a file that ends after its tables is valid, but has no names.
    end = text.index("\n\n#") - 1 if extension == "uai" else len(text)
    assert not any(try_read_network(read, text[:length]) for length in range(end))


@pytest.mark.slow
def test_mutated_file_gives_error_or_valid_network(read, text):
    assert_mutations_are_caught(read, text, 400)


def test_mutated_public_file_gives_error_or_valid_network(read, shared):
    for path in sorted(shared.glob("networks/wild/*")):
        if path.stat().st_size < 5000:
            assert_mutations_are_caught(read, path.read_text("latin-1"), 60)


@pytest.mark.parametrize(
    "opening",
    [
        "",
        "network n {",
        "node a { states = (",
        "net {} potential (a) { data = ",
        "belief ",
        "BAYES ",
        "<BIF>",
    ],
)
def test_long_runs_take_linear_time(read, opening):
    started = time.process_time()
    for run in ["(", "{", '"', '"\\', "/* ", "<a>", "<!--", "<?", " ", "\n", "9"]:
        assert not try_read_network(read, opening + run * 30_000)
    assert time.process_time() - started < 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("BAYES 1 3 1 1 0\n3\n0.2\n0.3\nhalf", "line 5: expected a number, not 'half'"),
        (
            'BAYES 1 3 1 1 0\n3\n0.5\n0.5\n\n# variable and states: "a" "x" "y" "z";',
            "line 4: expected 1 more number, not the end",
        ),
        (
            "variable a {type discrete [2] {x, y};}\nprobability (a) {\ntable 0.5,\nhalf;}",
            "line 4: expected a number, not 'half'",
        ),
    ],
)
def test_reports_line_of_error_in_long_number_list(text, message):
    with pytest.raises(bk.InputError, match=message):
        bk.read_network(io.BytesIO(text.encode()))

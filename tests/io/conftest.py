import pytest

from bayeskit.io.reader import read_table


@pytest.fixture
def read(tmp_path):
    """Return a function that writes text or bytes to a file and calls `read_table` on it."""

    def read(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read

import sys
from pathlib import Path

import pytest

import bayeskit as bk


@pytest.mark.slow
@pytest.mark.parametrize("name", ["net.svg", "net.PNG", "net.pdf", "net.dot", "net.html"])
def test_output_matches_library(command, name):
    assert command(f"draw sprinkler.bif --given wet=yes -o {name}") == (0, "", "")
    write = bk.report if name.endswith("html") else bk.plot
    write(bk.read_network("sprinkler.bif"), f"expected-{name}", given={"wet": "yes"})
    assert Path(name).read_bytes() == Path(f"expected-{name}").read_bytes()


def test_parses_classifier_evidence_like_training_table(command, loans):
    dot_source = command("draw model --given Income=3e4 --given late_payments=2 --lang zh -o -").out
    given = {"income": 30000, "late_payments": 2}
    assert (
        dot_source == bk.plot(bk.load("model"), given=given, language="zh").render("dot").decode()
    )
    command("draw model --given income=high -o -", error="'high'")
    command("draw model --likelihood guarantor=yes:1,no:2 -o -", error="is for a network")


@pytest.mark.slow
def test_draws_mixture_with_data_rows(command, loans):
    bk.save(bk.LatentClass(n_init=1).fit(loans), "mixture")
    command("draw mixture --data loans.csv --axis age --axis income -o page.html")
    row_count = loans.select("age", "income").drop_nulls().height
    assert f"{row_count} rows are shown" in Path("page.html").read_text("utf-8")
    command("draw mixture --given age=3 -o page.html", error="a mixture takes --data")
    command("draw mixture --axis housing -o page.html", error="there is no 'housing'")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("-o net.jpg", "one of .svg, .png, .pdf, .dot, .gv, .html"),
        ("-o nowhere/net.svg", "its directory does not exist"),
        ("-o link.svg", "is also an input"),
        ("-o net.svg --given wet=damp", "no state 'damp'"),
        ("-o net.svg --data loans.csv", "for a mixture"),
        ("-o net.svg --language fr", "language must be"),
    ],
)
def test_invalid_options_write_no_file(command, options, error):
    Path("link.svg").hardlink_to("sprinkler.bif")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    command(f"draw sprinkler.bif {options}", error=error)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_dot_output_needs_no_optional_dependency(command, monkeypatch):
    for library in ("matplotlib", "pygraphviz"):
        monkeypatch.setitem(sys.modules, library, None)
    command("draw absent.bif -o net.svg", error="pip install '.[plot]'")
    network = Path("sprinkler.bif").read_text()
    assert '"rain" -> "wet"' in command("draw - --no-bars -o -", network).out

import io
import itertools
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest

import bayeskit as bk

HARBOUR = """network harbour { }
variable swell { type discrete [ 2 ] { rough, flat }; }
variable cargo { type discrete [ 2 ] { heavy, light }; }
variable berth { type discrete [ 2 ] { wait, dock }; }
probability ( swell ) { table 0.25, 0.75; }
probability ( cargo ) { table 0.4, 0.6; }
probability ( berth | swell, cargo ) {
  (flat, heavy) 0.3, 0.7;
  (rough, heavy) 0.9, 0.1;
  (flat, light) 0.05, 0.95;
  (rough, light) 0.6, 0.4;
}
"""
HEAD, ROWS = HARBOUR.splitlines()[:7], HARBOUR.splitlines()[7:11]
OLD_XML = """<?XML VERSION="1.0"?><BIF><NETWORK>
<VARIABLE><NAME>a</NAME><TYPE>discrete</TYPE><VALUE>x</VALUE><VALUE>y</VALUE></VARIABLE>
<VARIABLE><NAME>b</NAME><VALUE>x</VALUE><VALUE>y</VALUE></VARIABLE>
<PROBABILITY><FOR>a</FOR><TABLE>.5 .5</TABLE></PROBABILITY>
<PROBABILITY><FOR>b</FOR><GIVEN>a</GIVEN><TABLE>.1 .3 .9 .7</TABLE></PROBABILITY>
</NETWORK></BIF>"""
NET = """net { name = "50% \\"sure\\"; }"; }
discrete node a { states = ("" ""); subtype = interval; state_values = (0 5 inf); }
node b { states = ("x" "y"); position = (1 2); }  % a "comment
potential (a |) { data = (.5 .5); }
potential (b | a) { data = ((.1 .9) % first
  (.3 .7)); }"""
DSC = """belief network "n"
properties { type note = string, "a note"; }
node a { name : "A"; type : discrete[2] = {"x", "y"}; position : (1, 2); }
node b { type = discrete[2] {"x", "y"}; }
probability (a) { .5, .5; }
probability (b | a) { (1): .3, .7; default: .1, .9; }"""
UAI = "c a comment\nBAYES 2 2 2\n2 2 0 1 1 0\n4 .1 .9 .3 .7\n2 .5 .5"
XDSL = """<smile><nodes>
<cpt id="a"><state id="x"/><state id="y"/><state id="z"/>
<probabilities>.2 .3 .5</probabilities></cpt>
<deterministic id="b"><state id="on"/><state id="off"/><parents>a</parents>
<resultingstates>off on on</resultingstates></deterministic>
<noisymax id="c"><state id="high"/><state id="low"/><state id="none"/><parents>a b</parents>
<strengths>1 2 0 0 1</strengths>
<parameters>.5 .3 .2 .1 .2 .7 0 0 1  .4 .4 .2 0 0 1  .05 .15 .8</parameters></noisymax>
</nodes></smile>"""


def assert_harbour(net):
    assert net.query("berth")["wait"] == pytest.approx(117 / 400)
    assert net.query("swell", {"berth": "wait"})["rough"] == pytest.approx(8 / 13)


def test_reads_bif_rows_in_any_order(read, tmp_path):
    for rows in itertools.permutations(ROWS):
        assert_harbour(net := read("\n".join([*HEAD, *rows, "}"])))
        net.write(tmp_path / "harbour.bif")
        assert_harbour(bk.read_network(tmp_path / "harbour.bif"))


@pytest.mark.parametrize(
    "lines",
    [
        [*HEAD, "default 0.3 0.7;", *ROWS[1:], "}"],
        [*HEAD, "table .9 .6 .3 .05 /* dock: */ .1 .4 .7 .95; // by state", "}"],
        [*HEAD, "property source = http://example.org;", 'property "a; }";', *ROWS, "}"],
        [*HEAD[4:], *ROWS, "}", *HEAD[1:4]],
    ],
)
def test_reads_bif_variants(read, lines):
    assert_harbour(read("\n".join(lines)))


ENTRIES = (
    "<ENTRY><VALUE>y</VALUE><TABLE>.3 .7</TABLE></ENTRY><DEFAULT><TABLE>.1 .9</TABLE></DEFAULT>"
)


@pytest.mark.parametrize(
    "text",
    [OLD_XML, OLD_XML.replace("<TABLE>.1 .3 .9 .7</TABLE>", ENTRIES), NET, DSC, UAI],
    ids=range(5),
)
def test_reads_same_network_in_each_dialect(read, text):
    tables = [table.tolist() for table in read(text).tables.values()]
    assert tables == [[0.5, 0.5], [[0.1, 0.9], [0.3, 0.7]]]


def test_reads_unnamed_states(read):
    assert read(NET).states["a"] == ["0 - 5", "5 - inf"]
    assert read(UAI).states == {"0": ["0", "1"], "1": ["0", "1"]}


def test_reads_deterministic_and_noisy_max_nodes(read):
    tables = read(XDSL).tables
    assert tables["b"].tolist() == [[0, 1], [1, 0], [1, 0]]
    a, b = [[0, 0, 1], [0.5, 0.3, 0.2], [0.1, 0.2, 0.7]], [[0.4, 0.4, 0.2], [0, 0, 1]]
    expected = np.zeros((3, 2, 3))
    for i, j, x, y, leak in np.ndindex(3, 2, 3, 3, 3):
        expected[i, j, min(x, y, leak)] += a[i][x] * b[j][y] * [0.05, 0.15, 0.8][leak]
    np.testing.assert_allclose(tables["c"], expected, atol=1e-15)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_reads_each_encoding(encoding):
    text = HARBOUR.replace("rough", "agitée").replace("light", "légère").replace("\n", "\r\n")
    is_guess = encoding == "cp1252"
    with pytest.warns(bk.BayeskitWarning, match="agitée") if is_guess else nullcontext():
        net = bk.read_network(io.BytesIO(text.encode(encoding)))
    assert net.states["cargo"] == ["heavy", "légère"]


def read_declared_state(state, declared, actual, **options):
    text = (
        f'<?xml version="1.0" encoding="{declared}"?><smile version="1.0" id="n"><nodes>'
        f'<cpt id="a"><state id="{state}"/><state id="b"/><probabilities>0.5 0.5</probabilities>'
        "</cpt></nodes></smile>"
    )
    return bk.read_network(io.BytesIO(text.encode(actual)), **options).states["a"][0]


@pytest.mark.filterwarnings("ignore:.*the encoding was guessed")
@pytest.mark.parametrize(
    ("state", "declared", "actual"),
    [
        ("größe", "ISO-8859-1", "latin-1"),
        ("œuf", "ISO-8859-1", "cp1252"),
        ("łąka", "ISO-8859-2", "iso8859-2"),
        ("是", "GBK", "gbk"),
        ("陰", "gb2312", "gbk"),
        ("是", "UTF-16", "utf-16"),
        ("größe", "ISO-8859-1", "utf-8"),
        ("天气", "GBK", "utf-8"),
    ],
)
def test_reads_declared_xml_encoding(state, declared, actual):
    assert read_declared_state(state, declared, actual) == state


@pytest.mark.parametrize("declared", ["ISO-8859-1", "UTF-8", "UTF-16", "base64", "unknown"])
def test_detects_encoding_that_contradicts_xml_declaration(declared):
    with pytest.warns(bk.BayeskitWarning, match="guessed to be gb18030"):
        assert read_declared_state("天气晴朗", declared, "gbk") == "天气晴朗"


def test_encoding_parameter_overrides_xml_declaration():
    assert read_declared_state("mały", "ISO-8859-1", "cp1250", encoding="cp1250") == "mały"


def test_normalizes_unicode(read):
    assert read(HARBOUR.replace("(flat", "(é").replace("flat", "e\u0301")).states["swell"] == [
        "rough",
        "é",
    ]


def test_detects_utf8_despite_split_character(read):
    text = "//".ljust(2**16 - 1, "a") + "是\n" + HARBOUR.replace("dock", "停")
    assert read(text).states["berth"] == ["wait", "停"]


PARSE_ERRORS = [
    (HARBOUR, ROWS[1], "", r"7: .*'berth' has no row for \('rough', 'heavy'\)"),
    (HARBOUR, "(rough, light)", "(flat, light)", "11: .* a second row"),
    (HARBOUR, "(rough, light)", "(calm, light)", "11: .*'calm' in place of one of 'rough'"),
    (HARBOUR, "(rough, light)", "(rough)", "11: .* has 2 parents"),
    (HARBOUR, "0.3, 0.7", "0,3, 0,7", "8: .* a row of 4 numbers"),
    (HARBOUR, "0.3, 0.7", "0.3, O.7", "8: expected a number, not 'O.7'"),
    (HARBOUR, "0.3, 0.7", "0.3, 0.3", "7: .*swell = 'flat', cargo = 'heavy', sums to 0.6"),
    (HARBOUR, "0.3, 0.7", "inf, -inf", "7: .* is negative"),
    (HARBOUR, "0.3, 0.7;", "0.3, 0.7", r"9: expected ';', not '\('"),
    (HARBOUR, ROWS[0], "table 1 1 1 1 0 0 0 0;", "7: .* is given twice"),
    (HARBOUR, "2 ] { wait", "3 ] { wait", "4: 'berth' declares 3 states and lists 2"),
    (HARBOUR, "wait, dock", "wait, wait", "4: 'berth' needs distinct states"),
    (HARBOUR, "wait, dock", '"wait, dock', "4: .* a quote that is never closed"),
    (HARBOUR, "variable berth", "variable cargo", "4: .* declared twice"),
    (HARBOUR, HEAD[5], HEAD[4], "6: .*'swell' has a second table"),
    (HARBOUR, HEAD[5], "", "3: .*'cargo' has no table"),
    (HARBOUR, "| swell", "| tide", "7: .*'tide' is never declared"),
    (HARBOUR, "cargo ) { table", "cargo | berth ) { default", "[67]: the arcs make a cycle"),
    (HARBOUR, "0.4;\n}", "0.4;", "11: .* the end of the file"),
    (HARBOUR, HARBOUR, "a,b\n1,2", "1: this is in no format for networks"),
    (NET, "data = (.5 .5);", "", "4: .* has 0 numbers and needs 2"),
    (NET, "(.5 .5)", "1", "4: .* has 1 number and needs 2"),
    (NET, "(.5 .5)", "half", "4: expected a number, not 'half'"),
    (NET, "(a |)", "(a b)", r"4: expected '\)'"),
    (NET, "node b", "continuous node b", "3: the continuous node 'b' cannot have states"),
    (NET, "discrete node", "discrete decision", "2: this is an influence diagram"),
    (DSC, "(1):", "(2):", "6: .*'2' in place of one of '0', '1'"),
    (DSC, "(1):", "function: max; (1):", "6: a table given by a function"),
    (UAI, "2 .5 .5", "2 .5 .5 .5", "5: expected the end of the file"),
    (UAI, "2 2 0 1", "2 2 0 2", "3: a scope needs variables from 0 to 1"),
    (UAI, "BAYES 2 2", "BAYES 2 999999999", "2: the file is too short"),
    (UAI, "2 .5 .5", '2 .5 .5\n# variable and states: "a" "x" "y";', "6: 1 of 2 variables"),
    (OLD_XML, "<BIF>", '<!DOCTYPE BIF [<!ENTITY e "x">]><BIF>', "1: the XML entity 'e'"),
    (OLD_XML, "<BIF>", '<!DOCTYPE BIF SYSTEM "absent.dtd"><BIF>&e;', "1: the XML entity 'e'"),
    (OLD_XML, "</BIF>", "<NETWORK/></BIF>", "1: <bif> needs one <network>, and has 2"),
    (OLD_XML, "<NAME>b", "<NAME>b<i/>", "3: <name> holds <i>"),
    (XDSL, "off on on", "off on up", "4: .* results in 'up'"),
    (XDSL, "1 2 0 0 1", "1 1 0 0 1", "6: .* strengths"),
    (XDSL, ".5 .3 .2", ".9 -.1 .2", "6: .* not distributions"),
    (XDSL, "noisymax", "noisyadder", "6: 'c' is a noisyadder node"),
    (XDSL, "</nodes>", "</nodes><dynamic/>", "9: this is a dynamic network"),
]


@pytest.mark.parametrize(
    ("text", "old", "new", "message"), PARSE_ERRORS, ids=range(len(PARSE_ERRORS))
)
def test_parse_errors_report_line(read, text, old, new, message):
    with pytest.raises(bk.InputError, match=f"^the input, line {message}"):
        read(text.replace(old, new))


def test_default_row_respects_memory_limit(read):
    names = [f"p{i}" for i in range(41)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a b }}; }}\n" for name in names)
    with pytest.raises(bk.TooLarge, match="line 42: building the table of 'p0', with 40 parents"):
        read(text + f"probability ({' '.join(names)}) {{ default 1 0; }}")


def test_reading_imports_no_frame_library(tmp_path):
    (tmp_path / "harbour.bif").write_text(HARBOUR)
    script = "import sys, bayeskit as bk; bk.read_network('harbour.bif'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert not {"polars", "sklearn", "chardet"} & {*modules.split()}


def test_warns_of_unexplained_noisy_max_parameters(read):
    with pytest.warns(bk.BayeskitWarning, match=r"line 6: row 6 .* of 'c' sums to 0\.981"):
        read(XDSL.replace(".05 .15 .8<", ".001 .18 .8<"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rough, flat", "“rough”, “flat”", "line 2: .* Line 2 has '“'"),
        ("heavy, light", "heavy，light", "line 3: .* Line 3 has '，'"),
        ("0.6, 0.4;", "0.6, 0.4；", "line 12: .* Line 11 has '；'"),
    ],
)
def test_error_names_non_ascii_punctuation(read, old, new, message):
    with pytest.raises(bk.InputError, match=message):
        read(HARBOUR.replace(old, new))


def test_reads_curly_quotes_inside_a_quoted_name(read):
    assert read(HARBOUR.replace("rough", '"“rough”"')).states["swell"] == ["“rough”", "flat"]

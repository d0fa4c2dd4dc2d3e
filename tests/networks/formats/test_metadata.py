import pickle
import random
import warnings
from copy import replace
from xml.etree import ElementTree

import pytest

import bayeskit as bk
from bayeskit.networks.metadata import NetworkMetadata, NodeMetadata
from bayeskit.serialization import archive

FRAGMENTS = [*"\"'\\\n<>&;{}()%#=:|n 是", "//", "/*", "\\n", "]]>", "&amp;", "\nnode a b\n"]


def build_metadata(text):
    variables = {
        name: NodeMetadata(label=f"L{text}L", comment=f"{text}C", position=(i, -7), size=(80, 30))
        for i, name in enumerate(["crop", "soil", "rain"])
    }
    return NetworkMetadata(name=f"N{text}N", comment=f"{text}D", variables=variables)


def write_and_collect_warnings(net, path):
    with warnings.catch_warnings(record=True, action="always") as caught:
        net.write(path)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize("suffix", ["bif", "xmlbif", "net", "xdsl"])
def test_round_trip_keeps_any_text(farm, suffix, tmp_path):
    generator = random.Random(0)
    for _ in range(60):
        metadata = build_metadata("".join(generator.choices(FRAGMENTS, k=5)).lstrip())
        farm.replace_metadata(metadata).write(path := tmp_path / f"farm.{suffix}")
        assert bk.read_network(path).metadata == metadata


def test_dsc_keeps_labels_and_positions(farm, tmp_path):
    net = farm.replace_metadata(build_metadata('a "b"; c'))
    [message] = write_and_collect_warnings(net, path := tmp_path / "farm.dsc")
    assert "comments, sizes, which the format cannot hold" in message
    variables = {
        name: replace(node, comment="", size=None) for name, node in net.metadata.variables.items()
    }
    assert bk.read_network(path).metadata == replace(net.metadata, comment="", variables=variables)


def test_network_without_metadata_gains_none(farm, extension, tmp_path):
    farm.write(path := tmp_path / f"farm.{extension}")
    assert bk.read_network(path).metadata == NetworkMetadata()


def test_xdsl_keeps_genie_extension(shared, tmp_path):
    def list_elements(path):
        genie = ElementTree.parse(path).find("extensions/genie")
        return [(e.tag, e.attrib, (e.text or "").strip()) for e in genie.iter()][1:]

    source = shared / "networks/wild/genie_animals.xdsl"
    [message] = write_and_collect_warnings(bk.read_network(source), path := tmp_path / "a.xdsl")
    assert list_elements(path) == list_elements(source)
    assert "'deterministic node type'" in message
    assert "cannot hold" not in message


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        ("bif", "styles, text boxes,"),
        ("net", "sizes, styles, text boxes,"),
        ("uai", "name, labels, comments, positions, sizes, styles, text boxes,"),
    ],
)
def test_one_warning_lists_all_omissions(shared, suffix, expected, tmp_path):
    net = bk.read_network(shared / "networks/wild/genie_animals.xdsl")
    [message] = write_and_collect_warnings(net, tmp_path / f"animals.{suffix}")
    assert f"the network's {expected}" in message
    assert "numsamples" in message


@pytest.mark.parametrize(
    ("filename", "name", "variable", "label", "position"),
    [
        ("javabayes_dog.bif", "Dog_Problem", "light_on", "", (73, 165)),
        ("csc242_dog_problem.xml", "Dog-Problem", "dog-out", "", (155, 165)),
        ("unbbayes_asia.net", "Chest-clinic", "X", "Positive X-ray?", (27, 404)),
        ("samiam_cancer.net", "", "D", "D: Coma", (147, -256)),
        ("genie_alarm.xdsl", "Alarm", "node_0", "HISTORY", (30, 543)),
    ],
)
def test_reads_metadata_of_other_programs(shared, filename, name, variable, label, position):
    metadata = bk.read_network(shared / "networks/wild" / filename).metadata
    node = metadata.variables[variable]
    assert (metadata.name, node.label, node.position) == (name, label, position)


def test_records_unread_properties(read):
    net = read("""net { HR_Grid = "1"; } % a note
        node a { states = ("x" "y"); state_values = (1 2); position = (left); }
        potential (a) { data = (1 0); experience = (5); }""")
    assert net.metadata.unread == (
        "source comments",
        "HR_Grid",
        "position",
        "state_values",
        "experience",
    )


def test_warns_of_control_characters(farm, tmp_path):
    net = farm.replace_metadata(NetworkMetadata(name="a\x01b"))
    with pytest.warns(bk.BayeskitWarning, match="control characters"):
        net.write(path := tmp_path / "farm.xmlbif")
    assert bk.read_network(path).metadata.name == "ab"


def test_survives_saving_pickling_updating_and_merging(shared, tmp_path):
    net = bk.read_network(shared / "networks/wild/genie_animals.xdsl")
    rows = net.sample(20, random_state=0)
    fitted = bk.fit_network(net, rows).replace_metadata(net.metadata)
    bk.save(fitted, path := tmp_path / "animals.model")
    copies = bk.load(path), pickle.loads(pickle.dumps(fitted)), fitted.updated(rows)
    for network in (*copies, bk.merge([fitted, fitted])):
        assert network.metadata == net.metadata


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: NodeMetadata(label=3), "label must be a str"),
        (lambda net: NodeMetadata(position=(1, "2")), "position must be a pair of integers"),
        (lambda net: NodeMetadata(style={'font.a="b" c': "d"}), "style takes keys"),
        (lambda net: NetworkMetadata(variables={"crop": "x"}), "must be a NodeMetadata"),
        (lambda net: net.replace_metadata({"name": "x"}), "must be a NetworkMetadata"),
        (
            lambda net: net.replace_metadata(NetworkMetadata(variables={"crops": NodeMetadata()})),
            "Did you mean 'crop'",
        ),
    ],
)
def test_rejects_invalid_metadata(farm, call, message):
    with pytest.raises(bk.InputError, match=message):
        call(farm)


def test_load_rejects_invalid_metadata(farm, tmp_path):
    bk.save(farm.replace_metadata(build_metadata("x")), path := tmp_path / "farm.model")
    with archive.open_archive(path) as (header, arrays):
        header["metadata"]["variables"]["crop"]["position"] = [1, "two"]
    archive.write_archive(path, header, arrays)
    with pytest.raises(bk.InputError, match=r"damaged .* position must be a pair of integers"):
        bk.load(path)

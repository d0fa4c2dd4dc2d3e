import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayeskit as bk
from bayeskit.networks.network import assemble_network
from tests.networks.enumeration import create_random_network, enumerate_joint
from tests.networks.noisy_networks import create_diagnosis_network, create_noisy_pair


@pytest.fixture
def garden():
    nodes = {
        "rain": bk.NodeMetadata(label="Rain", comment="Since noon", position=(40, 20)),
        "wet": bk.NodeMetadata(label="Wet grass", position=(120, 90)),
    }
    return bk.Network(
        {"rain": ["no", "yes"], "hose": [0, 1, 2], "wet": ["no", "yes"]},
        {"wet": ["rain", "hose"]},
        {
            "rain": [0.8, 0.2],
            "hose": [0.5, 0.3, 0.2],
            "wet": [[[1, 0], [0.5, 0.5], [0.2, 0.8]], [[0.3, 0.7], [0.1, 0.9], [0, 1]]],
        },
        bk.NetworkMetadata(name="Garden", variables=nodes),
    )


def expand_tables(net):
    return assemble_network(net.indexed.expand_tables(net.indexed.distributions))


def compute_joint(net, variables):
    return enumerate_joint(expand_tables(net), variables, {})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_replace_table_reads_shuffled_frame(seed):
    net, rng = create_random_network(seed), np.random.default_rng(seed)
    for name, table in net.tables.items():
        uniform = net.replace_table(name, np.full(table.shape, 1 / table.shape[-1]))
        frame = net.table(name).sample(fraction=1, shuffle=True, seed=seed)
        frame = frame[rng.permutation(frame.columns).tolist()].with_columns(note=pl.lit("x"))
        indexed_frame = frame.to_pandas().set_index([*net.parents[name], "note"])
        for value in (frame, frame.to_pandas(), indexed_frame):
            assert np.array_equal(uniform.replace_table(name, value).tables[name], table)


def test_replace_table_takes_constructor_forms(garden):
    by_state = garden.replace_table("RAIN", {"yes": 0.4, "no": 0.6})
    assert by_state.tables["rain"].tolist() == [0.6, 0.4]
    assert garden.tables["rain"].tolist() == [0.8, 0.2]
    index = pd.MultiIndex.from_product([["yes", "no"], [0, 1, 2]])
    frame = pd.DataFrame({"yes": np.arange(6) / 10, "no": 1 - np.arange(6) / 10}, index)
    assert garden.replace_table("wet", frame).tables["wet"][0, 1, 1] == 0.4
    noisy = bk.NoisyOr({"rain": 0.7, "hose": 0.5}, active_state={"hose": 2})
    assert garden.replace_table("wet", noisy).tables["wet"] == noisy


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda frame: frame.drop("hose"), "has no column 'hose'"),
        (lambda frame: frame.rename({"p(yes)": "p(yse)"}), r"Did you mean 'p\(yse\)'"),
        (lambda frame: frame.with_columns(pl.lit(0).alias("p(damp)")), "names no state"),
        (lambda frame: frame.head(5), "no row for rain = 'yes', hose = 2"),
        (lambda frame: frame.head(0), "no row for rain = 'no', hose = 0"),
        (lambda frame: frame.vstack(frame[1]), "row index 6: .* also in row index 1"),
        (lambda frame: frame.with_columns(rain=pl.lit("yess")), "Did you mean 'yes'"),
        (lambda frame: frame.with_columns(rain=None), "'rain': .* not an empty cell"),
        (lambda frame: frame.with_columns(pl.lit(None).alias("p(no)")), "is missing"),
        (lambda frame: frame.with_columns(pl.col("p(no)") * 100), "from 0 to 1"),
        (lambda frame: frame.with_columns(pl.col("p(no)") / 2), "row index 0: .* sum to 0.5"),
    ],
)
def test_replace_table_rejects_invalid_frame(garden, edit, message):
    with pytest.raises(bk.InputError, match=f"the table of 'wet'.*{message}"):
        garden.replace_table("wet", edit(garden.table("wet")))


@pytest.mark.parametrize("seed", range(12))
def test_add_arc_keeps_joint_distribution(seed):
    net, expanded = create_noisy_pair(seed, 6)
    names = sorted(net.states)
    for index, child in enumerate(names):
        for parent in sorted({*names[:index]} - {*net.parents[child]})[:1]:
            net = net.add_arc(parent, child)
            assert net.parents[child][-1] == parent
    assert compute_joint(net, names) == pytest.approx(compute_joint(expanded, names))


@pytest.mark.parametrize("seed", range(12))
def test_remove_arc_keeps_distribution_of_remaining_family(seed):
    net = create_random_network(seed)
    for parent, child in net.arcs:
        edited = net.remove_arc(parent, child)
        family = [*edited.parents[child], child]
        assert edited.arcs == [arc for arc in net.arcs if arc != (parent, child)]
        assert compute_joint(edited, family) == pytest.approx(compute_joint(net, family))


@pytest.mark.parametrize("seed", range(12))
def test_remove_arc_averages_noisy_distribution_over_independent_parent(seed):
    net, expanded = create_noisy_pair(seed, 6)
    for parent, child in net.arcs:
        others = [name for name in net.parents[child] if name != parent]
        if not isinstance(net.tables[child], np.ndarray) and net.d_separated(parent, others):
            edited = net.remove_arc(parent, child)
            axis = net.parents[child].index(parent)
            weights = compute_joint(expanded, [parent])
            expected = np.tensordot(weights, expanded.tables[child], (0, axis))
            assert type(edited.tables[child]) is type(net.tables[child])
            assert expand_tables(edited).tables[child] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore:.*so a noisy distribution without it is approximate")
def test_remove_arc_keeps_probability_of_least_state_of_noisy_child(seed):
    net, expanded = create_noisy_pair(seed, 6)
    for parent, child in net.arcs:
        if not isinstance(net.tables[child], np.ndarray):
            edited = net.remove_arc(parent, child)
            least = net.indexed.get_levels(net.indexed.find_variable(child))[0]
            expected = compute_joint(expanded, [child])[least]
            assert type(edited.tables[child]) is type(net.tables[child])
            assert compute_joint(edited, [child])[least] == pytest.approx(expected)


def test_removing_dependent_cause_keeps_links_and_marginal():
    states = {name: ["no", "yes"] for name in ("flu", "cold", "fever")}
    fever = bk.NoisyOr({"flu": 0.8, "cold": 0.5})
    tables = {"flu": [0.5, 0.5], "cold": np.eye(2), "fever": fever}
    net = bk.Network(states, {"cold": ["flu"], "fever": ["flu", "cold"]}, tables)
    with pytest.warns(bk.BayeskitWarning, match="'cold' depends on other parents of 'fever'"):
        edited = net.remove_variable("cold")
    assert edited.tables["fever"].links == pytest.approx({"flu": 0.8})
    assert edited.query("fever")["yes"] == pytest.approx(0.45)
    exact = net.replace_table("fever", net.table("fever")).remove_variable("cold")
    assert exact.tables["fever"][:, 1] == pytest.approx([0, 0.9])


def test_remove_arc_weights_impossible_configuration_by_marginal(garden):
    edited = garden.replace_table("rain", [1, 0]).remove_arc("hose", "wet")
    assert edited.tables["wet"][1, 0] == pytest.approx(0.5 * 0.3 + 0.3 * 0.1)


@pytest.mark.parametrize("seed", range(6))
def test_remove_variable_conditions_children_on_other_parents(seed):
    net = create_random_network(seed, zeros=0)
    for removed in net.states:
        edited = net.remove_variable(removed)
        assert edited.arcs == [arc for arc in net.arcs if removed not in arc]
        for name, table in edited.tables.items():
            joint = compute_joint(net, [*edited.parents[name], name])
            assert table == pytest.approx(joint / joint.sum(-1, keepdims=True))


def test_edits_do_not_expand_noisy_or():
    net = create_diagnosis_network(0, 80, 1, (80, 80))
    edited = net.remove_variable("d3").add_variable("new", ["no", "yes"]).add_arc("new", "f0")
    assert edited.tables["f0"].links["new"] == 0
    assert edited.query("f0")["yes"] == pytest.approx(net.query("f0")["yes"])
    graded = edited.add_variable("age", ["young", "old"]).add_arc("age", "f0")
    assert graded.tables["f0"].links["age"] == {}
    assert graded.query("f0")["yes"] == pytest.approx(net.query("f0")["yes"])


def test_new_table_may_be_given_with_edit(garden):
    frame = pl.DataFrame({"wet": ["yes", "no"], "p(True)": [0.3, 0.0], "p(False)": [0.7, 1.0]})
    net = garden.add_variable("slip", iter([False, True]), "wet", frame)
    assert net.tables["slip"].tolist() == [[1, 0], [0.7, 0.3]]
    assert net.remove_arc("wet", "slip", [0.9, 0.1]).query("slip")[True] == pytest.approx(0.1)
    net = garden.add_arc("rain", "hose", {"no": [0, 0, 1], "yes": [1, 0, 0]})
    assert net.query("hose")[2] == pytest.approx(0.8)


def test_add_variable_defaults_to_uniform_table_below_its_parents(garden):
    net = garden.add_variable("mud", ["a", "b", "c", "d"], np.array(["wet"]))
    assert net.tables["mud"].tolist() == [[0.25] * 4] * 2
    assert net.metadata.get_node("mud").position == (120, 190)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("add_arc", ("wet", "rain"), "cycle"),
        ("add_arc", ("wet", "wet"), "cycle"),
        ("add_arc", ("rain", "wet"), "already an arc 'rain' → 'wet'"),
        ("remove_arc", ("wet", "rain"), "no arc 'wet' → 'rain'"),
        ("remove_variable", ("rian",), "Did you mean 'rain'"),
        ("add_variable", ("wet", [0, 1]), "already a variable"),
        ("add_variable", (None, [0, 1]), "needs a name"),
        ("add_variable", ("mud", "ab"), "must be a list"),
        ("add_variable", ("mud", [0, 1], {"rain", "wet"}), "need an order"),
        ("add_variable", ("mud", [0, 1], ["wte"]), "no variable 'wte'"),
        ("replace_table", ("wet", [0.5, 0.5]), "has shape"),
    ],
)
def test_rejects_invalid_edit(garden, method, arguments, message):
    with pytest.raises(bk.InputError, match=message):
        getattr(garden, method)(*arguments)


def test_metadata_survives_editing_and_saving(garden, tmp_path):
    node = bk.NodeMetadata(label="泥", comment="Mud", position=(5, 6))
    net = garden.add_variable("mud", ["no", "yes"], metadata=node).add_arc("wet", "mud")
    net = net.remove_variable("rain").replace_table("hose", [1, 0, 0]).remove_arc("hose", "wet")
    expected = {"wet": garden.metadata.get_node("wet"), "mud": node}
    bk.save(net, tmp_path / "net.model")
    for restored in (net, bk.load(tmp_path / "net.model"), pickle.loads(pickle.dumps(net))):
        assert restored.metadata == bk.NetworkMetadata(name="Garden", variables=expected)


def test_edit_drops_counts_of_fitted_network():
    fitted = bk.fit_network({"b": ["a"]}, {"a": ["x", "y"], "b": ["x", "y"]})
    assert fitted.replace_table("a", [0.1, 0.9]).counts is None


def test_metadata_of_genie_file_survives_editing_and_writing(shared, tmp_path):
    original = bk.read_network(shared / "networks/wild/genie_animals.xdsl")
    edited = original.remove_variable("HasShell").add_arc("Environment", "Class")
    with pytest.warns(bk.BayeskitWarning, match="numsamples"):
        edited.write(tmp_path / "a.xdsl")
    expected = {
        name: node for name, node in original.metadata.variables.items() if name != "HasShell"
    }
    assert bk.read_network(tmp_path / "a.xdsl").metadata.variables == expected
    assert expected["WarmBlooded"].label == "Warm Blooded"

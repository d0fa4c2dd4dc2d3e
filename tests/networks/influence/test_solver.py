import tracemalloc
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np
import pytest

import bayeskit as bk
from bayeskit.networks.influence import strategy_search
from tests.networks.influence.diagrams import (
    Enumeration,
    create_oil,
    create_pigs,
    create_random_diagram,
)
from tests.networks.noisy_networks import create_diagnosis_network

SEEDS = range(90)
BINARY = ["yes", "no"]


def choose_evidence(diagram, seed):
    """Fix the first decision in some diagrams, and observe what precedes the other decisions."""
    generator, given = np.random.default_rng(seed), {}
    if seed % 2:
        given[diagram.decisions[0]] = "s1"
    descendants = set(diagram.decisions) - set(given)
    for name in diagram.states:
        if name not in given and descendants.intersection([name, *diagram.parents[name]]):
            descendants.add(name)
        elif name not in given and (draw := generator.random()) < 0.6:
            likelihood = {state: generator.random() for state in diagram.states[name]}
            given[name] = "s0" if draw < 0.3 else likelihood
    return given


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["full", "limited"])
@pytest.mark.parametrize("has_evidence", [False, True])
def test_equals_enumeration_on_random_diagrams(memory, has_evidence):
    for seed in SEEDS:
        diagram = create_random_diagram(seed)
        given = choose_evidence(diagram, seed) if has_evidence else {}
        oracle = Enumeration(diagram, given)
        if not oracle.weights.any():
            with pytest.raises(bk.ImpossibleEvidence):
                diagram.solve(given, memory)
            continue
        solution = diagram.solve(given, memory)
        best = oracle.maximize_full() if memory == "full" else oracle.maximize_limited()
        assert solution.is_optimal
        assert solution.expected_utility == pytest.approx(best, abs=1e-10), seed
        assert oracle.evaluate_solution(solution) == pytest.approx(best, abs=1e-10), seed


@pytest.mark.parametrize("memory", ["full", "limited"])
def test_option_utilities_of_the_first_decision_are_totals(memory):
    for seed in SEEDS[:60]:
        diagram = create_random_diagram(seed)
        oracle, solution = Enumeration(diagram), diagram.solve(memory=memory)
        (first, frame), *later = solution.policies.items()
        masks = [oracle.build_mask(*item) for item in later]
        for index, row in enumerate(frame.iter_rows(named=True)):
            mask = oracle.build_mask(first, frame[index])
            actual = row[f"expected_utility({row[first]})"]
            assert actual == pytest.approx(oracle.evaluate_masks([mask, *masks])), seed
            assert actual == pytest.approx(max([*row.values()][-2:]))


def test_utilities_along_a_long_chain_equal_the_forward_recursion():
    transition, rewards = np.array([[0.99, 0.01], [0.002, 0.998]]), np.array([1, 0.25])
    names = [f"cycle{index}" for index in range(1000)]
    parents = {child: [parent] for parent, child in pairwise(["treat", *names])}
    diagram = bk.InfluenceDiagram(
        dict.fromkeys(["treat", *names], BINARY),
        parents | {f"reward {name}": [name] for name in names},
        dict.fromkeys(names, transition),
        ["treat"],
        {f"reward {name}": rewards for name in names},
    )
    expected = sum(accumulate([transition] * len(names), np.matmul)) @ rewards
    assert diagram.solve().policies["treat"].row(0)[1:] == pytest.approx(expected)


def test_local_search_ends_where_no_single_policy_improves(monkeypatch):
    monkeypatch.setattr(strategy_search, "MAX_EXACT_CELLS", 0)
    monkeypatch.setattr(strategy_search, "_MAX_BLOCK_CELLS", 0)
    local_count = 0
    for seed in SEEDS:
        diagram = create_random_diagram(seed)
        oracle, solution = Enumeration(diagram), diagram.solve(memory="limited")
        local_count += not solution.is_optimal
        assert oracle.evaluate_solution(solution) == pytest.approx(solution.expected_utility)
        if solution.is_optimal:
            assert solution.expected_utility == pytest.approx(oracle.maximize_limited())
        network = solution.to_network()
        masks = {
            name: oracle.broadcast_table(network.tables[name], [*network.parents[name], name])
            for name in diagram.decisions
        }
        for name in masks:
            for mask in oracle.list_masks(name):
                value = oracle.evaluate_masks((masks | {name: mask}).values())
                assert value <= solution.expected_utility + 1e-9, seed
    assert local_count > 20


@pytest.mark.parametrize(("memory", "expected"), [("full", 729.225), ("limited", 726.8121)])
def test_pigs_match_lauritzen_and_nilsson(memory, expected, either_mode):
    solution = create_pigs(3).solve(memory=memory)
    assert solution.expected_utility == pytest.approx(expected, abs=1e-9)
    assert solution.is_optimal


def test_reports_a_local_optimum_when_the_strategies_are_too_many():
    solution = create_pigs(14).solve(memory="limited")
    assert not solution.is_optimal
    assert "only locally optimal" in repr(solution)
    network = solution.to_network()
    costs = sum(100 * network.query(name)["yes"] for name in solution.policies)
    sale = 1000 - 700 * network.query("health14")["ill"]
    assert solution.expected_utility == pytest.approx(sale - costs)


def test_searches_unconnected_parts_separately():
    pigs, arguments = create_pigs(3), [{}, {}, {}, [], {}]
    for index in range(10):
        parents = {name: [f"{p}_{index}" for p in names] for name, names in pigs.parents.items()}
        for position, values in [(0, pigs.states), (1, parents), (2, pigs.tables)]:
            arguments[position] |= {f"{name}_{index}": values[name] for name in values}
        arguments[3] += [f"{name}_{index}" for name in pigs.decisions]
        arguments[4] |= {f"{name}_{index}": table for name, table in pigs.utilities.items()}
    diagram = bk.InfluenceDiagram(*arguments)
    assert diagram.solve().expected_utility == pytest.approx(7292.25)
    solution = diagram.solve(memory="limited")
    assert (solution.expected_utility, solution.is_optimal) == (pytest.approx(7268.121), True)


def test_policy_omits_redundant_and_impossible_observations():
    diagram = create_oil(
        states={"rain": BINARY}, tables={"rain": [0.3, 0.7]}, parents={"test": ["rain"]}
    )
    policies = diagram.solve().policies
    assert policies["test"].rows() == [("yes", pytest.approx(22.5), pytest.approx(20))]
    assert policies["drill"].columns[:3] == ["test", "result", "drill"]
    assert policies["drill"].rows() == [
        ("yes", "closed", "yes", pytest.approx(87.5), 0),
        ("yes", "open", "yes", pytest.approx(11.5 / 0.35), 0),
        ("yes", "diffuse", "no", pytest.approx(-12.5 / 0.41), 0),
        ("no", "none", "yes", pytest.approx(20), 0),
    ]


@pytest.mark.parametrize("memory", ["full", "limited"])
def test_policies_of_a_long_process_list_the_reachable_states(memory):
    stages, wear = range(40), np.eye(50)
    transition = np.stack([np.roll(wear, 1, axis=1), np.tile(wear[0], (50, 1))], axis=1)
    diagram = bk.InfluenceDiagram(
        {f"x{t}": range(50) for t in stages} | {f"d{t}": ["keep", "replace"] for t in stages},
        {f"d{t}": [f"x{t}"] for t in stages}
        | {f"u{t}": [f"x{t}", f"d{t}"] for t in stages}
        | {f"x{t + 1}": [f"x{t}", f"d{t}"] for t in stages[:-1]},
        {f"x{t}": transition if t else wear[0] for t in stages},
        [f"d{t}" for t in stages],
        {f"u{t}": [[-age, -5] for age in range(50)] for t in stages},
    )
    solution = diagram.solve(memory=memory)
    for t in stages:
        assert solution.policies[f"d{t}"][f"x{t}"].to_list() == [*range(t + 1)]


def test_given_decision_is_fixed_and_allows_evidence_on_its_descendants():
    assert create_oil().solve({"test": "no"}).expected_utility == pytest.approx(20)
    solution = create_oil().solve({"test": "yes", "result": "closed"})
    assert solution.expected_utility == pytest.approx(77.5)
    assert [*solution.policies] == ["drill"]
    assert solution.to_network().query("test")["yes"] == 1
    assert create_oil().solve({"test": "no", "drill": "no"}).expected_utility == 0


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"result": "open"}, bk.InputError, "'result' depends on the decision 'test'"),
        ({"test": {"yes": 1, "no": 2}}, bk.InputError, "one option for the decision 'test'"),
        ({"test": "no", "result": "open"}, bk.ImpossibleEvidence, "test = no"),
        ({"oill": "dry"}, bk.InputError, "Did you mean 'oil'"),
    ],
)
def test_rejects_unusable_evidence(given, error, message):
    with pytest.raises(error, match=message):
        create_oil().solve(given)


@pytest.mark.parametrize(("decisions", "expected"), [(["a", "b"], 1), (["b", "a"], 0.5)])
def test_unconnected_decisions_are_taken_in_the_listed_order(decisions, expected):
    diagram = bk.InfluenceDiagram(
        dict.fromkeys(["coin", "a", "b"], BINARY),
        {"a": ["coin"], "prize": ["coin", "b"]},
        {"coin": [0.5, 0.5]},
        decisions,
        {"prize": np.eye(2)},
    )
    solution = diagram.solve()
    assert (solution.expected_utility, [*solution.policies]) == (expected, decisions)


def test_arcs_override_the_listed_order():
    assert [*create_oil(decisions=["drill", "test"]).solve().policies] == ["test", "drill"]


@pytest.mark.parametrize(("scale", "shift"), [(1e300, 0), (1e-300, 0), (1, -1e12), (1, 1e12)])
def test_policies_ignore_the_unit_and_origin_of_utility(scale, shift):
    oil = create_oil()
    utilities = {name: table * scale + shift for name, table in oil.utilities.items()}
    solution = create_oil(utilities=utilities).solve()
    assert solution.expected_utility == pytest.approx(22.5 * scale + 2 * shift, rel=1e-14, abs=0)
    assert solution.policies["drill"]["drill"].to_list() == ["yes", "yes", "no", "yes"]


def test_huge_penalty_does_not_blur_the_other_options():
    diagram = create_oil(
        parents={"ban": ["test", "drill"]}, utilities={"ban": [[0, 0], [-1e300, 0]]}
    )
    assert diagram.solve().expected_utility == pytest.approx(22.5, rel=1e-14)


@pytest.mark.parametrize("utility", [[[0.3, 0.3], [0.1, 0.5]], [[-9, 9], [0, 0]], [[0, 0], [0, 0]]])
def test_tie_goes_to_the_first_option(utility):
    for table in (utility, utility[::-1]):
        diagram = bk.InfluenceDiagram(
            {"x": BINARY, "d": BINARY}, {"u": ["d", "x"]}, {"x": [0.5, 0.5]}, ["d"], {"u": table}
        )
        assert diagram.solve().policies["d"]["d"].item() == "yes"


@pytest.mark.parametrize("memory", ["full", "limited"])
def test_evidence_whose_probability_underflows(memory):
    pigs, findings = create_pigs(2), [f"finding{index}" for index in range(200)]
    diagram = bk.InfluenceDiagram(
        pigs.states | dict.fromkeys(findings, BINARY),
        pigs.parents | {name: ["health0"] for name in findings},
        pigs.tables | {name: [[0.00101, 0.99899], [0.001, 0.999]] for name in findings},
        pigs.decisions,
        pigs.utilities,
    )
    expected = pigs.solve({"health0": {"ill": 1.01**200, "healthy": 1}}, memory)
    solution = diagram.solve(dict.fromkeys(findings, "yes"), memory)
    assert solution.expected_utility == pytest.approx(expected.expected_utility, rel=1e-9)


@pytest.mark.parametrize("memory", ["full", "limited"])
@pytest.mark.parametrize("given", [{}, {"fever": "yes"}, {"fever": "no", "flu": "yes"}])
def test_noisy_or_equals_its_table(memory, given):
    parents = {"fever": ["flu", "cold"], "cough": ["flu", "cold", "smoke"], "treat": ["cough"]}
    parents |= {"absent": ["flu", "cold", "treat"], "wage": ["absent", "smoke"], "fee": ["treat"]}
    links = {"fever": [0.8, 0.4], "cough": [0.5, 0.6, 0.2], "absent": [0.9, 0.3, 0.1]}
    noisy, tables = {}, {}
    for name, values in links.items():
        noisy[name] = bk.NoisyOr(dict(zip(parents[name], values, strict=True)), 0.01, "yes")
        inactive = 0.99 * reduce(np.multiply.outer, [[1 - link, 1] for link in values])
        tables[name] = np.stack([1 - inactive, inactive], axis=-1)

    def create_diagram(distributions):
        return bk.InfluenceDiagram(
            dict.fromkeys(["flu", "cold", "smoke", "treat", *links], BINARY),
            parents,
            {"flu": [0.1, 0.9], "cold": [0.2, 0.8]} | distributions,
            ["smoke", "treat"],
            {"wage": [[-20, -30], [1, 0]], "fee": [1.5, 0]},
        )

    oracle = Enumeration(create_diagram(tables), given)
    solution = create_diagram(noisy).solve(given, memory)
    best = oracle.maximize_full() if memory == "full" else oracle.maximize_limited()
    assert solution.expected_utility == pytest.approx(best)
    assert oracle.evaluate_solution(solution) == pytest.approx(best)


def test_noisy_or_with_many_parents_is_not_expanded():
    causes = [f"cause{index}" for index in range(100)]
    diagram = bk.InfluenceDiagram(
        dict.fromkeys([*causes, "alarm", "stop"], BINARY),
        {"alarm": causes, "stop": ["alarm"], "loss": ["stop", "cause0"]},
        {name: [0.01, 0.99] for name in causes}
        | {"alarm": bk.NoisyOr(dict.fromkeys(causes, 0.9), 0, "yes")},
        ["stop"],
        {"loss": [[-1, -1], [-200, 0]]},
    )
    expected = -(1 - 0.991**100) - 200 * 0.01 * 0.1 * 0.991**99
    assert diagram.solve().expected_utility == pytest.approx(expected)


def test_accepts_constants_and_parts_without_influence():
    constants = [f"constant{index}" for index in range(70)]
    diagram = create_oil(
        states={"idle": BINARY, "forced": ["go"]} | {name: ["on"] for name in constants},
        tables={name: [1] for name in constants},
        parents={"idle": ["oil"], "forced": constants},
        decisions=["forced", "test", "drill", "idle"],
        utilities={"grant": 5},
    )
    solution = diagram.solve()
    assert solution.expected_utility == pytest.approx(27.5)
    assert solution.policies["forced"].rows() == [("go", pytest.approx(27.5))]
    assert solution.policies["idle"].rows() == [("yes", 0, 0)]


def test_refuses_a_huge_policy_before_allocating():
    diagram = create_pigs(40)
    tracemalloc.start()
    with pytest.raises(bk.TooLarge, match=r"'treat39', over 79 observations.*memory='limited'"):
        diagram.solve()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6


def test_refuses_a_network_of_huge_treewidth():
    cells = [f"{row},{column}" for row in range(40) for column in range(40)]
    parents = {
        cell: [cells[i - 1]] * (i % 40 > 0) + [cells[i - 40]] * (i >= 40)
        for i, cell in enumerate(cells)
    }
    diagram = bk.InfluenceDiagram(
        dict.fromkeys([*cells, "d"], BINARY),
        parents | {"u": ["d", cells[-1]]},
        {cell: np.full([2] * (len(parents[cell]) + 1), 0.5) for cell in cells},
        ["d"],
        {"u": np.eye(2)},
    )
    with pytest.raises(bk.TooLarge, match="the tables for an exact solution"):
        diagram.solve()


def test_ignores_unobserved_findings_of_a_large_diagnosis_network():
    net = create_diagnosis_network(0, 120, 300, (15, 20))
    given, cause = {"f0": "yes", "f1": "yes", "f2": "no"}, net.parents["f0"][0]
    diagram = bk.InfluenceDiagram(
        net.states | {"treat": ["no", "yes"]},
        net.parents | {"treat": ["f3"], "loss": ["treat", cause]},
        net.tables,
        ["treat"],
        {"loss": [[0, -10], [-1, -1]]},
    )
    joint = np.reshape([*net.query(["f3", cause], given).values()], (2, 2))
    expected = (joint @ diagram.utilities["loss"].T).max(axis=1).sum()
    assert diagram.solve(given).expected_utility == pytest.approx(expected)

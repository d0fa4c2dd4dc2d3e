import numpy as np
import pytest

import bayeskit as bk
from bayeskit.inference import gibbs_blocks, proposal
from tests.networks.enumeration import (
    create_random_evidence,
    create_random_network,
    enumerate_joint,
)
from tests.networks.noisy_networks import expand_network

pytestmark = pytest.mark.filterwarnings("error::bayeskit.BayeskitWarning")


@pytest.fixture(params=["exact", "learned"])
def _proposal(request, monkeypatch):
    if request.param == "learned":
        monkeypatch.setattr(gibbs_blocks, "MAX_EXACT_COMPONENT_CELLS", 0)


def create_rare_cause_network(seed, cause_count, finding_count, log_prior_range, leak):
    """Return a noisy-OR network, and the evidence that every finding is positive."""
    rng = np.random.default_rng(seed)
    causes = [f"d{i}" for i in range(cause_count)]
    priors = 10 ** rng.uniform(*log_prior_range, cause_count)
    tables = {name: [1 - prior, prior] for name, prior in zip(causes, priors, strict=True)}
    parents = {}
    for name in (f"f{i}" for i in range(finding_count)):
        parents[name] = rng.choice(causes, rng.integers(5, 9), replace=False).tolist()
        tables[name] = bk.NoisyOr({cause: rng.uniform(0.2, 0.9) for cause in parents[name]}, leak)
    network = bk.Network({name: ["no", "yes"] for name in tables}, parents, tables)
    return network, dict.fromkeys(parents, "yes")


@pytest.mark.slow
@pytest.mark.usefixtures("_proposal")
@pytest.mark.parametrize("is_expanded", [False, True])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "shape",
    [(12, 4, (-6, -4.5), 0.05), (30, 8, (-4, -2), 0.01), (30, 6, (-4, -2), 0)],
    ids=["leak_or_cause", "rival_causes", "no_leak"],
)
def test_rare_causes_are_within_standard_errors(shape, seed, is_expanded):
    network, given = create_rare_cause_network(seed, *shape)
    expected = network.marginals(given)
    network = expand_network(network) if is_expanded else network
    for name, estimate in network.marginals(given, "weighting", random_state=seed).items():
        standard_error = estimate.standard_errors["yes"]
        assert standard_error < 0.025
        assert estimate["yes"] == pytest.approx(expected[name]["yes"], abs=5 * standard_error)


@pytest.mark.slow
@pytest.mark.usefixtures("_proposal")
def test_standard_errors_match_spread_of_repeated_runs():
    network, given = create_rare_cause_network(0, 12, 4, (-6, -4.5), 0.05)
    expected = max(network.marginals(given).values(), key=lambda each: min(each.values()))
    runs = [
        network.query(expected.name, given, "weighting", n=10_000, random_state=seed)
        for seed in range(25)
    ]
    scores = [(run["yes"] - expected["yes"]) / run.standard_errors["yes"] for run in runs]
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("seed", range(12))
def test_learned_tables_with_zeros_match_enumeration(seed, monkeypatch):
    def reject_prior(*arguments, evaluate_prior=proposal._evaluate_prior):
        prior, weight_ratio = evaluate_prior(*arguments)
        return prior, weight_ratio if prior.is_exact else np.inf

    monkeypatch.setattr(gibbs_blocks, "MAX_EXACT_COMPONENT_CELLS", 0)
    monkeypatch.setattr(proposal, "_evaluate_prior", reject_prior)
    network = create_random_network(seed)
    given = create_random_evidence(network, seed) | {"v6": "s0"}
    if not (total := enumerate_joint(network, [], given)):
        with pytest.raises(bk.ImpossibleEvidence):
            network.marginals(given, "weighting")
        return
    for name, estimate in network.marginals(given, "weighting", n=20_000, random_state=0).items():
        errors = np.abs([*estimate.values()] - enumerate_joint(network, [name], given) / total)
        assert (errors <= 5 * np.array([*estimate.standard_errors.values()]) + 1e-12).all()

"""Forward sampling beside bnlearn, and Gibbs sampling beside pyAgrum."""

import numpy as np
lazy import pyagrum

from benchmarks import external_peers
from benchmarks.harness import Job, TimedResult
from benchmarks.inference import load_network

PEER_SECONDS = 3


def make_forward_job(name, row_count, target):
    """Make a job that draws rows, and compares the frequency of each variable's first state."""
    network, _ = load_network(name)
    peer_output = external_peers.run_bnlearn(
        "sample.R",
        external_peers.SHARED_DATA_DIRECTORY / f"networks/standard/{name}.bif.gz",
        row_count,
    )
    return Job(
        f"{name}, draw {row_count:,} rows",
        lambda: network.sample(row_count, random_state=0),
        {}
        if peer_output is None
        else {"bnlearn": lambda: TimedResult(peer_output[0], peer_output[1:])},
        target,
        lambda frame: [(column.to_physical() == 0).mean() for column in frame],
        tolerance=4 / np.sqrt(row_count),
    )


def make_gibbs_job(name, evidence):
    """Make a job that must come within 0.02 of the exact marginals. The peer gets a fixed time."""
    network, peer_network = load_network(name)

    def run():
        return network.marginals(evidence, "gibbs", random_state=0)

    def run_peer():
        engine = pyagrum.GibbsSampling(peer_network)
        engine.setEvidence(evidence)
        engine.setEpsilon(1e-12)
        engine.setMinEpsilonRate(1e-12)
        engine.setMaxTime(PEER_SECONDS)
        engine.makeInference()
        return TimedResult(engine.currentTime())

    exact, estimated = (
        [p for marginal in marginals.values() for p in marginal.values()]
        for marginals in (network.marginals(evidence), run())
    )
    np.testing.assert_allclose(estimated, exact, atol=0.02)
    peers = {"pyAgrum": run_peer} if peer_network else {}
    return Job(f"{name}, all marginals by Gibbs", run, peers, target=10, tolerance=None)


def generate_sampling_jobs():
    """Yield forward sampling on three networks, and Gibbs sampling on one."""
    yield make_forward_job("alarm", 1_000_000, target=3)
    yield make_forward_job("pigs", 100_000, target=2)
    yield make_forward_job("barley", 200_000, target=2)
    yield make_gibbs_job("alarm", {"BP": "LOW", "HRBP": "HIGH"})


GROUPS = {"sampling": generate_sampling_jobs}

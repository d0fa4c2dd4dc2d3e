"""Learning a network's tables beside pyAgrum, from rows with missing values."""

import warnings

import numpy as np
import polars as pl
lazy import pyagrum

import bayeskit as bk
from benchmarks.harness import Job
from benchmarks.inference import load_network

EM_STEP_COUNT = 5


def sample_with_missing_values(network, row_count, missing_rate):
    """Sample rows, and remove each cell with probability `missing_rate`."""
    frame, rng = network.sample(row_count, random_state=0), np.random.default_rng(0)
    return frame.with_columns(
        pl.when(pl.Series(rng.random(row_count) >= missing_rate)).then(name)
        for name in frame.columns
    )


def create_pyagrum_learner(peer_network, frame):
    """Create pyAgrum's parameter learner, with two threads and Laplace smoothing."""
    learner = pyagrum.BNLearner(
        frame.cast(pl.String).fill_null("?").to_pandas(), peer_network, ["?"]
    )
    learner.setNumberOfThreads(2)
    learner.useSmoothingPrior(1)
    return learner


def make_em_job(name, missing_rate, row_count=20_000, peer_row_count=300):
    """Make an EM job. Our time includes encoding and planning; pyAgrum's is of its steps alone."""
    network, peer_network = load_network(name)
    frame = sample_with_missing_values(network, row_count, missing_rate)
    learner = peer_network and create_pyagrum_learner(peer_network, frame[:peer_row_count])

    def run():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", bk.BayeskitWarning)
            return bk.fit_network(network, frame, max_iter=EM_STEP_COUNT, tol=0)

    def run_peer():
        learner.useEMWithDiffCriterion(1e-12, 0)
        learner.EMsetMaxIter(EM_STEP_COUNT)
        return learner.learnParameters(peer_network.dag())

    return Job(
        f"{name}, {EM_STEP_COUNT} EM steps on {row_count:,} rows, {missing_rate:.0%} blank",
        run,
        {"pyAgrum": run_peer} if peer_network else {},
        target=100,
        tolerance=None,
        peer_fraction=peer_row_count / row_count,
    )


def generate_em_jobs():
    """Yield EM on a small and on a large network."""
    yield make_em_job("alarm", 0.2)
    yield make_em_job("andes", 0.02, peer_row_count=30)


GROUPS = {"network_em": generate_em_jobs}

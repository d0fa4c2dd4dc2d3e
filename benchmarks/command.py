"""The command beside a peer's script, each timed as a whole process from file to file.

The column of peak memory does not cover child processes: see `benchmarks.scale`.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

import bayeskit as bk
from benchmarks import inputs
from benchmarks.external_peers import SHARED_DATA_DIRECTORY
from benchmarks.harness import Job
from benchmarks.inference import TOLERANCE, sample_leaf_evidence
from benchmarks.mixtures import make_clusters

PEER_DIRECTORY = Path(__file__).parent / "peers"
SKLEARN = "pandas + scikit-learn"
SKLEARN_SETTINGS = {
    "nb": ["--set", "prior_alpha=0", "--set", "var_prior=0"],
    "gaussian": ["--set", "prior_alpha=0", "--set", "shrinkage=0"],
}
CLASS_COUNT = 5


def run_python(*arguments):
    """Run a new interpreter, and return its output."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def create_command(*arguments):
    """Create a function that runs a subcommand."""
    return partial(run_python, "-m", "bayeskit", *arguments)


def create_sklearn_peers(*arguments):
    """Create the peers of a job that scikit-learn's script performs."""
    return {SKLEARN: partial(run_python, PEER_DIRECTORY / "sklearn_command.py", *arguments)}


def read_probabilities(path):
    """Return the probabilities of the first rows of a file of predictions."""
    return pl.read_csv(path, n_rows=1_000)[:, -CLASS_COUNT:].to_numpy()


def generate_classifier_jobs(name, model_name, table, target=2):
    """Yield `fit` and `predict` on the file `table`, beside scikit-learn if it has the model."""
    model, peer_model = table.with_name("model"), table.with_name("peer_model")
    output, peer_output = table.with_name("output.csv"), table.with_name("peer_output.csv")
    settings = SKLEARN_SETTINGS.get(model_name, [])
    yield Job(
        f"{name}, fit",
        create_command(
            "fit", table, "--target", "class", "--model", model_name, *settings, "-o", model
        ),
        create_sklearn_peers("fit", model_name, table, peer_model) if settings else {},
        target,
        tolerance=None,  # the predictions are compared
    )
    yield Job(
        f"{name}, predict",
        create_command("predict", model, table, "-o", output),
        create_sklearn_peers("predict", peer_model, table, peer_output) if settings else {},
        target,
        lambda _: read_probabilities(output),
        lambda _: read_probabilities(peer_output),
        tolerance=1e-4,
    )


def generate_table_jobs():
    """Yield classifiers and a mixture, on CSV and Parquet files."""
    with tempfile.TemporaryDirectory() as directory:
        csv, parquet = Path(directory) / "table.csv", Path(directory) / "table.parquet"
        for size, row_count, target in ("1,000", 1_000, 1), ("1M", 1_000_000, 2):
            pl.from_pandas(inputs.make_mixed_frame(row_count, 10)).write_csv(csv)
            yield from generate_classifier_jobs(f"naive Bayes, CSV, {size} × 20", "nb", csv, target)
        for model_name in "weighted", "tan", "aode":
            yield from generate_classifier_jobs(f"{model_name}, CSV, 1M × 20", model_name, csv)

        X, y = inputs.make_gaussian(1_000_000, 50, CLASS_COUNT)
        pl.DataFrame(X).with_columns(pl.Series("class", y)).write_parquet(parquet)
        yield from generate_classifier_jobs("Gaussian NB, Parquet, 1M × 50", "nb", parquet)
        yield from generate_classifier_jobs(
            "full covariance, Parquet, 1M × 50", "gaussian", parquet
        )

        pl.DataFrame(make_clusters(200_000, 16, 8, separation=10)[0]).write_parquet(parquet)
        yield Job(
            "cluster, Parquet, 200k × 16, 8 components",
            create_command("cluster", parquet, "-k", 8, "-o", csv),
            create_sklearn_peers("cluster", 8, parquet, csv),
            tolerance=None,
        )


def make_query_job(name, directory):
    """Make a job that reads a BIF file and prints all marginals."""
    compressed = SHARED_DATA_DIRECTORY / f"networks/standard/{name}.bif.gz"
    path = directory / f"{name}.bif"
    path.write_bytes(gzip.decompress(compressed.read_bytes()))
    network = bk.read_network(path)
    evidence = sample_leaf_evidence(network, 1).row(0, named=True)
    findings = [f"{variable}={state}" for variable, state in evidence.items()]
    unobserved = sorted(network.states.keys() - evidence.keys())

    def extract_marginals(to_list, output):
        marginals = json.loads(output)
        return np.concatenate([to_list(marginals[variable]) for variable in unobserved])

    run_peer = partial(run_python, PEER_DIRECTORY / "pyagrum_query.py", path, *findings)
    return Job(
        f"query, all marginals of {name}",
        create_command("query", path, "--json", *(f"--given={each}" for each in findings)),
        {"pyAgrum": run_peer} if find_spec("pyagrum") else {},
        1,
        partial(extract_marginals, lambda marginal: [*marginal.values()]),
        partial(extract_marginals, list),
        TOLERANCE,
    )


def generate_network_jobs():
    """Yield queries of standard networks, and a structure search."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for network_name in "alarm", "andes", "barley", "munin":
            yield make_query_job(network_name, directory)
        table = directory / "table.csv"
        bk.read_network(directory / "alarm.bif").sample(20_000, random_state=0).write_csv(table)
        command = create_command("learn", table, "-o", directory / "learned.bif")
        yield Job("learn, 20,000 rows of alarm", command, {})


GROUPS = {"table_commands": generate_table_jobs, "network_commands": generate_network_jobs}

"""Reading and writing networks, beside pyAgrum."""

import gzip
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

lazy import pyagrum

import bayeskit as bk
from benchmarks.external_peers import SHARED_DATA_DIRECTORY
from benchmarks.harness import Job
from benchmarks.inference import load_network
from benchmarks.network_shapes import generate_shape_jobs


def make_read_job(path):
    """Make a job in which both sides read one file, and must find as many variables and arcs."""
    peers = {}
    if find_spec("pyagrum"):
        peers["pyAgrum"] = partial(pyagrum.loadBN, str(path))
    return Job(
        f"read {path.name}",
        partial(bk.read_network, path),
        peers,
        extract=lambda network: [len(network), len(network.arcs)],
        extract_peer=lambda network: [network.size(), network.sizeArcs()],
    )


def make_write_job(network, peer_network, path):
    """Make a job that writes a network. Our time includes syncing to disk; pyAgrum's does not."""
    peers = {}
    if peer_network:
        peers["pyAgrum"] = partial(pyagrum.saveBN, peer_network, str(path.with_stem("theirs")))
    return Job(f"write {path.name}", partial(network.write, path), peers, tolerance=None)


def generate_file_jobs():
    """Yield reads of standard networks, and writes in three formats."""
    with tempfile.TemporaryDirectory() as directory:
        for name in ("asia", "alarm", "munin", "mildew", "barley", "diabetes"):
            compressed = (SHARED_DATA_DIRECTORY / f"networks/standard/{name}.bif.gz").read_bytes()
            (path := Path(directory, f"{name}.bif")).write_bytes(gzip.decompress(compressed))
            yield make_read_job(path)
        network, peer_network = load_network("munin")
        yield make_write_job(network, peer_network, Path(directory, "munin.bif"))
        for extension in ("bifxml", "net"):
            yield make_write_job(
                network, peer_network, path := Path(directory, f"munin.{extension}")
            )
            yield make_read_job(path)


GROUPS = {"network_files": generate_file_jobs, "network_shapes": generate_shape_jobs}

"""Run every benchmark, or those whose group is named, and print a Markdown table."""

import argparse
import warnings
from importlib import import_module
from statistics import geometric_mean

from benchmarks.harness import measure_job

MODULES = [
    "naive_bayes",
    "semi_naive",
    "gaussian",
    "text",
    "business",
    "reasons",
    "export",
    "service",
    "inference",
    "sampling",
    "noisy",
    "hybrid",
    "analysis",
    "influence",
    "network_files",
    "structure",
    "gaussian_networks",
    "network_em",
    "mixtures",
    "estimation",
    "command",
    "accuracy",
]
GROUPS = {
    name: generate_jobs
    for module in MODULES
    for name, generate_jobs in import_module(f"benchmarks.{module}").GROUPS.items()
}
AVERAGED_GROUPS = {"marginals", "first_query", "rows", "climbing", "default_search"}


def format_duration(seconds):
    """Format a duration to three significant digits in s, ms or µs."""
    if seconds >= 1:
        return f"{seconds:.3g} s"
    if seconds >= 1e-3:
        return f"{seconds / 1e-3:.3g} ms"
    return f"{seconds / 1e-6:.3g} µs"


def run_group(group):
    """Measure a group's jobs, and print a table row for each."""
    speedups = []
    for job in GROUPS[group]():
        seconds, peak_bytes, peer, peer_seconds = measure_job(job)
        cells = [job.name, format_duration(seconds), f"{peak_bytes / 1e6:.0f} MB"]
        if peer is None:
            cells += ["none installed", "", "", ""]
        else:
            speedup = peer_seconds / seconds
            speedups.append(speedup)
            target = f"{job.target:g}×" + ("" if speedup >= job.target else " (missed)")
            cells += [peer, format_duration(peer_seconds), f"{speedup:.1f}×", target]
        print(f"| {' | '.join(cells)} |", flush=True)
    if len(speedups) > 1 and group in AVERAGED_GROUPS:
        print(f"| geometric mean | | | | | {geometric_mean(speedups):.1f}× | |")


def main():
    """Run the groups that the command line names."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    groups = parser.parse_args().groups or list(GROUPS)
    if unknown_groups := set(groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown_groups))}")
    warnings.simplefilter("ignore")
    print("| job | bayeskit | peak memory | fastest peer | its time | ratio | target |")
    print("|---|--:|--:|---|--:|--:|--:|")
    for group in groups:
        run_group(group)


if __name__ == "__main__":
    main()

"""`bayeskit learn`: learn a network's arcs and tables, write it, and print a summary."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from bayeskit._runtime.exceptions import (
    InputError,
    build_unique_dict,
    format_count,
    format_list,
    format_value,
)
from bayeskit._runtime.messages import localize_headings, localize_text
from bayeskit._runtime.task_scopes import track_task
from bayeskit._runtime.text_table import align_columns
from bayeskit.cli import refit
from bayeskit.cli.files import TableOptions, open_training_stream
from bayeskit.cli.kernel_policy import (
    ITERATIVE_THRESHOLD,
    SEARCH_THRESHOLD,
    compile_learning_ahead,
    interpret_small_job,
)
from bayeskit.cli.models import (
    NETWORK_OUTPUT_HELP,
    check_format_holds,
    check_network_output,
    open_network,
    write_network,
)
from bayeskit.cli.options import Categorical, Data, Ignore, Jobs, Json, Scheduler, Weight
from bayeskit.cli.output import print_json, print_message
from bayeskit.io.column_names import find_names
lazy from bayeskit._runtime.parallel import limit_threads
lazy from bayeskit.networks.encoding.table_encoding import BinningOptions, encode_dataset
lazy from bayeskit.networks.learn import learn_network
lazy from bayeskit.networks.network import Network
lazy from bayeskit.networks.structure_learning.bootstrap import arc_confidence
lazy from bayeskit.networks.summary import compute_training_score, summarize_arcs

_ARROW = "->"
_ARC = "'PARENT->CHILD'"
_CUTS = "COL=NUMBER,..."


@dataclass(frozen=True)
class SearchOptions:
    """The options of the structure search."""

    score: Annotated[str, Option(metavar="NAME", help="bic, aic, loglik, bdeu, k2 or bge.")] = "bic"
    search: Annotated[str, Option(metavar="NAME", help="auto, hc, tabu, tree or exact.")] = "auto"
    require: Annotated[
        list[str] | None, Option(metavar=_ARC, help="An arc that must be there. Repeatable.")
    ] = None
    forbid: Annotated[
        list[str] | None, Option(metavar=_ARC, help="An arc that must not be there. Repeatable.")
    ] = None
    max_parents: Annotated[
        int | None, Option(metavar="N", min=0, help="The most parents of a variable.")
    ] = None
    alpha: Annotated[
        float | None,
        Option(metavar="NUMBER", min=0, help="Smoothing: 1 is Laplace, the default; 0 is none."),
    ] = None
    textbook: Annotated[
        bool, Option("--textbook", help="Do not smooth, as textbooks do, unless --alpha is given.")
    ] = False
    sample_size: Annotated[
        float | None,
        Option(metavar="NUMBER", help="The prior's weight, in rows: for --structure, bdeu or bge."),
    ] = None
    seed: Annotated[int, Option(metavar="N", min=0, help="Seeds the search and resampling.")] = 0
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop each search with its best graph so far.")
    ] = None

    def resolve_alpha(self) -> float:
        """Return --alpha, or else its default, which --textbook makes 0."""
        return (0.0 if self.textbook else 1.0) if self.alpha is None else self.alpha

    def build_arguments(self, names: list[str]) -> dict[str, Any]:
        """Return the arguments of `learn_network`."""
        settings: dict[str, Any] = vars(self) | {"alpha": self.resolve_alpha()}
        del settings["textbook"]
        return settings | {
            "required": [
                _parse_arc(entry, names, "--require") for entry in settings.pop("require") or []
            ],
            "forbidden": [
                _parse_arc(entry, names, "--forbid") for entry in settings.pop("forbid") or []
            ],
            "random_state": settings.pop("seed"),
            "sample_size": 1.0 if self.sample_size is None else self.sample_size,
        }


def learn(
    data: Data,
    *,
    output: Annotated[str, Option("--output", "-o", metavar="NETWORK", help=NETWORK_OUTPUT_HELP)],
    structure: Annotated[
        str | None,
        Option(metavar="NETWORK", help="Keep this network's arcs and states, and fit its tables."),
    ] = None,
    hidden: Annotated[
        list[str] | None,
        Option(metavar="VAR", help="A variable of --structure that no row observes. Repeatable."),
    ] = None,
    prior: Annotated[
        str | None,
        Option(metavar="NETWORK", help="The prior for --sample-size; by default --structure."),
    ] = None,
    search_options: SearchOptions,
    bootstrap: Annotated[
        int | None, Option(metavar="N", min=1, help="Rate each arc on this many resamples.")
    ] = None,
    numeric: Annotated[
        str | None,
        Option(metavar="NAME", help="bins, or gaussian to keep numeric columns continuous."),
    ] = None,
    bins: Annotated[
        int | None, Option(metavar="N", min=2, help="Bins for each numeric column.")
    ] = None,
    cuts: Annotated[
        list[str] | None,
        Option(metavar=_CUTS, help="Where to cut a numeric column into bins. Repeatable."),
    ] = None,
    categorical: Categorical = None,
    ignore: Ignore = None,
    weight: Weight = None,
    jobs: Jobs = None,
    table_options: TableOptions,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Learn a network from a table, or only the tables of a given one, and write it."""
    check_network_output(output, data, structure, prior)
    threshold = ITERATIVE_THRESHOLD if hidden else SEARCH_THRESHOLD // (bootstrap or 1)
    interpret_small_job(data, threshold=threshold)
    if structure is not None:
        binning = {"bins": bins, "cuts": cuts, "categorical": categorical, "ignore": ignore}
        _reject_search_options(search_options, bootstrap=bootstrap, numeric=numeric, **binning)
        graph = open_network(structure, None)
        options = _build_fit_options(search_options, graph, prior)
        entry_count, continuous = len(graph.model.discrete.entries), graph.continuous_variables
        check_format_holds(output, graph.states, entry_count, has_continuous=bool(continuous))
        file = table_options.with_model_defaults(graph).open_file(data, scheduler=scheduler)
        with limit_threads(jobs), track_task("Learning"):
            network = refit.refit_network(graph, file, hidden or [], weight, **options)
        write_network(network, output)
        summary = refit.build_summary(network, output, search_options.sample_size)
        (print_json if as_json else refit.print_summary)(summary)
        return
    if prior is not None:
        raise InputError("--prior needs --structure, which may be the same network")
    if hidden:
        raise InputError("--hidden needs --structure, a network that has the hidden variable")
    cuts_by_column = build_unique_dict(
        [*map(_parse_cuts, cuts or [])], error_template="--cuts names {} twice"
    )
    file = table_options.open_file(data, scheduler=scheduler)
    table = open_training_stream(file, ignore or [], categorical or [])
    with compile_learning_ahead(numeric, jobs), track_task("Learning"):
        rows = encode_dataset(
            table,
            weight,
            BinningOptions(categorical or "auto", bins, cuts_by_column, numeric or "bins"),
            may_compress=not bootstrap,
        )
        settings = search_options.build_arguments([*rows.column_names])
        states = dict(zip(rows.names, rows.states, strict=True))
        check_format_holds(output, states, has_continuous=bool(rows.continuous))
        network = learn_network(rows, **settings)
        write_network(network, output)
        confidence = arc_confidence(rows, bootstrap, **settings).to_dicts() if bootstrap else None
        score = compute_training_score(network, rows, search_options.score, settings["sample_size"])
    summary = {
        "output": output,
        "rows": rows.n_rows,
        "variables": [*rows.names],
        "cuts": network.cuts,
        "arcs": summarize_arcs(network, settings["required"], settings["forbidden"], confidence),
        "score": score._asdict(),
    }
    if bootstrap:
        summary["confidence"] = confidence
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary)


def _build_fit_options(
    options: SearchOptions, structure: Network, prior: str | None
) -> dict[str, Any]:
    """Return the arguments of `fit_network`. With --sample-size, a network is the prior."""
    if options.sample_size is None:
        if prior is not None:
            raise InputError("--prior needs --sample-size, the number of rows that it is worth")
        return {"alpha": options.resolve_alpha(), "random_state": options.seed}
    if options.resolve_alpha() != 1:
        option = "--textbook" if options.alpha is None else "--alpha"
        raise InputError(t"{option} does not apply: with --sample-size, a network is the prior")
    expert = structure if prior is None else open_network(prior, None)
    return {"prior": expert, "sample_size": options.sample_size, "random_state": options.seed}


def _reject_search_options(search_options: SearchOptions, **others: Any) -> None:
    """Refuse the options that choose arcs or states."""
    defaults = vars(SearchOptions())
    shared_names = ("alpha", "textbook", "sample_size", "seed")
    for name, value in (vars(search_options) | others).items():
        if name not in shared_names and value not in (defaults.get(name), []):
            option = name.replace("_", "-")
            raise InputError(t"--{option} does not apply: --structure fixes the arcs and states")


def _parse_arc(entry: str, names: list[str], option: str) -> tuple[str, str]:
    """Split at an arrow that stands between two variables, whose names may hold arrows too."""
    parts = entry.split(_ARROW)
    if len(parts) == 1:
        raise InputError(
            t"{option} takes {_ARC}, in quotes for the shell, not {format_value(entry)}"
        )
    for index in range(1, len(parts)):
        ends = _ARROW.join(parts[:index]), _ARROW.join(parts[index:])
        [parent], [child] = (find_names([end], names) for end in ends)
        if parent is not None and child is not None:
            return names[parent], names[child]
    raise InputError(
        t"{option} {format_value(entry)} does not join "
        t"two variables; they are {format_list(names, 20)}"
    )


def _parse_cuts(entry: str) -> tuple[str, list[float]]:
    name, _, numbers = entry.replace("＝", "=").rpartition("=")
    with suppress(ValueError):
        if name:
            return entry[: len(name)], [*map(float, re.split("[,，]", numbers))]
    raise InputError(t"--cuts takes {_CUTS}, not {format_value(entry)}")


def _print_summary(summary: dict[str, Any]) -> None:
    arcs, confidence_keys = (
        summary["arcs"],
        ["strength", "direction"] if "confidence" in summary else [],
    )
    headings = [localize_text("parent", context="arc")]
    headings += localize_headings("", "child", "strength", "direction")
    rows = [headings[: 3 + len(confidence_keys)]]
    for arc in arcs:
        figures = ("" if arc[key] is None else f"{arc[key]:.2f}" for key in confidence_keys)
        rows.append([arc["parent"], "->" if arc["directed"] else "--", arc["child"], *figures])
    if arcs:
        print(align_columns(rows, left_count=3), end="\n\n")
    if not all(arc["directed"] for arc in arcs):
        print_message("-- marks an arc whose direction the data cannot tell")
    joined = {arc[end] for arc in arcs for end in ("parent", "child")}
    if isolated := [name for name in summary["variables"] if name not in joined]:
        print_message(t"No arc joins {format_list(isolated, 20)}")
    for name, cuts in summary["cuts"].items():
        edges = ", ".join(f"{cut:.6g}" for cut in cuts)
        print_message(t"{name} is cut at {edges}" if cuts else t"{name} has one bin")
    if not math.isnan(summary["score"]["value"]):
        print(localize_text(t"Score ({summary['score']['name']}): {summary['score']['value']:.3f}"))
    print_message(
        t"Saved {format_count(len(summary['variables']), 'variable')} "
        t"and {format_count(len(arcs), 'arc')}, "
        t"learned from {format_count(summary['rows'], 'row')}, as {summary['output']}"
    )

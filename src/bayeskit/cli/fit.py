"""`bayeskit fit`: fit a classifier, save it, and summarise how each column was read."""

from collections import Counter
from itertools import accumulate
from typing import Annotated, Any

from typer import Option

from bayeskit._runtime.exceptions import InputError, defer_warnings, format_count, join_list
from bayeskit._runtime.messages import (
    Message,
    localize_external_text,
    localize_headings,
    localize_text,
)
from bayeskit._runtime.task_scopes import track_task
from bayeskit._runtime.text_table import align_columns
from bayeskit.cli.files import STANDARD_STREAM, TableOptions, check_output
from bayeskit.cli.kernel_policy import MAX_INPUT_BYTES, compile_models_ahead, interpret_small_job
from bayeskit.cli.options import Data, Json, Scheduler
from bayeskit.cli.output import print_json, print_message, truncate_text
from bayeskit.cli.training_options import MODEL_NAMES, TrainingOptions
lazy from bayeskit.classifiers.generative import GenerativeClassifier
lazy from bayeskit.classifiers.weighted.model import WeightedNB
lazy from bayeskit.data.files.column_profile import ProfilingStream, TableProfile
lazy from bayeskit.distributions.fitted_attributes import NaiveAttributes
lazy from bayeskit.io.labels import to_label
lazy from bayeskit.io.temporal_grammar import format_seconds
lazy from bayeskit.serialization import save

_MAX_LISTED_COLUMNS = 60
_MAX_COLUMNS_PER_KIND = 8  # applies to a table with more than _MAX_LISTED_COLUMNS
_MAX_LIST_WIDTH = 44
_MODELS_WITH_PARENTS = ("spode", "tan", "aode", "kdb", "network")
_MIN_WEIGHTED_ROWS = 50
_MAX_NAIVE_INPUT_BYTES = 256_000  # fitting naive Bayes takes a few kernel calls, whatever the size
_SMALL_TABLE_NOTE = t" (plain naive Bayes, since the table has under {_MIN_WEIGHTED_ROWS} rows)"
_KIND_NAMES = (
    t"categorical",
    t"gaussian",
    t"kde",
    t"lognormal",
    t"poisson",
    t"bins",
    t"numeric",
    t"count",
    t"text",
    t"identifier",
)
_SETTINGS_NOTE = t" (plain naive Bayes, since only it has the given settings)"
_MODEL_HELP = (
    f"One of: {MODEL_NAMES}. The default is weighted, or nb for a table of under "
    f"{_MIN_WEIGHTED_ROWS} rows, --textbook or a setting that only nb has."
)


def fit(
    data: Data,
    *,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    model: Annotated[str | None, Option(metavar="NAME", help=_MODEL_HELP)] = None,
    training_options: TrainingOptions,
    table_options: TableOptions,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Learn a classifier from a table and save it."""
    if output == STANDARD_STREAM:
        raise InputError("a model is saved to a file: give -o a name")
    check_output(output, data)
    is_naive = model in (None, "nb", "weighted")
    interpret_small_job(data, max_bytes=_MAX_NAIVE_INPUT_BYTES if is_naive else MAX_INPUT_BYTES)
    file = table_options.open_file(data, scheduler=scheduler)
    training_options = training_options.with_file_defaults(file)
    names = training_options.list_default_models() if model is None else [model]
    classifiers = training_options.create_models(names)
    rows = ProfilingStream(training_options.open_stream(file))
    name = "nb" if len(names) > 1 and _is_small_table(rows) else names[0]
    classifier = classifiers[name]
    with track_task("Fitting"), compile_models_ahead([name], training_options.jobs):
        classifier.fit(rows, training_options.target, training_options.weight)
        save(classifier, output)
    profile = rows.profile
    parents = classifier.parents_ if name in _MODELS_WITH_PARENTS else {}
    summary = {
        "model": name,
        "output": output,
        "rows": profile.row_count,
        "target": classifier.target_,
        "classes": [to_label(label) for label in classifier.classes_],
        "class_counts": classifier.class_count_.tolist(),
        "columns": _describe_columns(classifier, profile, parents),
    }
    if as_json:
        print_json(summary)
    else:
        _print_columns(summary["columns"])
        note = _SMALL_TABLE_NOTE if len(names) > 1 else _SETTINGS_NOTE
        is_implied = model is None and name == "nb" and not training_options.textbook
        _print_totals(summary, note if is_implied else "")


def _is_small_table(rows: ProfilingStream) -> bool:
    """Return whether a table has too few rows to fit weights, without reading further."""
    with defer_warnings():  # the fit emits them
        if rows.first_chunk.n_rows >= _MIN_WEIGHTED_ROWS:
            return False
        row_counts = accumulate(chunk.n_rows for chunk in rows.iter_tables())
        return all(row_count < _MIN_WEIGHTED_ROWS for row_count in row_counts)


def _describe_columns(
    classifier: GenerativeClassifier, profile: TableProfile, parents: dict[Any, list[Any]]
) -> list[dict[str, Any]]:
    states, cuts, temporal_types = classifier.states_, classifier.cuts_, classifier.temporal_types_
    tokens = classifier.tokens_ if isinstance(classifier, NaiveAttributes) else {}
    weights = classifier.column_weights_ if isinstance(classifier, WeightedNB) else {}

    def describe_column(name: str, kind: str) -> dict[str, Any]:
        column: dict[str, Any] = {"name": name, "kind": kind}
        column["blanks"] = profile.missing_counts[name]
        if name in parents:
            column["parents"] = parents[name]
        if name in weights:
            column["weight"] = weights[name]
        if name in temporal_types:
            column["temporal"] = temporal_types[name]
        if name in tokens:
            column["tokens"] = len(tokens[name])
        elif name in cuts:
            column["cuts"] = cuts[name]
        elif name in states:
            column["states"] = states[name]
        elif kind != "identifier" and name in profile.ranges:
            column["range"] = profile.ranges[name]
        return column

    return [describe_column(name, kind) for name, kind in classifier.kinds_.items()]


def _print_columns(columns: list[dict[str, Any]]) -> None:
    rows = [localize_headings("column", "read as", "parents", "values", "blanks", "weight")]
    kind_counts = Counter[str]()
    for column in columns:
        kind = column["kind"]
        kind_counts[kind] += 1
        if len(columns) > _MAX_LISTED_COLUMNS and kind_counts[kind] > _MAX_COLUMNS_PER_KIND:
            continue
        name = truncate_text(column["name"])
        parents = _format_short_list(
            [truncate_text(parent) for parent in column.get("parents", [])]
        )
        blanks, weight = f"{column['blanks']:,}", f"{column.get('weight', 0):.2f}"
        rows.append([name, _format_kind(kind), parents, _format_values(column), blanks, weight])
    if not any(column.get("parents") for column in columns):
        rows = [row[:2] + row[3:] for row in rows]
    left_count = len(rows[0]) - 2
    if "weight" not in columns[0]:
        rows = [row[:-1] for row in rows]
    print(align_columns(rows, left_count=left_count))
    if omitted_count := len(columns) + 1 - len(rows):
        totals = join_list(f"{count:,} {_format_kind(kind)}" for kind, count in kind_counts.items())
        print_message(t"and {omitted_count:,} more (--json lists them). In all: {totals}")


def _format_kind(kind: str) -> str:
    return localize_external_text(kind, _KIND_NAMES)


def _print_totals(summary: dict[str, Any], note: Message) -> None:
    counts = zip(summary["classes"], summary["class_counts"], strict=True)
    classes = [f"{truncate_text(label)} ({count:,.10g})" for label, count in counts]
    print()
    print_message(t"Target {summary['target']}: {_format_short_list(classes)}")
    print_message(
        t"Saved {summary['model']}, fitted on a table of {format_count(summary['rows'], 'row')}, "
        t"as {summary['output']}{localize_text(note)}"
    )


def _format_values(column: dict[str, Any]) -> str:
    if cuts := column.get("cuts"):
        temporal = column.get("temporal")
        edges = [format_seconds(cut, temporal) if temporal else f"{cut:.6g}" for cut in cuts]
        if not temporal and len({*edges}) < len(edges):  # six digits do not tell the cuts apart
            edges = [f"{cut:.15g}" for cut in cuts]
        if "weight" in column and len(edges) > 2:
            return localize_text(t"{len(edges) + 1} bins, cut from {edges[0]} to {edges[-1]}")
        return localize_text(t"cut at {_format_short_list(edges)}")
    if "cuts" in column:
        return localize_text("one bin: no cut tells the classes apart")
    if "states" in column:
        return _format_short_list([truncate_text(state, 16) for state in column["states"]])
    if "range" in column:
        low, high = column["range"]
        return localize_text(t"{low:.8g} to {high:.8g}")
    if "temporal" in column:
        return localize_text(
            "dates, in seconds" if column["temporal"] == "date" else "durations, in seconds"
        )
    if "tokens" in column:
        return format_count(column["tokens"], "distinct token")
    return localize_text(
        {"identifier": t"left out", "text": t"a bag of tokens"}.get(column["kind"], "")
    )


def _format_short_list(values: list[str]) -> str:
    """Join as many values as fit in `_MAX_LIST_WIDTH`, at least two, and count the rest."""
    widths = accumulate(len(value) + len(", ") for value in values)
    visible_count = max(2, sum(width <= _MAX_LIST_WIDTH for width in widths))
    if len(values) <= visible_count + 1:
        return join_list(values)
    return localize_text(
        t"{join_list(values[:visible_count])} and {len(values) - visible_count:,} more"
    )

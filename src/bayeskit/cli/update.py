"""`bayeskit update`: add new rows to a saved classifier or a fitted network."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from typer import Argument, Option

from bayeskit._runtime.exceptions import InputError, format_list, format_value
from bayeskit._runtime.jit import divide_threshold
from bayeskit._runtime.messages import localize_headings, localize_text
from bayeskit._runtime.task_scopes import track_task
from bayeskit._runtime.text_table import align_columns, escape_control_characters
from bayeskit.classifiers.registry import find_classifier_name
from bayeskit.cli.files import STANDARD_STREAM, TableOptions, check_output, check_single_stdin
from bayeskit.cli.kernel_policy import SEARCH_THRESHOLD, SINGLE_PASS_THRESHOLD, interpret_small_job
from bayeskit.cli.models import is_mixture, open_model
from bayeskit.cli.options import Data, Json, Weight
from bayeskit.cli.output import print_json, truncate_text
from bayeskit.cli.refit import open_network_rows
lazy from bayeskit.classifiers.generative import GenerativeClassifier
lazy from bayeskit.data.files.labelled_columns import open_labelled_stream
lazy from bayeskit.data.files.table_file import TableFile
lazy from bayeskit.data.schema import build_missing_columns_error
lazy from bayeskit.io.column_names import find_names
lazy from bayeskit.io.states import StateIndex
lazy from bayeskit.networks.formats.registry import find_format_by_extension
lazy from bayeskit.networks.network import Network
lazy from bayeskit.networks.summary import compute_training_weight
lazy from bayeskit.serialization import save
lazy from bayeskit.stats.decay import validate_decay

_MAX_LISTED = 20


def update(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A saved classifier or fitted network; - is stdin.")
    ],
    data: Data,
    *,
    output: Annotated[
        str, Option("--output", "-o", metavar="MODEL2", help="The file to write. It may be MODEL.")
    ],
    decay: Annotated[
        float, Option(metavar="FACTOR", help="Multiplies the old counts: above 0, and at most 1.")
    ] = 1.0,
    target: Annotated[
        str | None, Option(metavar="COL", help="The column of classes; by default the model's.")
    ] = None,
    weight: Weight = None,
    table_options: TableOptions,
    as_json: Json = False,
) -> None:
    """Add new rows to a saved model, without its old rows."""
    validate_decay(decay)
    check_single_stdin(model, data)
    if output == STANDARD_STREAM:
        raise InputError("a model is saved to a file: give -o a name")
    if find_format_by_extension(output):
        raise InputError(
            t"cannot write {output}: that format holds no counts. Use a name that ends in .bayes"
        )
    check_output(output, data)  # the write is atomic, so it may replace MODEL
    interpret_small_job(data)
    old = open_model(model)
    if is_mixture(old):
        raise InputError(
            t"{model} holds a mixture, which EM fits to all rows at once. Put the old and the new "
            t"files in one directory, and run bayeskit cluster on it"
        )
    file = table_options.with_model_defaults(old).open_file(data)
    with track_task("Fitting"):
        new: Any
        if isinstance(old, Network):
            if target is not None:
                raise InputError(
                    t"{model} holds a network, which has no target: leave out --target"
                )
            new, changes = _update_network(old, model, file, weight, decay)
        else:
            _check_updatable(old, model)
            new, changes = old, _update_classifier(old, file, target, weight, decay)
        save(new, output)
    summary = {"output": output, "decay": decay} | changes
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary)


def _check_updatable(classifier: GenerativeClassifier, path: str) -> None:
    uses_em = classifier.hyperparameters_.get("unlabelled") == "em"
    if uses_em or not hasattr(classifier, "partial_fit"):
        options = (
            f"--model {find_classifier_name(type(classifier))}" + " --set unlabelled=em" * uses_em
        )
        raise InputError(
            t"{path} is no sum of counts, so rows cannot be added to it. Put the old and the new "
            t"files in one directory, and run bayeskit fit on it with {options}"
        )


def _update_classifier(
    classifier: GenerativeClassifier,
    file: TableFile,
    target: str | None,
    weight: str | None,
    decay: float,
) -> dict[str, Any]:
    """Add the rows of `file` to `classifier`, and return the changes."""
    if target is None:
        if (target := classifier.target_) is None:
            raise InputError("the model does not record the name of its target: give --target")
        if not file.is_headerless and find_names([target], file.read_column_names()) == [None]:
            raise InputError(
                t"{file.name} lacks the column {format_value(target)}, which holds the classes "
                t"that an update needs. If it has another name there, give --target"
            )
    old_counts, old_kinds = _get_class_counts(classifier), classifier.kinds_
    old_states = _get_label_states(classifier)
    rows = open_labelled_stream(file, classifier, target, weight)
    classifier.partial_fit(rows, target, sample_weight=weight, decay=decay, as_update=True)
    counts = _get_class_counts(classifier)
    new_classes = StateIndex([*old_counts]).find_unknown_labels([*counts])
    old_weight = sum(count for label, count in counts.items() if label not in new_classes)
    if len(new_classes) > 1 and math.isclose(old_weight, decay * sum(old_counts.values())):
        raise InputError(
            t"{file.name} has the classes {format_list(new_classes)} and none of the model's, "
            t"{format_list([*old_counts])}: spell {format_value(target)} as in training"
        )
    return {
        "weight_before": sum(old_counts.values()),
        "weight": sum(counts.values()),
        "classes": [
            {"class": label, "before": old_counts.get(label, 0), "after": count}
            for label, count in counts.items()
        ],
        "new_classes": new_classes,
        "new_states": _find_new_states(old_states, _get_label_states(classifier)),
        "new_kinds": {
            name: kind for name, kind in classifier.kinds_.items() if kind != old_kinds[name]
        },
    }


def _update_network(
    network: Network, path: str, file: TableFile, weight: str | None, decay: float
) -> tuple[Network, dict[str, Any]]:
    """Return the network that includes the rows of `file`, and the changes."""
    if (fit := network.fit_result) is None:
        raise InputError(
            t"{path} holds probabilities and no counts to add to. To fit its tables to the rows, "
            t"run: bayeskit learn {file.name} --structure {path} -o NEW.bayes"
        )
    rows, absent = open_network_rows(network, file, [*network.states], weight)
    # Only a variable that was hidden or incomplete in training may be absent.
    optional = {network.indexed.names[v] for v in fit.incomplete_variables}
    if required := [name for name in absent if name not in optional]:
        raise build_missing_columns_error(file.name, required, file.read_column_names())
    with divide_threshold(SINGLE_PASS_THRESHOLD // SEARCH_THRESHOLD):  # missing values need EM
        updated = network.updated(rows, sample_weight=weight, decay=decay)
    return updated, {
        "weight_before": compute_training_weight(network),
        "weight": compute_training_weight(updated),
        "new_states": _find_new_states(network.states, updated.states),
    }


def _get_class_counts(classifier: GenerativeClassifier) -> dict[Any, float]:
    return dict(zip(classifier.class_labels_, classifier.class_count_.tolist(), strict=True))


def _get_label_states(classifier: GenerativeClassifier) -> dict[Any, Sequence[Any]]:
    schema = classifier.schema_
    return {schema.names[j]: states for j, states in schema.states.items()}


def _find_new_states(
    old: Mapping[Any, Sequence[Any]], new: Mapping[Any, Sequence[Any]]
) -> dict[Any, list[Any]]:
    added = {
        name: StateIndex(old[name]).find_unknown_labels(new[name]) for name in new if name in old
    }
    return {name: states for name, states in added.items() if states}


def _print_summary(summary: dict[str, Any]) -> None:
    if classes := sorted(summary.get("classes", ()), key=lambda entry: -entry["after"]):
        rows = [
            [truncate_text(entry["class"]), f"{entry['before']:,.10g}", f"{entry['after']:,.10g}"]
            for entry in classes[:_MAX_LISTED]
        ]
        print(align_columns([localize_headings("class", "before", "after"), *rows]), end="\n\n")
    lines = [
        *(
            localize_text(t"{format_value(name)} is now read as {kind}")
            for name, kind in summary.get("new_kinds", {}).items()
        ),
        *(
            localize_text(t"New in {format_value(name)}: {format_list(states)}")
            for name, states in summary["new_states"].items()
        ),
    ]
    if new_classes := summary.get("new_classes"):
        lines.insert(0, localize_text(t"New among the classes: {format_list(new_classes)}"))
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [
            localize_text(t"and {len(lines) - _MAX_LISTED:,} more (--json lists them)")
        ]
    before, decay = summary["weight_before"], summary["decay"]
    factor, total = f" × {decay:g}" if decay < 1 else "", summary["weight"]
    lines.append(
        localize_text(
            t"Saved {summary['output']}, which counts {total:,.10g} rows: "
            t"{before:,.10g} old{factor} and {round(total - decay * before, 6):,.10g} new"
        )
    )
    print("\n".join(map(escape_control_characters, lines)))

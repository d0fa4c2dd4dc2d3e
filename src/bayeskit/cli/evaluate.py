"""`bayeskit evaluate`: measure classifiers on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import add
from typing import Annotated, Any

from typer import Option
lazy import numpy as np
lazy import polars as pl

from bayeskit._runtime.exceptions import InputError, format_count, format_value
from bayeskit._runtime.memory import get_memory_limit
from bayeskit._runtime.messages import Message, localize_text
from bayeskit._runtime.task_scopes import suppress_warnings, track_task
from bayeskit._runtime.text_table import align_columns
from bayeskit.cli.files import STANDARD_STREAM, TableOptions, check_picture_output
from bayeskit.cli.kernel_policy import (
    ITERATIVE_THRESHOLD,
    compile_models_ahead,
    interpret_small_job,
)
from bayeskit.cli.options import Data, Json, Loss
from bayeskit.cli.output import print_json, truncate_text
from bayeskit.cli.training_options import MODEL_NAMES, TrainingOptions
lazy from bayeskit.data.files.chunk_frames import get_chunk_frame
lazy from bayeskit.data.files.file_stream import FileStream
lazy from bayeskit.data.files.table_file import TableFile
lazy from bayeskit.data.streams import Stream
lazy from bayeskit.data.table import Table, find_columns
lazy from bayeskit.decision.loss import list_loss_columns
lazy from bayeskit.evaluation import cross_validation
lazy from bayeskit.evaluation.model_selection import select_default_models
lazy from bayeskit.evaluation.results import Evaluation
lazy from bayeskit.io.column_names import find_names
lazy from bayeskit.io.read_options import ReadHints
lazy from bayeskit.plotting import html_report

_DEFAULT_FOLDS = 5
_MAX_MATRIX_LABELS = 20
_MAX_JSON_CURVE_POINTS = 101
_LOADED_MEMORY_FRACTION = 1 / 32  # of the memory limit, at 8 bytes a cell; more is streamed
_JSON_RESULT_FIELDS = (
    *("error", "log_loss", "brier", "roc_auc", "average_precision", "cost"),
    *("confusion", "decisions", "decision_costs", "calibration", "seconds"),
)


def evaluate(
    data: Data,
    *,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="NAME",
            help=f"One of: {MODEL_NAMES}. Repeatable; by default, those that suit the table.",
        ),
    ] = None,
    loss: Loss = None,
    folds: Annotated[
        int | None,
        Option(metavar="N", help=f"The number of folds; {_DEFAULT_FOLDS} if unset."),
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="COL", help="Keep the rows of each value, such as a customer, in one fold."),
    ] = None,
    time: Annotated[
        str | None,
        Option(metavar="COL", help="Dates or numbers: train on the past, test on what follows."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Seeds the folds.")] = 0,
    test: Annotated[
        str | None, Option(metavar="FILE", help="A table to test on, in place of folds.")
    ] = None,
    confusion: Annotated[
        bool, Option("--confusion", help="Show each model's confusion matrix, not just the best's.")
    ] = False,
    report: Annotated[
        str | None, Option(metavar="PAGE", help="Also write a report, as one .html file.")
    ] = None,
    training_options: TrainingOptions,
    table_options: TableOptions,
    as_json: Json = False,
) -> None:
    """Cross-validate classifiers beside a baseline."""
    if test is not None and folds is not None:
        raise InputError("--test takes the place of folds: give either it or --folds")
    if data == test == STANDARD_STREAM:
        raise InputError("standard input can be the data or the test table, but not both")
    check_picture_output(report, data, test, loss, is_report=True)
    interpret_small_job(data, test, threshold=ITERATIVE_THRESHOLD)
    file = table_options.open_file(data)
    training_options = training_options.with_file_defaults(file)
    loss_columns = _find_ignored_loss_columns(file, training_options.ignore, loss)
    split_columns = {"--group": group, "--time": time}
    stream = _open_stream(file, training_options, [*loss_columns, *split_columns.values()])
    names = stream.first_chunk.names
    non_features = find_columns(loss_columns, names, "--ignore")
    for option, name in split_columns.items():
        non_features += find_columns([] if name is None else [name], names, option)
    rows, frame, row_count = _load_if_small(file, stream)
    test_table = None
    if test is not None:
        test_table = _open_test_stream(table_options.open_file(test), training_options, frame)
    if not (model_names := models):
        model_names = _select_model_names(rows, frame, row_count, training_options, non_features)
    with compile_models_ahead(model_names, training_options.jobs):
        evaluation = cross_validation.evaluate(
            training_options.create_models(model_names),
            rows,
            training_options.target,
            loss=loss,
            cv=_DEFAULT_FOLDS if folds is None else folds,
            groups=group,
            time=time,
            test=test_table,
            sample_weight=training_options.weight,
            ignore=loss_columns,
            skip_failures=not models,
            random_state=seed,
        )
    if as_json:
        print_json(_to_json_object(evaluation))
    else:
        _print_evaluation(evaluation, show_all_matrices=confusion)
    if report is not None:  # last, so that the results are printed even if this write fails
        with track_task("Drawing"):
            html_report.report(evaluation, report)


def _find_ignored_loss_columns(
    file: TableFile, ignored: list[str] | None, loss: str | None
) -> list[str]:
    """Return the ignored columns that the loss reads."""
    if not (loss and ignored):
        return []
    columns = list_loss_columns(loss, file.read_column_names())
    return [columns[index] for index in find_names(ignored, columns) if index is not None]


def _open_stream(file: TableFile, options: TrainingOptions, needed: list[str | None]) -> FileStream:
    """Open the table with the `needed` columns, even if they are ignored."""
    ignored = options.ignore or []
    retained = find_names(filter(None, needed), ignored)
    unread = [name for index, name in enumerate(ignored) if index not in retained]
    return replace(options, ignore=unread).open_stream(file)


def _open_test_stream(
    file: TableFile, options: TrainingOptions, training: pl.DataFrame
) -> FileStream:
    """Open the columns of `training` in `file`, never parsing a known label as missing."""
    labels = {
        column.name: column.rename("").drop_nulls().unique().to_list()
        for column in training.get_columns()
        if column.dtype in (pl.String, pl.Enum)
    }
    hints = ReadHints(fallback_label_columns=[options.target, *(options.categorical or [])])
    stream = file.open_stream(hints, columns=training.columns, labels=labels)
    for option, name in {"--target": options.target, "--weight": options.weight}.items():
        if name and find_names([name], map(str, stream.first_chunk.names)) == [None]:
            raise InputError(t"{option} names {format_value(name)}, which {file.name} lacks")
    return stream


def _load_if_small(file: TableFile, stream: FileStream) -> tuple[Table | Stream, pl.DataFrame, int]:
    """Return the rows, a frame of all of them or of the first chunk, and their count.

    A stream is parsed at least twice for each fold, so a table that is small is loaded instead.
    """
    if not stream.single_chunk:
        row_count = stream.map_reduce(lambda table: table.n_rows, add, "Reading") or 0
        byte_count = 8 * row_count * len(stream.first_chunk.names)
        if byte_count > _LOADED_MEMORY_FRACTION * get_memory_limit():
            return stream, get_chunk_frame(stream.first_chunk), row_count
    frame = stream.collect_table()
    return file.attach_locations(frame), frame, frame.height


def _select_model_names(
    rows: Table | Stream,
    frame: pl.DataFrame,
    row_count: int,
    options: TrainingOptions,
    non_features: list[int],
) -> list[str]:
    with suppress_warnings(), track_task("Inspecting columns"):
        naive_bayes = options.create_naive_bayes()
        typed = cross_validation.find_typed_columns(naive_bayes, frame.columns)
        columns = np.delete(np.arange(frame.width), [j for j in non_features if j not in typed])
        select_columns = partial(Table.select_columns, columns=columns)
        rows = select_columns(rows) if isinstance(rows, Table) else rows.map_chunks(select_columns)
        naive_bayes.fit(rows, options.target, options.weight)
    return select_default_models(
        naive_bayes,
        frame,
        row_count,
        allow_count_models=not options.categorical,
        override_advice="use --model",
    )


def _to_json_object(evaluation: Evaluation) -> dict[str, Any]:
    results = {}
    for name, result in evaluation.items():
        results[name] = {field: getattr(result, field) for field in _JSON_RESULT_FIELDS}
        results[name]["curves"] = None
        if evaluation.calibrated is not None and result.roc_auc is not None:
            curves = result.compute_curves(max_points=_MAX_JSON_CURVE_POINTS)
            results[name]["curves"] = curves.to_dict(as_series=False)
    return {
        "rows": evaluation.n_rows,
        "folds": evaluation.n_folds,
        "classes": evaluation.classes,
        "actions": evaluation.actions,
        "calibrated": evaluation.calibrated,
        "best": evaluation.best,
        "results": results,
    }


def _print_evaluation(evaluation: Evaluation, *, show_all_matrices: bool) -> None:
    rows, fold_count = format_count(evaluation.n_rows, "row"), evaluation.n_folds
    procedure = t"{fold_count}-fold cross-validation on {rows}" if fold_count else t"Test on {rows}"
    column = format_value(evaluation.split_column)
    title = {
        None: procedure,
        "groups": t"{procedure}, with each {column} in one fold",
        "time": t"{procedure}, each predicted from rows of an earlier {column}",
    }[evaluation.split_by]
    print(localize_text(title))
    print(f"\n{evaluation!r}")
    classes, actions = evaluation.classes, evaluation.actions
    *names, _ = evaluation  # omit the baseline, whose matrices have one non-zero column
    if len(names) > 1 and not show_all_matrices:
        names = [evaluation.best]
        verdict = t"Least cost: {names[0]}" if actions else t"Least log loss: {names[0]}"
        print(f"\n{localize_text(verdict)}")
    for name in names:
        result = evaluation[name]
        print(_format_matrix(t"{name}: predictions", classes, classes, result.confusion))
        if actions:
            print(_format_matrix(t"{name}: decisions", classes, actions, result.decisions))


def _format_matrix(
    title: Message, classes: Sequence[object], outcomes: Sequence[object], counts: Any
) -> str:
    if max(len(classes), len(outcomes)) > _MAX_MATRIX_LABELS:
        return "\n" + localize_text(
            t"{localize_text(title)} by true class are too many to show; --json gives them"
        )
    rows = [[localize_text("true class"), *(truncate_text(outcome, 16) for outcome in outcomes)]]
    for label, row in zip(classes, counts, strict=True):
        rows.append([truncate_text(label), *(f"{count:,.10g}" for count in row)])
    return f"\n{localize_text(title)}\n{align_columns(rows)}"

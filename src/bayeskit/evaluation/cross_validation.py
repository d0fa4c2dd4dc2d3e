"""Cross-validation of classifiers, and their evaluation on a test table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeskit._runtime.exceptions import (
    InputError,
    deduplicate_warnings,
    emit_warning,
    format_count,
    format_list,
    format_value,
)
from bayeskit._runtime.progress import track_progress
from bayeskit.classifiers.base import Classifier
from bayeskit.data.adapters.base import is_file_scan
from bayeskit.data.encoder import UNSEEN_VALUES_TOPIC
from bayeskit.data.streams import Stream, as_stream, get_read_options
from bayeskit.data.table import Table, find_columns, to_table
from bayeskit.data.text_options import TextOptions
from bayeskit.data.training_data import NO_TRAINING_ROWS_MESSAGE, UNLABELLED_ROWS_TOPIC
from bayeskit.decision.loss import parse_loss
from bayeskit.evaluation.dataset import Dataset, read_test_dataset, read_training_dataset
from bayeskit.evaluation.fold_runner import Candidate, FoldRunner, uses_unlabelled_rows
from bayeskit.evaluation.folds import Split, generate_splits
from bayeskit.evaluation.results import BASELINE_NAME, Evaluation
from bayeskit.evaluation.split_keys import SplitKey, create_split_key
from bayeskit.io.cell_options import CellOptions
from bayeskit.io.cells import select_missing_markers
from bayeskit.io.column_names import find_names
from bayeskit.io.labels import is_instance

_COLUMN_TYPE_PARAMETERS = ("categorical", "text", "numeric", "cuts")


def evaluate(
    model_or_models: Any,
    X: Any,
    y: Any,
    loss: Any = None,
    cv: Any = 5,
    *,
    groups: Any = None,
    time: Any = None,
    test: Any = None,
    sample_weight: Any = None,
    ignore: Any = None,
    skip_failures: bool = False,
    random_state: Any = 0,
) -> Evaluation:
    """Cross-validate classifiers, beside a baseline that predicts the class prior.

    Every fold fits a new copy of each model, so column types and bin edges never leak.

    Parameters
    ----------
    model_or_models : classifier, or list or dict of classifiers
        Any scikit-learn classifier with `predict_proba` is accepted too.
    X, y : table, and labels or a column name
        As for `fit`. A scan or a lazy frame is read in chunks if every model is bayeskit's, and
        `y`, `groups`, `time` and `sample_weight` name its columns.
    loss : loss table, optional
        As for `decide`; adds the mean cost.
    cv : int, array of shape (rows,), splitter, or list of splits
        A number of folds, a fold for each row, a scikit-learn splitter, or pairs of (training
        rows, test rows). A split that leaks a row, a group or a later time is an error.
    groups : column name or array of shape (rows,), optional
        No group is in both the training and the test rows of a fold. Its column is not a feature.
    time : column name or array of shape (rows,), optional
        Dates or numbers. Each fold trains on rows that are strictly earlier than all its test
        rows, so the earliest period is never tested. Its column is not a feature.
    test : tuple or table, optional
        Rows to test on instead of folds: `(X, y)`, or a table if `y` is a column name.
    sample_weight : array of shape (rows,) or column name, optional
        As for `fit`. The metrics are weighted too.
    ignore : column name or list of them, optional
        Columns that are not features, such as those that only `loss` may read.
    skip_failures : bool
        Whether a model that raises `BayeskitError` is omitted with a warning, unless all do.
    random_state : int or Generator
        Seeds the shuffle that precedes the assignment of rows or groups to folds.

    Returns
    -------
    Evaluation
        A `Result` for each model name, and last for the baseline.
    """
    models = _name_models(model_or_models)
    if groups is not None and time is not None:
        raise InputError(
            "give groups (--group) or time (--time), not both: time tests on later rows, of "
            "known groups too, and groups tests on new groups"
        )
    key_argument = time if groups is None else groups
    if test is not None and key_argument is not None:
        raise InputError("test (--test) replaces the folds, so it takes neither groups nor time")
    may_stream = all(isinstance(model, Classifier) for model in models.values())

    with deduplicate_warnings(muted_topic=UNSEEN_VALUES_TOPIC if test is None else None):
        X, source = _open_rows(X, may_stream, y, sample_weight, key_argument)
        key = None
        if key_argument is not None:
            key = create_split_key("time" if groups is None else "groups", key_argument, source)
        training = _read_training_rows(source, y, sample_weight, key, models)
        split_by = key.parameter if key else None
        if test is None:
            X_test, held_out = X, training
            fold_count, splits = generate_splits(training, cv, split_by, random_state)
        else:
            X_test, held_out = _read_test_rows(test, y, sample_weight, source, training, may_stream)
            training = training.with_classes(held_out.classes)
            masks = training.is_labelled, held_out.is_labelled, training.is_unlabelled
            fold_count, splits = None, iter([Split(*map(np.flatnonzero, masks))])
        parsed_loss = None if loss is None else parse_loss(loss, training.classes)
        if parsed_loss and held_out.target in parsed_loss.list_columns(held_out.names):
            raise InputError(
                t"loss reads the target {format_value(held_out.target)}, so each decision would "
                t"know its row's class. Give the loss of each class instead"
            )
        candidates = {
            name: _create_candidate(model, training, held_out, key, ignore)
            for name, model in models.items()
        }
        runner = FoldRunner(
            candidates, training, held_out, (X, X_test), parsed_loss, skip_failures=skip_failures
        )
        for split in track_progress(splits, fold_count or 1, "Evaluating"):
            runner.run_fold(split)
        results = runner.compute_results()

    return Evaluation(
        results=results,
        classes=training.classes,
        loss=parsed_loss,
        n_rows=runner.row_count,
        n_folds=fold_count,
        target=training.target,
        calibrated=None if runner.rarer_index is None else training.classes[runner.rarer_index],
        split_by=split_by,
        split_column=None if not key or key.column is None else str(training.names[key.column]),
    )


def _name_models(models: Any) -> dict[str, Any]:
    """Validate the models, and key them by the caller's names or else by their class names."""
    if isinstance(models, Mapping):
        models_by_name = {str(name): model for name, model in models.items()}
    else:
        models_by_name, name_counts = {}, Counter[str]()
        for model in models if isinstance(models, list | tuple) else [models]:
            name = type(model).__name__
            name_counts[name] += 1
            suffix = f" {name_counts[name]}" if name_counts[name] > 1 else ""
            models_by_name[name + suffix] = model
    for model in models_by_name.values() or [None]:
        _validate_model(model)
    if BASELINE_NAME in models_by_name:
        raise InputError(t"the name {BASELINE_NAME!r} is reserved for the baseline")
    return models_by_name


def _validate_model(model: Any) -> None:
    if is_instance(model, "bayeskit.networks.network", "Network"):
        raise InputError(
            "a network cannot be refitted to each fold as it is: pass "
            "NetworkClassifier(network), which keeps its graph and learns its tables"
        )
    if isinstance(model, type) or not hasattr(model, "predict_proba"):
        raise InputError(t"expected a classifier, such as NaiveBayes(), not {model!r}")


def _open_rows(X: Any, may_stream: bool, *column_arguments: Any) -> tuple[Any, Table | Stream]:
    """Return `X`, collected if it is lazy and cannot be streamed, and its rows."""
    if (stream := as_stream(X)) is None:
        return X, to_table(X)
    if may_stream and all(isinstance(each, str | int | None) for each in column_arguments):
        return X, stream.single_chunk or stream
    table = to_table(X).with_options(get_read_options(X))
    return table.source.data, table  # type: ignore[attr-defined]


def _read_training_rows(
    source: Table | Stream, y: Any, weights: Any, key: SplitKey | None, models: Mapping[str, Any]
) -> Dataset:
    semi_supervised = [name for name, model in models.items() if uses_unlabelled_rows(model)]
    with deduplicate_warnings(muted_topic=UNLABELLED_ROWS_TOPIC if semi_supervised else None):
        dataset = read_training_dataset(source, y, weights, key)
    if not dataset.is_labelled.any():
        raise InputError(NO_TRAINING_ROWS_MESSAGE)
    if key:
        if key.column is not None and str(dataset.names[key.column]) == dataset.target:
            raise InputError(
                t"{key.parameter} is the target {format_value(dataset.target)}, so no fold would "
                t"train on the classes that it tests"
            )
        dataset = _drop_rows_without_key(dataset, key)
    if semi_supervised and (unlabelled_count := int(dataset.is_unlabelled.sum())):
        emit_warning(
            t"{format_count(unlabelled_count, 'row')} without a class will help to "
            t"train {format_list(semi_supervised)}, but test no model"
        )
    return dataset


def _drop_rows_without_key(dataset: Dataset, key: SplitKey) -> Dataset:
    """Exclude the rows whose group or time is missing: in any fold, they could leak."""
    assert dataset.keys is not None
    has_key = ~np.isnan(dataset.keys)
    is_labelled = dataset.is_labelled & has_key
    if not is_labelled.any():
        raise InputError(t"{key.parameter} is missing in every row that has a class")
    if dropped_count := int(dataset.is_labelled.sum() - is_labelled.sum()):
        rows = format_count(dropped_count, "row")
        emit_warning(
            t"left out {rows} without a group"
            if key.parameter == "groups"
            else t"left out {rows} without a time"
        )
    return replace(dataset, is_labelled=is_labelled, is_unlabelled=dataset.is_unlabelled & has_key)


def _read_test_rows(
    test: Any,
    y: Any,
    weights: Any,
    training_rows: Table | Stream,
    training: Dataset,
    may_stream: bool,
) -> tuple[Any, Dataset]:
    """Return the caller's test table, and its rows."""
    y_is_column = isinstance(y, str | int)
    # When y names a column, a list is a table of rows and not an (X, y) pair.
    if isinstance(test, tuple if y_is_column else tuple | list) and len(test) == 2:
        test, y = test
    elif not y_is_column:
        raise InputError("test must be (X, y), unless y is the name of a column")
    if is_file_scan(test):
        options = _infer_scan_options(training_rows).with_classes(y, training.classes)
        test = test.with_options(options)
    test, source = _open_rows(test, may_stream, y)
    weight_column = weights if isinstance(weights, str) else None
    dataset = read_test_dataset(source, y, weight_column, training.classes)
    if not dataset.is_labelled.any():
        raise InputError("no row of the test table has a class")
    return test, dataset


def _infer_scan_options(rows: Table | Stream) -> CellOptions:
    """Return the options under which another file has the missing values and labels of `rows`."""
    table, states = rows.first_chunk if isinstance(rows, Stream) else rows, {}
    for column in np.flatnonzero(~table.holds_numbers).tolist():
        _, values, is_declared = table.factorize_column(column)
        markers = () if is_declared else select_missing_markers(values)
        states[table.names[column]] = list(set(values).difference([None], markers))
    return table.options.with_states(states)


def _create_candidate(
    model: Any, training: Dataset, held_out: Dataset, key: SplitKey | None, ignore: Any
) -> Candidate:
    """Exclude the ignored columns, and that of `key` unless `model` gives it a type."""
    names = training.names
    ignored = [ignore] if isinstance(ignore, str | int) else list(() if ignore is None else ignore)
    excluded = find_columns(ignored, names, "ignore")
    if key and key.column is not None and key.column not in find_typed_columns(model, names):
        excluded.append(key.column)
    test_excluded = find_names([str(names[j]) for j in excluded], map(str, held_out.names))
    return Candidate(model, excluded, [j for j in test_excluded if j is not None])


def find_typed_columns(model: Any, names: Sequence[Any]) -> list[int | None]:
    """Return the columns that the hyperparameters of a bayeskit model name."""
    settings = model.get_hyperparameters() if isinstance(model, Classifier) else {}
    typed_names: list[Any] = []
    for parameter in _COLUMN_TYPE_PARAMETERS:
        setting = settings.get(parameter, ())
        setting = setting.columns if isinstance(setting, TextOptions) else setting
        is_collection = np.iterable(setting) and not isinstance(setting, str)
        typed_names.extend(setting if is_collection else [setting])
    return find_names([name for name in typed_names if isinstance(name, str)], map(str, names))

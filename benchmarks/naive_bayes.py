"""Naive Bayes beside scikit-learn, set to estimate the same model."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import softmax
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline

import bayeskit as bk
from benchmarks import inputs
from benchmarks.harness import Job

SKLEARN = "scikit-learn"


def create_model(**settings):
    """Create a `NaiveBayes` that estimates the same model as scikit-learn."""
    return bk.NaiveBayes(prior_alpha=0, var_prior=0, **settings)


def generate_fit_predict_jobs(name, model, peer, X, y, targets=(2, 2), tolerance=1e-6):
    """Yield the fit and the prediction of a model that takes the same input as its peer."""

    def extract(fitted):
        return fitted.predict_proba(X[:200])

    peers = {SKLEARN: lambda: peer.fit(X, y)}
    yield Job(
        f"{name}, fit", lambda: model.fit(X, y), peers, targets[0], extract, extract, tolerance
    )
    yield Job(
        f"{name}, predict_proba",
        lambda: model.predict_proba(X),
        {SKLEARN: lambda: peer.predict_proba(X)},
        targets[1],
        tolerance=tolerance,
    )


def generate_categorical_jobs():
    """Yield the jobs on a million categorical rows, and on one."""
    X, y = inputs.make_categorical(1_000_000, 50, 8, 5)
    model, peer, row = create_model(), CategoricalNB(), X[:1]
    yield from generate_fit_predict_jobs("categorical NB, 1M × 50", model, peer, X, y, (80, 30))
    peers = {SKLEARN: lambda: peer.predict_proba(row)}
    yield Job("categorical NB, one row", lambda: model.predict_proba(row), peers, 11)


def generate_gaussian_jobs():
    """Yield the jobs on a million numeric rows."""
    X, y = inputs.make_gaussian(1_000_000, 50, 5)
    yield from generate_fit_predict_jobs(
        "Gaussian NB, 1M × 50", create_model(), GaussianNB(), X, y, (20, 25)
    )


def fit_sklearn_pair(frame):
    """Fit scikit-learn to a mixed frame: one model for strings and one for numbers."""
    strings = [name for name in frame if name.startswith("x")]
    codes = np.column_stack([pd.factorize(frame[name])[0] for name in strings])
    numbers, y = frame[[name for name in frame if name.startswith("n")]].to_numpy(), frame["class"]
    return (CategoricalNB().fit(codes, y), codes), (GaussianNB().fit(numbers, y), numbers)


def predict_from_pair(pair):
    """Combine the two models of `fit_sklearn_pair` into the posterior of 200 rows."""
    joint = sum(model.predict_joint_log_proba(X[:200]) for model, X in pair)
    return softmax(joint - pair[0][0].class_log_prior_, axis=1)


def generate_frame_jobs(size, frame, targets=(2, 2)):
    """Yield fits from a pandas frame, a Polars frame and a CSV file."""

    def make_job(name, get_table, get_peer_table, target):
        return Job(
            f"{name} to model, {size}",
            lambda: create_model().fit(get_table(), "class"),
            {f"pandas + {SKLEARN}": lambda: fit_sklearn_pair(get_peer_table())},
            target,
            lambda model: model.predict_proba(frame[:200]),
            predict_from_pair,
        )

    polars_frame = pl.from_pandas(frame)
    yield make_job("pandas frame", lambda: frame, lambda: frame, targets[0])
    yield make_job("Polars frame", lambda: polars_frame, lambda: frame, targets[0])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "table.csv"
        polars_frame.write_csv(path)
        yield make_job(
            "CSV file", lambda: bk.read_table(path), lambda: pd.read_csv(path), targets[1]
        )


def generate_mixed_jobs():
    """Yield fits to a million rows of strings and numbers."""
    yield from generate_frame_jobs("1M × 20", inputs.make_mixed_frame(1_000_000, 10), (10, 4))


def generate_shape_jobs():
    """Yield jobs on inputs of unusual shape, type and layout."""
    for name, (row_count, column_count, class_count) in {
        "20 × 5": (20, 5, 2),
        "2k × 10k": (2_000, 10_000, 5),
        "1,000 classes": (50_000, 20, 1_000),
        "2M × 3": (2_000_000, 3, 2),
    }.items():
        X, y = inputs.make_categorical(row_count, column_count, 3, class_count)
        yield from generate_fit_predict_jobs(
            f"categorical NB, {name}", create_model(), CategoricalNB(), X, y
        )
        X, y = inputs.make_gaussian(row_count, column_count, class_count)
        yield from generate_fit_predict_jobs(
            f"Gaussian NB, {name}", create_model(), GaussianNB(), X, y
        )
    X, y = inputs.make_categorical(500_000, 10, 10_000, 5)
    model = create_model(categorical="all")
    yield from generate_fit_predict_jobs("categorical NB, 10k states", model, CategoricalNB(), X, y)
    X, y = inputs.make_categorical(1_000_000, 5, 100_000, 5)
    yield from generate_fit_predict_jobs(
        "categorical NB, 100k states", model, CategoricalNB(), X, y
    )
    X, y = inputs.make_gaussian(500_000, 50, 5)
    X_missing = np.where(np.random.default_rng(0).random(X.shape) < 0.5, np.nan, X)
    imputing_peer = make_pipeline(SimpleImputer(), GaussianNB())
    yield from generate_fit_predict_jobs(
        "Gaussian NB, half blank", create_model(), imputing_peer, X_missing, y, tolerance=None
    )
    for name, array in {"float32": X.astype(np.float32), "column-major": X.copy("F")}.items():
        yield from generate_fit_predict_jobs(
            f"Gaussian NB, {name}", create_model(), GaussianNB(), array, y, tolerance=1e-2
        )
    yield from generate_frame_jobs("1,000 × 20", inputs.make_mixed_frame(1_000, 10))
    yield from generate_frame_jobs("1,000 × 4,000", inputs.make_mixed_frame(1_000, 2_000))


def generate_interface_jobs():
    """Yield jobs on lists, object arrays and wide frames, and single-row updates."""
    X, y = inputs.make_gaussian(100_000, 10, 3)
    X_wide, y_wide = inputs.make_gaussian(100, 2_000, 2)
    for name, table in {
        "100k lists of 10": (X.tolist(), y),
        "100k × 10 objects": (X.astype(object), y),
        "100 × 2,000": (X_wide, y_wide),
        "100 × 2,000 in Polars": (pl.DataFrame(X_wide, orient="row"), y_wide),
    }.items():
        yield from generate_fit_predict_jobs(
            f"Gaussian NB, {name}", create_model(), GaussianNB(), *table
        )
    for name, peer, (X, y) in (
        ("Gaussian NB, 3 classes", GaussianNB(), inputs.make_gaussian(2_000, 10, 3)),
        ("Gaussian NB, 300 classes", GaussianNB(), inputs.make_gaussian(5_000, 10, 300)),
        (
            "categorical NB, 2,000 columns",
            CategoricalNB(),
            inputs.make_categorical(100, 2_000, 4, 2),
        ),
    ):
        updates = [
            partial(model.fit(X, y).partial_fit, X[:1], y[:1]) for model in (create_model(), peer)
        ]
        yield Job(
            f"{name}, partial_fit of a row", updates[0], {SKLEARN: updates[1]}, tolerance=None
        )


def generate_ten_million_row_jobs():
    """Yield the jobs on ten million numeric rows."""
    X, y = inputs.make_gaussian(10_000_000, 50, 5)
    yield from generate_fit_predict_jobs(
        "Gaussian NB, 10M × 50", create_model(), GaussianNB(), X, y
    )


GROUPS = {
    "categorical": generate_categorical_jobs,
    "gaussian": generate_gaussian_jobs,
    "mixed": generate_mixed_jobs,
    "shapes": generate_shape_jobs,
    "interfaces": generate_interface_jobs,
    "tenfold": generate_ten_million_row_jobs,
}

"""Small jobs on synthetic data, which together call every kernel with its usual signatures."""

import sys
from collections.abc import Callable
from typing import Any

lazy import numpy as np
lazy import polars as pl
lazy from scipy import sparse

lazy from bayeskit.classifiers.aode import AODE
lazy from bayeskit.classifiers.count_naive_bayes import BernoulliNB, MultinomialNB
lazy from bayeskit.classifiers.discriminant import GaussianBayes
lazy from bayeskit.classifiers.ensemble.model import AutoBayes
lazy from bayeskit.classifiers.kdb import KDB
lazy from bayeskit.classifiers.naive_bayes import NaiveBayes
lazy from bayeskit.classifiers.network import NetworkClassifier
lazy from bayeskit.classifiers.spode import SPODE
lazy from bayeskit.classifiers.tan import TAN
lazy from bayeskit.classifiers.weighted.model import WeightedNB
lazy from bayeskit.distributions.noisy_or import NoisyOr
lazy from bayeskit.evaluation.importance import compute_importance
lazy from bayeskit.io.formats.csv.boundaries import find_last_record_end
lazy from bayeskit.io.formats.csv.dialect import CSVDialect
lazy from bayeskit.mixtures.gaussian.model import GaussianMixture
lazy from bayeskit.mixtures.latent_class.model import LatentClass
lazy from bayeskit.networks.learn import learn_network
lazy from bayeskit.networks.network import Network

_ROW_COUNT, _LARGE_ROW_COUNT = 1200, 80_000
_NUMBERS = ["size", "price", "count"]


def _create_table(row_count: int = _ROW_COUNT) -> pl.DataFrame:
    """Return labels, floats and integers that depend on "class", and have missing values."""
    random = np.random.default_rng(0)
    classes, groups = random.integers(2, size=(2, row_count))
    table = pl.DataFrame(
        {
            "class": np.array(["no", "yes"])[classes],
            "group": np.array(["a", "b"])[groups],
            "grade": np.array([*"cdef"])[classes + random.integers(3, size=row_count)],
            "size": random.normal(3 * (classes ^ groups)),
            "price": random.lognormal(classes),
            "count": 2 * random.poisson(1 + classes),
        }
    )
    return table.with_columns(
        pl.when(pl.Series(random.random(row_count) > 0.1)).then(name) for name in ("grade", "size")
    )


def _fit_and_predict(model: Any, table: pl.DataFrame) -> Any:
    features = table.drop("class")
    model.fit(features, table["class"]).predict_proba(features)
    model.predict(features[:1])
    model.compute_contributions(features[:2], model.classes_[0])
    return model


def run_network_job() -> None:
    """Learn discrete networks, and query them by every method."""
    table = _create_table()
    network = learn_network(table, search="hc")
    learn_network(table.drop_nulls(), search="exact")
    given = {"group": "a"}
    network.marginals(given)
    network.mpe(given)
    network.compute_sensitivity("class", "yes", given)
    network.predict(table.drop("class"), "class")
    network.log_likelihood(table)
    network.impute(table)
    network.sample(10, random_state=0)
    for method in ("gibbs", "weighting"):
        network.query("class", given, method, n=1000, random_state=0)


def run_ensemble_job() -> None:
    """Fit AutoBayes and KDB."""
    noise = np.random.default_rng(0).normal(size=(_ROW_COUNT, 5))
    table = _create_table().hstack(pl.DataFrame(noise))  # importance rescores narrow rows whole
    compute_importance(_fit_and_predict(AutoBayes(), table), table[:100], "class")
    large_table = _create_table(_LARGE_ROW_COUNT)  # its counts are merged from several blocks
    KDB().fit(large_table.cast({"grade": pl.Enum([*"cdef"])}), "class")


def run_classifier_job() -> None:
    """Fit naive and semi-naive classifiers, with and without row weights."""
    table = _create_table()
    for model in (WeightedNB(), SPODE(), TAN(), AODE(), KDB(), NetworkClassifier()):
        _fit_and_predict(model, table)
        model.fit(table, "class", sample_weight=np.full(len(table), 0.5))
    _fit_and_predict(NaiveBayes(numeric={"price": "kde", "count": "poisson"}), table)


def run_gaussian_job() -> None:
    """Fit Gaussian classifiers and mixtures."""
    table = _create_table()
    for covariance in ("full", "tied"):
        _fit_and_predict(GaussianBayes(covariance), table)
    wide = np.random.default_rng(0).normal(size=(200, 48))
    for covariance in ("full", "diag"):
        for rows in (table.select(_NUMBERS), wide):
            model = GaussianMixture(2, covariance_type=covariance, random_state=0, tol=1)
            model.fit(rows).predict(rows)
    LatentClass(n_init=1, tol=1).fit(table).predict(table)


def run_continuous_network_job() -> None:
    """Learn Gaussian and hybrid networks, and diagnose with a noisy-OR network."""
    table = _create_table()
    learn_network(np.random.default_rng(0).normal(size=(100, 30)), numeric="gaussian")
    learn_network(table.drop_nulls(), numeric="gaussian").predict(table.drop("size"), "size")
    _fit_and_predict(NetworkClassifier(numeric="gaussian"), table)
    causes, findings = [f"cause{i}" for i in range(30)], [f"finding{i}" for i in range(14)]
    noisy_or = NoisyOr(links=dict.fromkeys(causes, 0.5), leak=0.01)
    Network(
        states=dict.fromkeys(causes + findings, ("yes", "no")),
        parents=dict.fromkeys(findings, causes),
        tables=dict.fromkeys(causes, (0.1, 0.9)) | dict.fromkeys(findings, noisy_or),
    ).marginals(dict.fromkeys(findings[:8], "yes"))


def run_input_job() -> None:
    """Read text, counts and columns of many labels."""
    random = np.random.default_rng(0)
    counts = random.poisson(0.3, (_ROW_COUNT, 20))
    for class_count in (2, 20):
        classes = np.arange(_ROW_COUNT) % class_count
        for model in (MultinomialNB(), BernoulliNB()):
            for rows in (counts, sparse.csr_array(counts)):
                model.fit(rows, classes).predict(rows)
    table = _create_table(_LARGE_ROW_COUNT).with_columns(
        text=pl.format("a {} text, in group {}", "class", "group"),
        code=pl.format("code{}", pl.int_range(pl.len()) % 300),
    )
    _fit_and_predict(NaiveBayes(text=["text"]), table)
    find_last_record_end(b'"a"\n', CSVDialect(",", '"'), b"\n")  # as in a file of several chunks


JOBS: dict[str, Callable[[], None]] = {
    "networks": run_network_job,
    "ensembles": run_ensemble_job,
    "Gaussian models": run_gaussian_job,
    "classifiers": run_classifier_job,
    "continuous networks": run_continuous_network_job,
    "input": run_input_job,
}
"""The jobs by name, longest first."""

if __name__ == "__main__":
    JOBS[sys.argv[1]]()

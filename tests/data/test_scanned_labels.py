"""A scan reads a model's states as labels, even if they are spelled like missing values."""

import pytest
from numpy.testing import assert_allclose

import bayeskit as bk

ROWS = {"test": ["+", "+", "-", "-", "-", "+"], "outcome": ["+", "+", "-", "-", "+", "+"]}
NEGATIVE = {"test": ["-", "-"], "outcome": ["-", "-"]}


@pytest.fixture
def scan(tmp_path):
    (tmp_path / "rows.csv").write_text("test,outcome\n-,-\n-,-\n")
    return bk.scan_table(tmp_path / "rows.csv", header=True)


def test_classifier_reads_its_states_and_classes(scan):
    model = bk.NaiveBayes().fit(ROWS, "outcome")
    assert_allclose(model.predict_proba(scan), model.predict_proba(NEGATIVE))
    assert model.score(scan, "outcome") == 1
    assert bk.measure_drift(model, scan)["missing_rate"].to_list() == [0]
    model.partial_fit(scan, "outcome")
    assert model.class_count_.tolist() == [4, 4]
    assert_allclose(model.probabilities_["test"][1], [1 / 6, 5 / 6])


def test_latent_classes_read_their_states(scan):
    model = bk.LatentClass(1).fit(ROWS)
    assert_allclose(model.score_samples(scan), model.score_samples(NEGATIVE))
    assert model.score(scan) == pytest.approx(model.score(NEGATIVE))
    assert model.impute(scan).to_dict(as_series=False) == NEGATIVE


def test_network_reads_its_states_from_the_columns_present(scan):
    network = bk.fit_network({"test": ["outcome"]}, ROWS)
    assert bk.fit_network(network, scan).counts["outcome"].tolist() == [0, 2]
    assert network.updated(scan).counts["outcome"].tolist() == [4, 4]
    assert network.impute(scan).to_dict(as_series=False) == NEGATIVE
    network = network.add_variable("region", ["NA", "EU"])
    assert_allclose(network.log_likelihood(scan), network.log_likelihood(NEGATIVE))


def test_evaluation_reads_test_scan_with_training_labels(scan):
    model = bk.NaiveBayes().fit(ROWS, "outcome")
    results = bk.evaluate(bk.NaiveBayes(), ROWS, "outcome", test=scan)
    assert_allclose(results.probabilities, model.predict_proba(NEGATIVE))

"""A scikit-learn script for each subcommand: `fit`, `predict` or `cluster`, and its arguments."""

import sys

import pandas as pd
lazy import joblib
lazy from scipy.special import softmax
lazy from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
lazy from sklearn.mixture import GaussianMixture
lazy from sklearn.naive_bayes import CategoricalNB, GaussianNB


def read_table(path):
    """Read a CSV or Parquet file."""
    return pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path)


def encode_labels(table, categories):
    """Return the columns of `categories` as integer codes."""
    return pd.DataFrame(
        {name: known.get_indexer(table[name]) for name, known in categories.items()}
    )


def write_probabilities(probabilities, path):
    """Write each row's most probable class and its probabilities as CSV."""
    frame = pd.DataFrame(probabilities)
    frame.insert(0, "prediction", probabilities.argmax(axis=1))
    frame.to_csv(path, index=False)


def fit_classifier(model_name, data_path, model_path):
    """Fit a model to the numbers, and another to the strings if there are any."""
    table = read_table(data_path)
    y, codes, categories = table.pop("class"), {}, {}
    for name in table.select_dtypes(exclude="number"):
        codes[name], categories[name] = pd.factorize(table.pop(name))
    numeric_model = GaussianNB() if model_name == "nb" else QuadraticDiscriminantAnalysis()
    label_model = CategoricalNB().fit(pd.DataFrame(codes), y) if codes else None
    joblib.dump((numeric_model.fit(table, y), label_model, categories), model_path)


def predict_classes(model_path, data_path, output_path):
    """Write the posteriors under the models of `fit_classifier`."""
    numeric_model, label_model, categories = joblib.load(model_path)
    table = read_table(data_path)
    numbers = table[numeric_model.feature_names_in_]
    if label_model is None:
        probabilities = numeric_model.predict_proba(numbers)
    else:
        scores = numeric_model.predict_joint_log_proba(numbers) - label_model.class_log_prior_
        scores += label_model.predict_joint_log_proba(encode_labels(table, categories))
        probabilities = softmax(scores, axis=1)
    write_probabilities(probabilities, output_path)


def cluster_rows(cluster_count, data_path, output_path):
    """Write the responsibilities under a Gaussian mixture with default settings."""
    table = read_table(data_path)
    model = GaussianMixture(int(cluster_count), random_state=0).fit(table)
    write_probabilities(model.predict_proba(table), output_path)


SUBCOMMANDS = {"fit": fit_classifier, "predict": predict_classes, "cluster": cluster_rows}
SUBCOMMANDS[sys.argv[1]](*sys.argv[2:])

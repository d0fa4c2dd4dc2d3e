"""Text columns, through the model that reads them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

import bayeskit as bk
from bayeskit._runtime import parallel
from bayeskit.serialization import archive


def messages(seed, n_rows=60, n_classes=3):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    return [" ".join(f"w{c + k}" for k in rng.zipf(1.5, rng.integers(4, 12))) for c in y], y


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 11])
def test_text_equals_scikit_learn(n_classes, either_mode):
    (texts, y), (new, _) = messages(0, 90, n_classes), messages(1)
    weights, words = np.random.default_rng(0).random(90) * 3, CountVectorizer()
    peer = MultinomialNB(alpha=0.5).fit(words.fit_transform(texts), y, weights)
    model = bk.NaiveBayes(alpha=0.5, prior_alpha=0).fit(texts, y, weights)
    assert_close(
        model.predict_joint_log_proba(new), peer.predict_joint_log_proba(words.transform(new))
    )
    assert list(model.tokens_[0]) == words.get_feature_names_out().tolist()
    assert_close(list(model.tokens_[0].values()), peer.feature_count_.T)


def test_text_columns_multiply_with_the_others():
    (body, y), (title, _) = messages(2), messages(3)
    X = pd.DataFrame({"body": body, "size": np.sin(range(60)), "title": title, "odd": y == 1})

    def likelihood(columns):
        model = bk.NaiveBayes().fit(X[columns], y)
        return model.predict_joint_log_proba(X) - np.log(model.class_prior_)

    assert_close(likelihood(list(X)), sum(likelihood([name]) for name in X))


@pytest.mark.parametrize(
    "convert", [tuple, np.array, pd.Series, pl.Series, lambda texts: pd.Series(texts, name="note")]
)
def test_any_sequence_of_strings(convert):
    texts, y = messages(4, 1200)
    listed, model = bk.NaiveBayes().fit(texts, y), bk.NaiveBayes().fit(convert(texts), y)
    assert_close(model.predict_proba(texts), listed.predict_proba(convert(texts)))


def test_missing_texts_and_unseen_tokens_add_nothing():
    texts, y = messages(5)
    model = bk.NaiveBayes().fit([None, "?", "N/A", *texts[3:]], y)
    assert all(token.startswith("w") for token in model.tokens_[0])
    assert_close(model.predict_proba([None, "", "never seen", np.nan]), [model.class_prior_] * 4)
    assert_close(model.predict_proba(["W2 never"]), model.predict_proba(["w2"]))
    assert model.predict_proba(pd.DataFrame({0: []})).shape == (0, 3)
    empty = bk.NaiveBayes(text=[0]).fit([" ", "?"], ["a", "b"])
    assert_close(empty.predict_proba(["word"]), [[0.5, 0.5]])


def test_maximum_likelihood_rules_classes_out():
    model = bk.NaiveBayes(alpha=0, text=[0]).fit(["red sky", "grey sky"], ["dry", "wet"])
    assert_close(model.predict_proba(["red sky tonight"]), [[1, 0]])
    with pytest.raises(bk.ImpossibleEvidence, match="row 1"):
        model.predict(["sky", "red grey"])


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "text"), [(90, "auto"), (90, [0]), (24_000, "auto")])
def test_any_chunking_gives_the_same_model(n_rows, text, tmp_path):
    texts, y = messages(6, n_rows)
    texts[:3], y = ["short", "?", "short"], np.sort(y)[::-1]
    weights = np.random.default_rng(6).integers(1, 4, size=n_rows)
    whole, model = bk.NaiveBayes(text=text).fit(texts, y, weights), bk.NaiveBayes(text=text)
    for part in np.split(np.arange(n_rows), [3, n_rows // 4, 3 * n_rows // 4]):
        model.partial_fit([texts[i] for i in part], y[part], sample_weight=weights[part])
        bk.save(model, tmp_path / "model")
        model = pickle.loads(pickle.dumps(bk.load(tmp_path / "model")))
    assert list(model.tokens_[0]) == list(whole.tokens_[0])
    assert_close(model.predict_proba(texts), whole.predict_proba(texts))


def test_result_is_independent_of_threads_and_batch_size(monkeypatch):
    texts, y = messages(7, 2000)
    expected = bk.NaiveBayes().fit(texts, y).predict_proba(texts)
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 1000)
    monkeypatch.setattr("bayeskit.stats.text_counts.TYPICAL_VOCABULARY_SIZE", 1)
    for n_jobs in (1, 3):
        actual = bk.NaiveBayes(n_jobs=n_jobs).fit(texts, y).predict_proba(texts)
        assert_array_equal(actual, expected)


def test_too_many_tokens_keep_the_fitted_state(monkeypatch):
    texts, y = messages(8)
    model = bk.NaiveBayes().fit({"note": texts}, y)
    expected = model.predict_proba(texts)
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.0001")
    with pytest.raises(bk.TooLarge, match="tokens of 'note'"):
        model.partial_fit([" ".join(map(str, range(5000)))], [0])
    assert_array_equal(model.predict_proba(texts), expected)


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        ("ends", [1, 9], "not valid text"),
        ("ends", [2, 2], "not valid text"),
        ("letters", [97, 0xD800], "not valid text"),
        ("letters", [97.0, 98.0], "not valid text"),
        ("letters", [97, 97], "listed twice"),
        ("counts", [[1, 0]], "shape"),
        ("counts", [[1, 0], [0, -1]], "negative"),
    ],
)
def test_rejects_corrupt_tokens(part, value, message, tmp_path):
    bk.save(bk.NaiveBayes(text=[0]).fit(["a", "b"], [0, 1]), path := tmp_path / "model")
    with archive.open_archive(path) as (header, arrays):
        archive.write_archive(path, header, arrays | {f"words/0/{part}": np.array(value)})
    with pytest.raises(bk.InputError, match=f"damaged.*{message}"):
        bk.load(path)


@pytest.mark.parametrize(
    ("name", "target", "most"),
    [("sms_spam.tsv", "column_1", 0.015), ("waimai_10k.csv", "label", 0.125)],
)
def test_error_on_public_text(shared, name, target, most):
    table = bk.read_table(shared / "text" / name, header=target == "label")
    folds = np.random.RandomState(0).permutation(len(table)) % 5
    assert bk.evaluate(bk.NaiveBayes(), table, target, cv=folds).error <= most


def test_rejects_text_past_the_memory_limit(monkeypatch):
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "0.05")
    model = bk.NaiveBayes(text=[0]).fit(["spam " * 4_000, "ham"], ["bad", "good"])
    with pytest.raises(bk.TooLarge, match="1,299,999 characters"):
        model.predict(["spam " * 260_000])


def test_a_long_text_is_numbered_in_parts(monkeypatch):
    texts, y = messages(3)
    expected = bk.NaiveBayes().fit(texts, y).predict_proba(texts)
    monkeypatch.setattr("bayeskit.data.vocabulary._MAX_INSERT_BATCH", 7)
    assert_close(bk.NaiveBayes().fit(texts, y).predict_proba(texts), expected)

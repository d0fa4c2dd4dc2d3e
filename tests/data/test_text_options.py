"""Word n-grams and stop words, against CountVectorizer and in every model that reads text."""

import json
import pickle
import zipfile
from collections import Counter

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import bayeskit as bk

WORDS = ["the", "not", "Good", "bad", "film", "very", "café", "42", "of", "plot"]
OPTIONS = bk.TextOptions(["text"], ngrams=2, stop_words=["the", "of"])
MODELS = [bk.NaiveBayes, bk.WeightedNB, bk.SPODE, bk.TAN, bk.AODE, bk.KDB, bk.NetworkClassifier]


def make_texts(count, words=WORDS, separators=(" ", "  ", "\n"), max_length=9):
    rng = np.random.default_rng(0)
    return [
        "".join(rng.choice(words) + rng.choice(separators) for _ in range(length))
        for length in rng.integers(max_length, size=count)
    ]


@pytest.fixture(scope="module")
def reviews():
    """Rows whose class depends only on the order of two words."""
    rng = np.random.default_rng(0)
    y, fillers = rng.integers(2, size=200), rng.choice(["plot", "cast", "music"], 200)
    phrases = np.where(y, "dog bites the man", "man bites the dog")
    texts = [f"{phrase} of {filler}" for phrase, filler in zip(phrases, fillers, strict=True)]
    return pl.DataFrame({"text": texts, "paid": rng.choice(["card", "cash"], 200), "y": y})


@pytest.mark.parametrize("stop_words", [None, "english", ["film", "café"]])
@pytest.mark.parametrize("ngrams", [1, 2, 3, 5])
def test_word_tokens_match_count_vectorizer(ngrams, stop_words):
    texts = make_texts(100, separators=(" ", ", ", "-", "!\n"))
    analyze = CountVectorizer(
        ngram_range=(1, ngrams), stop_words=stop_words, token_pattern=r"\w+"
    ).build_analyzer()
    spans, offsets = bk.TextOptions(ngrams=ngrams, stop_words=stop_words).tokenize_texts(texts)
    tokens = spans.to_strings()
    for text, start, stop in zip(texts, offsets, offsets[1:], strict=False):
        punctuation = Counter(filter(",-!".__contains__, text))
        assert Counter(tokens[start:stop]) == Counter(analyze(text)) + punctuation


@pytest.mark.parametrize("ngrams", [2, 3, 4])
def test_chinese_tokens_match_character_ngrams(ngrams):
    texts = make_texts(60, list("很好吃太慢了不"), separators=("",))
    model = bk.NaiveBayes(text=bk.TextOptions([0], ngrams=ngrams)).fit(texts, [0] * 60)
    peer = CountVectorizer(analyzer="char", ngram_range=(1, ngrams))
    expected = zip(peer.fit_transform(texts).sum(axis=0).A1, peer.get_feature_names_out())  # noqa: B905
    assert {(counts[0], token) for token, counts in model.tokens_[0].items()} == {*expected}


@pytest.mark.parametrize(
    ("text", "stop_words", "expected"),
    [
        ("我的目的", ["的"], "我|我的|的目|目|目的"),
        ("为什么慢", ["为什么"], "么慢|慢"),
        ("什么", ["为什么"], "什|什么|么"),
        ("iPhone 好 Android", [], "iphone|好|android"),
        ("I DON’T care, don", ["don't"], "i|i care|care|care don|,|don"),
        ("new york, new car", ["New  York", ","], "new|new car|car"),
        ("theory", ["the"], "theory"),
        ("the", ["the", "\u200b"], ""),
        ("", ["the"], ""),
    ],
)
def test_omits_tokens_inside_stop_words(text, stop_words, expected):
    assert "|".join(bk.TextOptions(ngrams=2, stop_words=stop_words).list_tokens(text)) == expected


def test_tokens_do_not_span_texts():
    options = bk.TextOptions(ngrams=3, stop_words=["我们", "ab"])
    spans, offsets = options.tokenize_texts(["我", "们", "", "a", "b"])
    assert (spans.to_strings(), offsets.tolist()) == (list("我们ab"), [0, 1, 2, 2, 3, 4])


def test_posteriors_match_scikit_learn():
    texts, y = make_texts(300), np.arange(300) % 3
    model = bk.NaiveBayes(prior_alpha=0, text=bk.TextOptions([0], ngrams=3, stop_words="english"))
    peer = make_pipeline(CountVectorizer(ngram_range=(1, 3), stop_words="english"), MultinomialNB())
    actual, expected = (
        each.fit(texts[:200], y[:200]).predict_proba(texts[200:]) for each in (model, peer)
    )
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("model_class", [*MODELS, bk.AutoBayes])
def test_every_classifier_uses_and_saves_the_options(model_class, reviews, tmp_path):
    model = clone(model_class(text=OPTIONS)).fit(reviews, "y")
    assert model.score(reviews, reviews["y"]) == 1
    bk.save(model, tmp_path / "model")
    for copy in (bk.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.text == OPTIONS
        np.testing.assert_allclose(copy.predict_proba(reviews), model.predict_proba(reviews))
    top_words = bk.find_top_words(model, 2)["word"]
    assert {*top_words} == {"dog bites", "bites man", "man bites", "bites dog"}


def test_latent_classes_use_and_save_the_options(reviews, tmp_path):
    bk.save(bk.LatentClass(2, text=OPTIONS).fit(reviews.select("text")), tmp_path / "model")
    model = bk.load(tmp_path / "model")
    assert "bites dog" in model.tokens_["text"]
    assert abs(np.corrcoef(model.predict(reviews), reviews["y"])[0, 1]) == pytest.approx(1)


@pytest.mark.parametrize("columns", ["auto", ["text"]])
def test_chunks_give_the_same_counts(columns, tmp_path, chunked):
    texts = make_texts(90, max_length=30)
    rows = pl.DataFrame({"text": texts, "x": ["a", "b", "c"] * 30, "y": [0, 1] * 45})
    model = bk.NaiveBayes(text=bk.TextOptions(columns, ngrams=2, stop_words=["the"]))
    incremental = clone(model)
    for chunk in rows.iter_slices(3):
        incremental.partial_fit(chunk, "y")
    parts = rows[:4], rows[4:].select("x", "y", "text")
    merged = bk.merge([clone(model).fit(part, "y") for part in parts])
    rows.write_csv(tmp_path / "rows.csv")
    chunked(900)
    streamed = clone(model).fit(bk.scan_table(tmp_path / "rows.csv"), "y")
    expected = model.fit(rows, "y").tokens_["text"]
    assert "very good" in expected
    for other in (incremental, merged, streamed):
        np.testing.assert_equal(other.tokens_["text"], expected)
        np.testing.assert_allclose(other.predict_proba(rows), model.predict_proba(rows))


def test_rejects_counts_under_other_options(reviews):
    model, other = (bk.NaiveBayes(text=text).fit(reviews, "y") for text in (OPTIONS, ["text"]))
    with pytest.raises(bk.InputError, match="differ in 'text'"):
        bk.merge([model, other])
    with pytest.raises(bk.InputError, match="'text' cannot change"):
        other.set_params(text=OPTIONS).partial_fit(reviews, "y")


def test_explanations_name_ngrams_and_sql_rejects_text(reviews):
    model = bk.NaiveBayes(text=OPTIONS).fit(reviews, "y")
    assert "dog bites" in str(model.explain({"text": "The dog bites", "paid": None}))
    assert "contains “" in model.select_reasons(reviews[:1], 1).item(0, 0)
    with pytest.raises(bk.InputError, match="text"):
        bk.export_sql(model, table="reviews")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.filterwarnings("ignore:.*encoding was guessed")
def test_reads_stop_words_once(encoding, tmp_path):
    path = tmp_path / "stop.txt"
    path.write_bytes("我们\r\n\r\n 为什么 \r\n但是\r\n".encode(encoding))
    options = bk.TextOptions(stop_words=path)
    path.unlink()
    assert options == bk.TextOptions(stop_words={"但是", "我们", "为什么"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ngrams": 0}, "ngrams"),
        ({"ngrams": 6}, "ngrams"),
        ({"ngrams": (1, 2)}, "ngrams"),
        ({"stop_words": "chinese"}, "no file 'chinese'"),
        ({"stop_words": ["a", None]}, "None is not a string"),
        ({"stop_words": True}, "True is not a string"),
    ],
)
def test_rejects_invalid_options(arguments, message):
    with pytest.raises(bk.InputError, match=message):
        bk.TextOptions(**arguments)


def test_saved_model_cannot_name_a_file_of_stop_words(reviews, tmp_path):
    bk.save(bk.NaiveBayes(text=OPTIONS).fit(reviews, "y"), tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as old, zipfile.ZipFile(tmp_path / "new", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name.endswith(".json"):
                header = json.loads(content)
                header["text_options"]["text_options"][2] = __file__
                content = json.dumps(header)
            new.writestr(name, content)
    with pytest.raises(bk.InputError, match="stop words are not a list"):
        bk.load(tmp_path / "new")


def test_ignores_snowball_comments_in_a_stop_word_file(tmp_path):
    (path := tmp_path / "stop.txt").write_text(" | Pronouns\ni   | subject, singular\nme\nmy\n|\n")
    assert bk.TextOptions(stop_words=path).stop_words == ("i", "me", "my", "|")

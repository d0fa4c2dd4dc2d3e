import numpy as np
import polars as pl
import pytest

import bayeskit as bk
from bayeskit.evaluation.drift import measure_drift

CUTS = {"x": [0.5, 1.0, 2.0], "z": [1.0]}
MODELS = {
    "gaussian density": bk.NaiveBayes,
    "lognormal": lambda: bk.NaiveBayes(numeric="lognormal"),
    "kde": lambda: bk.NaiveBayes(numeric="kde"),
    "bins": lambda: bk.NaiveBayes(cuts=CUTS),
    "full covariance": bk.GaussianBayes,
    "tan": lambda: bk.TAN(cuts=CUTS),
    "spode": lambda: bk.SPODE(parent="a", cuts=CUTS),
    "aode": lambda: bk.AODE(cuts=CUTS),
    "kdb": lambda: bk.KDB(parents={"a": ["x"], "z": ["a", "x"]}, cuts=CUTS),
    "network search": lambda: bk.NetworkClassifier(cuts=CUTS),
    "given network": lambda: bk.NetworkClassifier({"a": ["y"], "x": ["y", "a"]}, cuts=CUTS),
    "multinomial": bk.MultinomialNB,
    "bernoulli": lambda: bk.BernoulliNB(binarize=1.0),
    "complement": bk.ComplementNB,
}


def draw_rows(seed, labels="pq", row_count=200):
    random = np.random.default_rng(seed)
    classes = random.choice([*labels], row_count)
    x = random.lognormal((classes == "p") * (1 - seed))
    return pl.DataFrame(
        {
            "x": x,
            "z": x * random.lognormal(size=row_count),
            "a": random.choice(["u", "v", f"w{seed}"], row_count),
            "note": [" ".join(random.choice([*"abcdefgh", c], 5).repeat(2)) for c in classes],
            "y": classes,
        }
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_decay_equals_a_fit_with_lighter_old_rows(name, tmp_path):
    chunks = [draw_rows(0), draw_rows(1, "opq"), draw_rows(2)]
    model, expected = MODELS[name](), MODELS[name]()
    if not hasattr(model, "text"):
        chunks = [chunk.select("x", "z", "y") for chunk in chunks]
    for chunk, decay in zip(chunks, [0.1, 0.5, 0.3], strict=True):
        model.partial_fit(chunk, "y", decay=decay)
    rows = pl.concat(chunks)
    expected.fit(rows, "y", np.repeat([0.15, 0.3, 1], 200))
    bk.save(model, tmp_path / "model")
    np.testing.assert_allclose(model.class_count_, expected.class_count_)
    for actual in (model, bk.load(tmp_path / "model")):
        np.testing.assert_allclose(actual.predict_proba(rows), expected.predict_proba(rows), 1e-8)


def test_weighted_model_decays_counts_and_keeps_weights():
    old, new = draw_rows(0), draw_rows(0).sample(150, seed=0)
    model = bk.WeightedNB().fit(old, "y")
    counts, weights = model.class_count_, model.column_weights_
    model.partial_fit(new, "y", decay=0.25)
    new_counts = np.unique_counts(new["y"].to_numpy()).counts
    np.testing.assert_allclose(model.class_count_, 0.25 * counts + new_counts)
    assert model.column_weights_ == pytest.approx(weights)


@pytest.mark.slow
def test_decay_scales_counts_that_em_imputed():
    old = draw_rows(0).drop("note").with_columns(pl.when(pl.col("z") < 3).then("x"))
    new, weights = draw_rows(1).drop("note"), np.full(200, 2.0)
    for create_model in (MODELS["tan"], MODELS["full covariance"], lambda: bk.SPODE(cuts=CUTS)):
        model = create_model().fit(old, "y").partial_fit(new, "y", sample_weight=weights)
        halved = create_model().fit(old, "y").partial_fit(new, "y", decay=0.5)
        for statistic in model.statistics_:
            for key, array in statistic.to_arrays().items():
                if statistic.key in ("imputed", "pairs", "moments") and key != "origin":
                    actual = halved.statistics_[type(statistic)].to_arrays()[key]
                    np.testing.assert_allclose(2 * actual, array, atol=1e-9)


def test_histograms_follow_the_decay():
    old, new = (draw_rows(seed, row_count=1000).select("x", "y") for seed in (0, 5))
    model = bk.NaiveBayes().fit(old, "y").partial_fit(new, "y", decay=0.2)
    frame = measure_drift(model, pl.concat([old, new]), np.repeat([0.2, 1], 1000))
    assert frame["psi"][0] < 0.01


def test_failed_update_leaves_the_model_undecayed(tmp_path):
    for name in ("kde", "kdb", "network search", "full covariance"):
        model = MODELS[name]().partial_fit(draw_rows(0), "y")
        bk.save(model, tmp_path / "before")
        with pytest.raises(bk.InputError):
            model.partial_fit(draw_rows(1).with_columns(x=np.inf), "y", decay=0.5)
        bk.save(model, tmp_path / "after")
        assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


@pytest.mark.parametrize("name", ["gaussian density", "kde", "tan", "kdb", "full covariance"])
def test_model_loads_after_its_counts_underflow(name, tmp_path):
    model, rows = MODELS[name]().fit(draw_rows(1, "opq"), "y"), draw_rows(0)
    for decay in (1e-300, 1e-22, 1e-10):
        model.partial_fit(rows, "y", decay=decay)
        bk.save(model, tmp_path / "model")
        assert np.isfinite(bk.load(tmp_path / "model").predict_proba(rows)).all()


@pytest.mark.parametrize("decay", [0, -0.5, 1.5, float("nan"), "0.5", True, None])
def test_rejects_decay_outside_the_unit_interval(decay):
    with pytest.raises(bk.InputError, match="decay must be a number above 0 and at most 1"):
        bk.NaiveBayes().partial_fit({"x": [1.5, 2.5]}, [0, 1], decay=decay)


@pytest.mark.parametrize("options", [{"decay": 0.5}, {"as_update": True}], ids=str)
def test_update_accepts_later_values_and_restarted_row_numbers(options):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    old = {"line": np.arange(200), "day": rng.normal(2 * y)}
    model = bk.NaiveBayes(numeric="bins")
    with pytest.warns(bk.BayeskitWarning, match="line"):
        model.fit(old, y)
    with pytest.warns(bk.BayeskitWarning, match="'day'.* the end bins count them"):
        model.partial_fit(old | {"day": old["day"] + 30}, y, **options)
    assert model.kinds_["line"] == "identifier"
    assert model.class_count_.sum() == 200 + 200 * options.get("decay", 1)


def test_states_whose_counts_underflow_do_not_change_the_tree():
    random = np.random.default_rng(0)
    a, y = random.choice([*"uvw"], 200), random.integers(2, size=200)
    b = np.where(random.random(200) < 0.9, a, "u")
    rows = pl.DataFrame({"a": a, "b": b, "c": np.where(random.random(200) < 0.8, b, "v")})
    model = bk.TAN().fit(pl.DataFrame({"a": ["old"], "b": "u", "c": "old"}).vstack(rows), [0, *y])
    model.partial_fit(rows, y, decay=1e-200)
    assert model.parents_ == bk.TAN().fit(rows, y).parents_ == {"a": [], "b": ["a"], "c": ["b"]}

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayeskit as bk
from bayeskit._runtime import parallel
from bayeskit.mixtures.latent_class import fitter
from bayeskit.mixtures.latent_class.model import LatentClass
from tests import naive_em
from tests.mixtures.samples import ignore_non_convergence
from tests.samples import make_mixed_table

LABELS = ["colour", "shape", "doors"]


def draw_latent_classes(seed, n_rows=600, k=3):
    rng = np.random.default_rng(seed)
    z = rng.choice(k, n_rows, p=np.arange(k, 0, -1) / (k * (k + 1) / 2))
    noisy = np.where(rng.random((4, n_rows)) < 0.85, z, rng.integers(k, size=(4, n_rows)))
    frame = pd.DataFrame({f"q{j}": [f"a{v}" for v in column] for j, column in enumerate(noisy)})
    frame["x"], frame["y"] = rng.normal(3 * z, 1), rng.normal(-40 * z, 20)
    return frame.mask(rng.random(frame.shape) < 0.1), z


@parametrize_with_checks([LatentClass(n_init=1)])
@pytest.mark.filterwarnings("ignore::bayeskit.BayeskitWarning")
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@ignore_non_convergence
@pytest.mark.parametrize("k", [3, 9])
def test_steps_match_reference_em(k, either_mode):
    frame, _ = make_mixed_table(0)
    first, last = (LatentClass(k, n_init=1, max_iter=n, tol=0).fit(frame) for n in (1, 5))
    history, posterior = naive_em.run_em_steps(frame, first.predict_proba(frame), LABELS, 4)
    assert last.history_[1:] == pytest.approx(history, rel=1e-10)
    order = np.argsort(posterior[0])
    actual = last.predict_proba(frame)
    assert actual[:, np.argsort(actual[0])] == pytest.approx(posterior[:, order], abs=1e-9)


@pytest.mark.slow
def test_recovers_generating_clusters():
    frame, z = draw_latent_classes(1)
    model = LatentClass("bic", n_init=3).fit(frame)
    assert (model.n_components_, [*model.bics_], model.converged_) == (3, [1, 2, 3, 4, 5], True)
    assert (model.predict(frame) == z).mean() > 0.97
    assert model.weights_ == pytest.approx([1 / 2, 1 / 3, 1 / 6], abs=0.05)
    assert model.means_["x"] == pytest.approx([0, 3, 6], abs=0.3)
    assert model.variances_["y"] == pytest.approx([400] * 3, rel=0.3)
    assert model.probabilities_["q0"].diagonal() == pytest.approx([0.9] * 3, abs=0.08)
    assert model.n_parameters_ == 2 + 3 * (4 * 2 + 2 * 2)
    assert model.bic(frame) == pytest.approx(model.bics_[3])
    assert LatentClass([2, 3], n_init=3).fit(frame).history_ == model.history_


@ignore_non_convergence
@pytest.mark.parametrize(("seed", "k"), [(3, 2), (7, 4), (11, 10)])
@pytest.mark.parametrize("prior", [0, 0.1, 1])
@pytest.mark.parametrize("is_ill_conditioned", [False, True])
def test_objective_is_monotonic(seed, k, prior, is_ill_conditioned):
    frame, _ = make_mixed_table(seed, 40)
    if is_ill_conditioned:
        frame = frame.assign(same=0.1, none=np.nan, far=frame["mass"] + 1e9)
        frame["apart"] = frame["length"] + 10.0 ** (seed % 12) * (np.arange(40) % 3)
        frame = pd.concat([frame, *[frame[:1]] * 30])
    model = LatentClass(k, alpha=prior, var_prior=prior, n_init=1, max_iter=30, tol=0).fit(frame)
    assert np.isfinite(model.history_).all()
    assert naive_em.is_non_decreasing(model.history_)


@pytest.mark.parametrize("sample_size", [20_000, 50])
def test_weights_equal_repeated_rows_in_any_order(sample_size, monkeypatch):
    monkeypatch.setattr(fitter, "_RESTART_SAMPLE_SIZE", sample_size)
    frame, _ = make_mixed_table(2, 100)
    weights = np.random.default_rng(0).integers(4, size=100)
    weighted = LatentClass(3, n_init=2).fit(frame.assign(w=weights), sample_weight="w")
    repeated = LatentClass(3, n_init=2).fit(frame.loc[frame.index.repeat(weights)][::-1])
    assert weighted.history_ == pytest.approx(repeated.history_)
    assert weighted.predict_proba(frame) == pytest.approx(repeated.predict_proba(frame))
    assert weighted.bic(frame, weights) == pytest.approx(repeated.bics_[3])


def test_posterior_is_invariant_to_units():
    frame, _ = make_mixed_table(3, 100)
    other = frame.assign(mass=frame["mass"] * 1e-4, length=frame["length"] + 1e9)
    a, b = (LatentClass(3, n_init=2).fit(X).predict_proba(X) for X in (frame, other))
    assert a == pytest.approx(b, abs=1e-5)


@pytest.mark.parametrize("gap", [30, 1e3, 1e6, 1e9])
@pytest.mark.parametrize(
    ("size", "k", "tolerance"), [(200, 2, 0.02), (200, 5, 0.02), (10, 3, 0.25)]
)
def test_estimates_variances_of_distant_clusters(gap, size, k, tolerance):
    groups = np.random.default_rng(0).normal(size=(k, size)) + gap * np.arange(k)[:, None]
    model = LatentClass(k, n_init=3).fit({"x": groups.ravel()})
    actual = model.variances_["x"][model.means_["x"].argsort()]
    assert actual == pytest.approx(groups.var(axis=1), abs=tolerance)


def test_estimates_narrow_variance_despite_wide_cluster_and_outlier():
    rng = np.random.default_rng(0)
    narrow, wide = rng.normal(0, 1e-3, 100), rng.normal(1e4, 1e3, 2_000)
    model = LatentClass(3).fit({"x": np.r_[wide, narrow, 1e9]})
    assert model.variances_["x"][:2] == pytest.approx([wide.var(), narrow.var()], rel=0.02)


def test_repeated_value_does_not_collapse_class():
    x = np.r_[np.random.default_rng(0).normal(size=200), [9.0] * 100]
    assert LatentClass().fit({"x": x}).variances_["x"].min() > 1e-3


def test_result_is_independent_of_threads_and_blocks(monkeypatch):
    frame, _ = draw_latent_classes(4)
    single_block = LatentClass(3, n_init=1).fit(frame)
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 1000)
    one, three = (LatentClass(3, n_init=1, n_jobs=n).fit(frame) for n in (1, 3))
    assert one.history_ == three.history_ == pytest.approx(single_block.history_)
    assert (one.predict_proba(frame) == three.predict_proba(frame)).all()


def test_clusters_texts_by_topic():
    rng = np.random.default_rng(0)
    topics = [f"{words} the of and".split() for words in ("oak elm ash", "cod eel ray")]
    frame = pd.DataFrame({"note": [" ".join(rng.choice(topics[i % 2], 12)) for i in range(60)]})
    model = LatentClass(text=["note"]).fit(frame)
    assert adjusted_rand_score(np.arange(60) % 2, model.predict(frame)) == 1
    assert model.tokens_["note"]["oak"].min() < 0.01


def test_impute_changes_only_missing_values():
    frame, _ = draw_latent_classes(5)
    model = LatentClass(3, n_init=2).fit(frame)
    shuffled = frame[frame.columns[::-1]].assign(extra=np.nan)
    imputed, is_missing = model.impute(shuffled), frame["x"].isna()
    assert imputed.drop(columns="extra").notna().all().all()
    assert imputed.mask(shuffled.isna()).equals(shuffled)
    expected = model.predict_proba(frame[is_missing]) @ model.means_["x"]
    assert imputed["x"][is_missing].to_numpy() == pytest.approx(expected)
    row = dict.fromkeys(frame) | {"q1": "a2", "q2": "never", "x": 6.0}
    with pytest.warns(bk.BayeskitWarning, match="never saw"):
        assert model.impute(row).items() >= {"q0": "a2", "q2": "never", "x": 6.0}.items()
    integers = pl.DataFrame({"n": [*range(0, 60, 3), 1, None]})
    assert LatentClass(1).fit(integers).impute(integers)["n"][-1] == pytest.approx(
        integers["n"].mean()
    )


def test_impute_keeps_state_that_resembles_missing_marker():
    regions = pl.Series(["EU", "EU", "NA", None], dtype=pl.Enum(["EU", "NA"]))
    frame = pl.DataFrame({"test": ["+", "+", "-", None], "region": regions})
    imputed = LatentClass(1).fit(frame).impute(frame)
    assert imputed.rows() == [("+", "EU"), ("+", "EU"), ("-", "NA"), ("+", "EU")]


def test_warns_once_of_non_convergence():
    with pytest.warns(bk.BayeskitWarning, match="not converged after 1 step") as caught:
        model = LatentClass([2, 3], max_iter=1).fit(draw_latent_classes(6)[0])
    assert (len(caught), model.converged_) == (1, False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": 0}, "n_components must be"),
        ({"n_components": "aic"}, "n_components must be"),
        ({"n_components": []}, "n_components must be"),
        ({"n_components": 61}, "61 clusters in 60 rows"),
        ({"alpha": -1}, "alpha must be"),
        ({"random_state": "x"}, "random_state must be"),
        ({"n_init": 0}, "n_init must be"),
    ],
)
def test_rejects_invalid_setting_and_keeps_state(settings, message):
    frame, _ = make_mixed_table(0)
    model = LatentClass(n_init=1).fit(frame)
    before = model.predict_proba(frame)
    with pytest.raises(bk.InputError, match=message):
        model.set_params(**settings).fit(frame)
    assert (model.predict_proba(frame) == before).all()


def test_excludes_identifiers():
    frame = make_mixed_table(0)[0].assign(id=range(60))
    with pytest.warns(bk.BayeskitWarning, match="left out the column 'id'"):
        assert LatentClass(n_init=1).fit(frame).kinds_["id"] == "identifier"
    with pytest.raises(bk.InputError, match="nothing to cluster by"):
        LatentClass().fit(frame[["id"]])


def test_small_weights_select_one_class():
    model = LatentClass("bic", n_init=1).fit(make_mixed_table(0)[0], sample_weight=1e-4)
    assert model.n_components_ == 1


def test_reports_row_of_zero_probability():
    model = LatentClass(alpha=0).fit(pd.DataFrame({"a": pd.Categorical([*"xy"], [*"xyz"])}))
    with pytest.raises(bk.ImpossibleEvidence, match="row 1"):
        model.predict(pd.DataFrame({"a": [*"xz"]}))


def test_recovers_parties_from_votes(shared):
    *votes, party = bk.read_table(shared / "uci" / "vote.csv").get_columns()
    assert adjusted_rand_score(party, LatentClass().fit_predict(pl.DataFrame(votes))) > 0.5


@pytest.mark.parametrize("plain", [False, True])
def test_save_and_load_preserve_model(plain, tmp_path):
    frame = draw_latent_classes(7, 90)[0].assign(note=["oak elm", "cod", None] * 30)
    model = LatentClass([2, 3], text=["note"], n_init=1, random_state=np.random.default_rng(0))
    bk.save(model.fit(frame), tmp_path / "model")
    loaded = bk.load(tmp_path / "model", plain=plain)
    assert type(loaded) is LatentClass
    assert loaded.get_hyperparameters() == model.get_hyperparameters() | {"random_state": None}
    assert (loaded.history_, loaded.bics_, loaded.converged_) == (model.history_, model.bics_, True)
    assert (loaded.predict_proba(frame) == model.predict_proba(frame)).all()


def test_loads_version_1_file():
    model = bk.load(Path(__file__).parents[1] / "saved" / "version-1-latent-class.bayes")
    row = {"colour": "red", "shape": None, "doors": 2, "mass": 2.0, "length": 44.0}
    assert model.predict_proba(row)[0] == pytest.approx(
        [0.166370033, 0.000318295, 0.833311672], abs=1e-8
    )

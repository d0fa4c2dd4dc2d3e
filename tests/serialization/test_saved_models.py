import io
import json
import pickle
import subprocess
import sys
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import bayeskit as bk
from bayeskit.classifiers.registry import CLASSIFIER_REGISTRY, get_classifier_class
from bayeskit.serialization.archive import open_archive, write_archive
from bayeskit.serialization.json_values import decode_value, encode_value

VERSION_1_FILE = Path(__file__).parents[1] / "saved" / "version-1.bayes"
LOANS = bk.read_table(Path(bk.__file__).parent / "examples" / "loans.csv")
EXPECTED = [0.0616304514, 0.840096325, 0.00496653112]
"""P(defaulted) of the first loans under the saved model, which learned from 120 of them."""
EXPECTED_BY_MODEL = {
    "nb": [0.0365778828, 0.578214693, 0.00991132152],
    "spode": [0.120169215, 0.170312392, 0.0429764405],
    "tan": [0.108011137, 0.302350965, 0.0774228253],
    "aode": [0.118640939, 0.231816166, 0.0609541462],
    "kdb": [0.00318041639, 0.785594679, 0.00217976738],
    "auto": [0.0644115481, 0.381388464, 0.0968701084],
    "gaussian": [0.0317129416, 0.551480503, 0.0136248906],
    "multinomial": [0.101694952, 0.962773308, 0.0815511549],
    "bernoulli": [0.118671044, 0.402360878, 0.118671044],
    "complement": [0.241502758, 0.986438495, 0.199826042],
}
NETWORK_FILE = VERSION_1_FILE.with_name("version-1-network.bayes")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.bayes"


def save_and_load(model, path):
    bk.save(model, path)
    return bk.load(path)


def test_version_1_file_predicts_and_updates():
    model = bk.load(VERSION_1_FILE)
    assert model.predict_proba(LOANS[:3])[:, 0] == pytest.approx(EXPECTED)
    assert (model.target_, model.alpha, model.kinds_["id"]) == ("outcome", 0.5, "identifier")
    model.partial_fit(LOANS.with_row_index("id")[120:], "outcome")
    assert model.class_count_.tolist() == [103, 297]
    assert model.kinds_["id"] == "identifier"


@pytest.mark.parametrize("name", EXPECTED_BY_MODEL)
def test_version_1_classifier_predicts(name):
    note = pl.format("a {} loan for someone {}", "purpose", "employment")
    model = bk.load(VERSION_1_FILE.with_name(f"version-1-{name}.bayes"))
    posterior = model.predict_proba(LOANS[:3].with_columns(note=note))
    assert posterior[:, 0] == pytest.approx(EXPECTED_BY_MODEL[name])


def test_version_1_amounts_stay_labels(path):
    bk.save(bk.NaiveBayes().fit({"x": ["$2M", "$3M"] * 2}, [*"abab"]), path)
    with open_archive(path) as (header, arrays):
        write_archive(content := path.with_name("version-1"), header | {"version": 1}, arrays)
    assert bk.load(content).states_ == {"x": ["$2M", "$3M"]}


def test_version_1_network_answers_query():
    network = bk.load(io.BytesIO(NETWORK_FILE.read_bytes()))
    assert network.query("cloudy", {"rain": "yes"})["yes"] == pytest.approx(0.28 / 0.31)


def test_round_trip_preserves_network(path):
    states = {"b": [2, "two", 0.5, 10**30], "是/..": [False, True], "a": ["NA"]}
    table = np.random.default_rng(0).dirichlet(np.ones(4), (1, 2)) * (1 + 1e-7)
    tables = {"b": table, "是/..": [5e-324, 1], "a": [1]}
    network = bk.Network(states, {"b": ["a", "是/.."]}, tables)
    loaded = save_and_load(network, path)
    assert (repr(loaded.states), loaded.parents) == (repr(network.states), network.parents)
    assert all(loaded.tables[v].tobytes() == network.tables[v].tobytes() for v in states)


def test_loading_a_network_imports_no_classifier():
    script = f"import sys, bayeskit; bayeskit.load({str(NETWORK_FILE)!r}); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sklearn", "polars", "bayeskit.classifiers"} & {*imported}


@pytest.mark.parametrize("name", CLASSIFIER_REGISTRY)
def test_round_trip_preserves_every_classifier(name, path):
    X = (
        LOANS.select(pl.selectors.numeric())
        if "count_naive_bayes" in CLASSIFIER_REGISTRY[name]
        else LOANS
    )
    model = get_classifier_class(name)().fit(X.with_columns(LOANS["outcome"]), "outcome")
    loaded = save_and_load(model, path)
    assert is_classifier(loaded)
    assert type(bk.load(path, plain=True)) is type(model)
    assert np.array_equal(loaded.predict_proba(LOANS), model.predict_proba(LOANS))


@pytest.mark.parametrize("numeric", ["gaussian", "kde", "poisson", "bins"])
@pytest.mark.parametrize("first_row_count", [1, 8, 200])
@pytest.mark.filterwarnings("ignore:the rows so far are too few")
def test_partial_fit_continues_after_loading(numeric, first_row_count, path):
    model = bk.NaiveBayes(numeric=numeric).partial_fit(LOANS[:first_row_count], "outcome")
    loaded = save_and_load(model, path)
    for classifier in model, loaded:
        classifier.partial_fit(LOANS[first_row_count:], "outcome")
    assert loaded.kinds_ == model.kinds_
    assert np.array_equal(loaded.predict_proba(LOANS), model.predict_proba(LOANS))


def test_round_trip_with_unnamed_columns_and_extreme_weights(path):
    X = np.random.default_rng(0).normal(1e9, [1e-3, 1, 1e40], (30, 3))
    model = bk.NaiveBayes().fit(X, np.arange(30) % 3, np.logspace(-200, 45, 30))
    loaded = save_and_load(model, path)
    assert not hasattr(loaded, "feature_names_in_")
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "labels", [["007", "是"], [False, True], [-1, 10**30], [1.0, 2.0], [2, "two"]], ids=str
)
def test_labels_keep_their_value_and_type(labels, path):
    model = bk.NaiveBayes(categorical="all").fit({"x": labels, "z": [0.5, 1e-300]}, labels)
    loaded = save_and_load(model, path)
    assert repr(loaded.classes_) == repr(model.classes_)
    assert repr(loaded.states_) == repr(model.states_)


@pytest.mark.parametrize(
    "value",
    [
        {1: (0.5, None), False: [np.float32(0.1), np.int8(3), np.True_], "dict": {}},
        [float("inf"), float("nan"), -0.0, 1.0, 2**70, "\udcff", np.str_("a"), np.float64(1)],
        [{"a"}, frozenset({2}), range(1, 7, 2), Fraction(1, 3)],
        np.array([[1.5, np.nan]], np.float32),
        np.array(["a", 1], object),
        np.array(["age", "income"]),
        pd.Index(["a", "b"], name="columns"),
        pd.Series([0.2, 0.8], [True, False], name="prior"),
        pl.Series("columns", ["a"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_settings_keep_their_value_and_type(value):
    assert repr(decode_value(json.loads(json.dumps(encode_value(value), allow_nan=False)))) == repr(
        value
    )


def test_saves_hyperparameters_of_last_fit(path):
    prior = LOANS.to_pandas()["outcome"].value_counts(normalize=True)
    model = bk.NaiveBayes(alpha=np.float32(2), class_prior=prior).fit(LOANS, "outcome")
    loaded = save_and_load(model.set_params(alpha=9), path)
    assert repr(loaded.alpha) == "np.float32(2.0)"
    pd.testing.assert_series_equal(loaded.class_prior, prior)


def test_save_is_deterministic(path):
    loaded = save_and_load(bk.NaiveBayes(numeric="kde").fit(LOANS, "outcome"), path)
    first = path.read_bytes()
    bk.save(loaded, path)
    assert path.read_bytes() == first
    assert {entry.date_time[0] for entry in zipfile.ZipFile(path).infolist()} == {1980}


def test_failed_save_leaves_no_file(path):
    class NaiveBayes(bk.NaiveBayes):
        pass

    with pytest.raises(NotFittedError):
        bk.save(bk.NaiveBayes(), path)
    for other in "model.bayes", NaiveBayes().fit(LOANS, "outcome"):
        with pytest.raises(bk.InputError, match="takes one of"):
            bk.save(other, path)
    with pytest.raises(bk.InputError, match="cannot save a setting of type complex"):
        encode_value([1j])
    assert not list(path.parent.iterdir())


def write_modified_copy(
    path, edit_header=None, members=None, compression=zipfile.ZIP_STORED, saved=VERSION_1_FILE
):
    """Copy `saved` to `path`, editing its header and replacing or removing members."""
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(path, "w", compression) as new:
        contents = {name: old.read(name) for name in old.namelist()}
        fields = json.loads(contents["bayeskit.json"])
        if edit_header:
            edit_header(fields)
        for name, data in (
            contents | {"bayeskit.json": json.dumps(fields)} | (members or {})
        ).items():
            if data is not None:
                new.writestr(name, data)
    return path


def to_npy_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["counts/rows_by_slot", "sketches/rows_totals"])
def test_row_counts_are_optional_and_validated(name, path, tmp_path):
    model = bk.NaiveBayes(numeric="kde").fit(LOANS, "outcome", np.full(len(LOANS), 0.5))
    bk.save(model, saved := tmp_path / "saved")
    with np.load(saved) as arrays:
        row_counts, member = arrays[name], f"{name}.npy"
    loaded = bk.load(write_modified_copy(path, members={member: None}, saved=saved))
    assert loaded.predict_proba(LOANS) == pytest.approx(model.predict_proba(LOANS))
    for invalid in (-row_counts, row_counts[:1], row_counts + np.inf, row_counts + 1e308):
        write_modified_copy(path, members={member: to_npy_bytes(invalid)}, saved=saved)
        with pytest.raises(bk.InputError, match="damaged"):
            bk.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(version=3), "newer bayeskit, in format version 3"),
        (lambda header: header.update(version="1"), "its version is '1'"),
        (lambda header: header.update(format="other"), "not a saved bayeskit model"),
        (lambda header: header.update(model="os.system"), "unknown type 'os.system'"),
        (lambda header: header.pop("classes"), "'classes' is missing"),
        (lambda header: header.update(classes=["a", "a"]), "not distinct labels"),
        (lambda header: header.update(classes=["a", "b", "c"]), r"shape \(2,\), not \(3,\)"),
        (lambda header: header.update(rows=-1), "counts of rows"),
        (lambda header: header["settings"].update(alpha=-1), "alpha must be"),
        (lambda header: header["settings"].update(colour=1), "colour"),
        (
            lambda header: header["settings"].update(text={"range": [0, 10**15, 1]}),
            "a range is longer",
        ),
        (lambda header: header["settings"].update(text={"array": ["|V9", []]}), "unknown type"),
        (lambda header: header["columns"][0].update(kind=9), "has an unknown type"),
        (lambda header: header["columns"][0].update(name="age"), "same name"),
        (lambda header: header["columns"][1].update(cuts=[2, 1]), "cuts of 'income'"),
        (lambda header: header["columns"][4]["states"].reverse(), "cuts of 'late_payments'"),
    ],
)
def test_rejects_invalid_header(change, message, path):
    with pytest.raises(bk.InputError, match=message):
        bk.load(write_modified_copy(path, change))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("counts/by_slot", lambda a: a[:, 1:], "by_slot has shape"),
        ("counts/by_slot", lambda a: a * np.nan, "not finite"),
        ("counts/by_slot", lambda a: a + 1, "no rows could give its counts"),
        ("counts/by_class", lambda a: -a, "no rows could give its counts"),
        ("counts/by_class", lambda a: a.astype(str), "does not hold numbers"),
        ("counts/by_class", lambda a: a.astype(object), "allow_pickle"),
        ("moments/weight", lambda a: -a, "no rows could give its moments"),
        ("moments/sums", lambda a: a + 1e300, "no rows could give its moments"),
        ("moments/origin", lambda a: a * np.nan, "no rows could give its moments"),
    ],
)
def test_rejects_invalid_statistics(name, change, message, path):
    with np.load(VERSION_1_FILE) as arrays:
        members = {f"{name}.npy": to_npy_bytes(change(arrays[name]))}
    with pytest.raises(bk.InputError, match=message):
        bk.load(write_modified_copy(path, members=members))


@pytest.mark.parametrize(
    ("change", "entries", "message"),
    [
        ({"name": "wet"}, None, "same name"),
        ({"states": ["a", "a"]}, None, "the state 'a' twice"),
        ({"parents": ["fog"]}, None, "'fog', which is no variable"),
        ({"parents": ["wet"] * 60}, None, "the parent 'wet' twice"),
        ({"parents": ["wet"]}, np.full(20, 0.5), "make a cycle"),
        ({}, np.ones(18), "sums to 2"),
        ({}, np.full(18, "0.5"), "do not match"),
    ],
)
def test_rejects_invalid_network(change, entries, message, path):
    members = {} if entries is None else {"tables/entries.npy": to_npy_bytes(entries)}
    write_modified_copy(
        path,
        lambda header: header["variables"][0].update(change),
        members,
        saved=NETWORK_FILE,
    )
    with pytest.raises(bk.InputError, match=f"damaged.*{message}"):
        bk.load(path)


def test_rejects_excessive_allocation(path, monkeypatch):
    oversized_array = to_npy_bytes(np.zeros(2)).replace(
        b"(2,), }" + b" " * 14, b"(999999999999999,), }"
    )
    for members in {"bayeskit.json": "[" * 10**6}, {"counts/by_class.npy": oversized_array}:
        with pytest.raises(bk.InputError, match="damaged"):
            bk.load(write_modified_copy(path, members=members))
    with pytest.raises(bk.InputError, match="is compressed"):
        bk.load(write_modified_copy(path, compression=zipfile.ZIP_DEFLATED))
    with pytest.raises(bk.TooLarge):
        decode_value({"array": ["<U999999", [""] * 10_000]})
    monkeypatch.setenv("BAYESKIT_MEMORY_GB", "1e-6")
    with pytest.raises(bk.TooLarge):
        bk.load(VERSION_1_FILE)


def test_rejects_missing_and_unrecognized_files(path):
    with pytest.raises(bk.InputError, match=r"cannot read .*model\.bayes: No such file"):
        bk.load(path)
    for content in (
        b"",
        pickle.dumps({}),
        write_modified_copy(path, None, {"bayeskit.json": None}).read_bytes(),
    ):
        path.write_bytes(content)
        with pytest.raises(bk.InputError, match="not a saved bayeskit model"):
            bk.load(path)
    with pytest.raises(bk.InputError, match="'sums' is missing"):
        bk.load(write_modified_copy(path, members={"moments/sums.npy": None}))


@given(offset=st.integers(4, VERSION_1_FILE.stat().st_size - 1), xor_mask=st.integers(1, 255))
def test_detects_truncation_and_corruption(offset, xor_mask, tmp_path_factory):
    data, path = (
        bytearray(VERSION_1_FILE.read_bytes()),
        tmp_path_factory.getbasetemp() / "broken.bayes",
    )
    path.write_bytes(data[:offset])
    with pytest.raises(bk.InputError, match="damaged or incomplete"):
        bk.load(path)
    data[offset] ^= xor_mask
    path.write_bytes(data)
    try:
        model = bk.load(path)
    except bk.InputError:
        return
    assert model.predict_proba(LOANS[:3])[:, 0] == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    ("model", "name", "change"),
    [
        ("tan", "pairs/counts", lambda a: -a),
        ("aode", "pairs/counts", lambda a: a + 1),
        ("spode", "pairs/counts", lambda a: a[::-1]),
        ("gaussian", "moments/products", lambda a: a + 1e300),
        ("gaussian", "moments/lost_weight", lambda a: a - 1),
        ("gaussian", "moments/lost_weight", lambda a: a + 1000),
        ("gaussian", "moments/lost_sums", lambda a: a + 1e300),
    ],
)
def test_rejects_pair_sums_inconsistent_with_marginals(model, name, change, path):
    saved = path.with_name("whole.bayes")
    bk.save(get_classifier_class(model)().fit(LOANS, "outcome"), saved)
    with np.load(saved) as arrays:
        members = {f"{name}.npy": to_npy_bytes(change(arrays[name]))}
    with pytest.raises(bk.InputError, match="no rows could give"):
        bk.load(write_modified_copy(path, members=members, saved=saved))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model_type", [bk.GaussianBayes, bk.AODE])
@pytest.mark.filterwarnings("ignore:EM for the missing values has not converged")
def test_accepts_rounding_error_in_merged_sums(model_type, seed, path, monkeypatch):
    monkeypatch.setattr("bayeskit.classifiers.missing.convergence.MAX_STEPS", 3)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 4)) * [1e-6, 1, 1e6, 0] + [1e6, 0, -1e12, 0.1]
    X[rng.random(X.shape) < 0.3] = np.nan
    y, weights, model = rng.integers(3, size=60), 10 ** rng.uniform(-20, 20, 60), model_type()
    for part in np.split(np.arange(60), [30, 31, 35]):
        model.partial_fit(X[part], y[part], sample_weight=weights[part])
    assert np.array_equal(save_and_load(model, path).predict_proba(X), model.predict_proba(X))


def test_distinguishes_saved_network_from_network_file(tmp_path):
    net, path = bk.load(NETWORK_FILE), tmp_path / "net.bif"
    net.write(path)
    with pytest.raises(bk.InputError, match="use read_network"):
        bk.load(path)
    with pytest.warns(bk.BayeskitWarning, match="For BIF, use write"):
        bk.save(net, path)
    with pytest.raises(bk.InputError, match=r"use bayeskit\.load"):
        bk.read_network(path)

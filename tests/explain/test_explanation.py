import math
from fractions import Fraction as F
from html.parser import HTMLParser
from itertools import product

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.base import clone

import bayeskit as bk
from tests.samples import make_mixed_table, parse_rows

LI_HANG = bk.read_example("lihang_4_1").to_pandas()
SAILING = parse_rows(
    "sky tide class",
    "clear ebb sail; clear flood sail; clear flood sail; haze flood sail; gale ebb stay; "
    "haze ebb stay",
)
MODELS = [
    bk.NaiveBayes(),
    bk.NaiveBayes(alpha=0.5, prior_alpha=0, ddof=1),
    bk.NaiveBayes(numeric={"mass": "kde", "length": "bins", "doors": "poisson"}),
    bk.NaiveBayes(class_prior=[0.2, 0.3, 0.5], unlabelled="em"),
    bk.SPODE(),
    bk.TAN(),
    bk.TAN(alpha=0.3, class_prior=[0.2, 0.3, 0.5]),
    bk.AODE(),
    bk.AODE(min_support=45, prior_alpha=3),
    bk.AODE(min_support=1000),
    bk.NetworkClassifier(),
    bk.NetworkClassifier(class_prior=[0.2, 0.3, 0.5]),
    bk.GaussianBayes(),
    bk.GaussianBayes("tied"),
    bk.GaussianBayes("diag"),
]


def to_floats(values):
    return [*map(float, values.values())]


def test_li_hang_in_fractions():
    steps = bk.NaiveBayes().fit(LI_HANG, "Y").explain({"X1": 2, "X2": "S"})
    assert dict(steps.joint) == {-1: F(28, 459), 1: F(5, 153)}
    assert steps.posterior[-1] == F(28, 43)
    for expected in ("(6 + 1)/(15 + 2) = 7/17", "7/17 × 1/3 × 4/9 = 28/459", "5/153", "28/43"):
        assert expected in str(steps)
        assert expected in steps.to_text("zh")
    assert r"\frac{28}{459}" in steps.to_latex()
    plain = bk.NaiveBayes(alpha=0).fit(LI_HANG, "Y").explain([2, "S"])
    assert (*plain.joint.values(), plain.posterior[-1]) == (F(1, 15), F(1, 45), F(3, 4))


def test_play_tennis():
    table = bk.read_example("play_tennis")
    model = bk.NaiveBayes(alpha=0).fit(table[:, -5:], table.columns[-1])
    joint = model.explain(["Sunny", "Cool", "High", "Strong"]).joint
    assert dict(joint) == {"No": F(18, 875), "Yes": F(1, 189)}


@pytest.mark.parametrize(
    ("alpha", "ddof", "good", "bad"),
    [(0, 1, 0.0523787, 6.85842e-5), (0, 0, 0.0445523, 4.36588e-5), (1, 1, 0.025631, 7.72236e-5)],
)
def test_watermelons(alpha, ddof, good, bad):
    table = bk.read_example("watermelon3.0")
    steps = bk.NaiveBayes(alpha=alpha, ddof=ddof, var_prior=0).fit(table, "好瓜").explain(table[0])
    assert_allclose([steps.joint["是"], steps.joint["否"]], [good, bad], rtol=1e-5)
    assert f"= {good}" in steps.to_text("zh")


def test_watermelons_by_aode():
    table = bk.read_example("watermelon2.0")
    posterior = bk.AODE().fit(table, "好瓜").explain(table[0]).posterior["是"]
    assert (type(posterior), round(float(posterior), 10)) == (F, 0.9632993650)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("seed", range(2))
def test_steps_multiply_out_to_the_prediction(model, seed):
    X, y = make_mixed_table(seed, 150, blanks=0.25 * seed)
    X["note"] = [
        f"{c} said word{i % 7} then word{i % 11} and word{i % 13}" for i, c in enumerate(y)
    ]
    X = X.drop(columns="note") if isinstance(model, bk.NetworkClassifier) and seed else X
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y)) if seed else None
    model = clone(model).fit(X, y, weights)
    rows = X[:4].mask(np.random.default_rng(seed).random(X[:4].shape) < 0.3)
    joints, posteriors = model.predict_joint_log_proba(rows), model.predict_proba(rows)
    for i in range(len(rows)):
        steps = model.explain(rows[i : i + 1])
        assert_allclose(to_floats(steps.posterior), posteriors[i], atol=1e-9)
        assert_allclose(to_floats(steps.log_joint), joints[i], atol=1e-9)
        assert_allclose(np.log(to_floats(steps.joint)), joints[i], atol=1e-9)
        assert steps.prediction == model.predict(rows[i : i + 1])[0]
        assert steps.blank == [*rows.columns[rows.iloc[i].isna()]]
    assert all(steps.render(form, "zh") for form in ("text", "markdown", "latex", "html"))


@pytest.mark.parametrize("alpha", [1, 0.5, 0])
@pytest.mark.parametrize("model_type", [bk.MultinomialNB, bk.BernoulliNB, bk.ComplementNB])
def test_steps_of_counts_multiply_out(model_type, alpha):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.7, (30, 6)).astype(float), np.arange(30) % 3
    X[rng.random(X.shape) < 0.1] = np.nan
    model = model_type(alpha=alpha).fit(X, y)
    for row in (*X[:6], scipy.sparse.csr_array(X[6:7]), np.zeros(6)):
        expected = model.predict_proba(row if row.ndim == 2 else [row])[0]
        assert_allclose(to_floats(model.explain(row).posterior), expected, atol=1e-12)


@pytest.mark.parametrize("model", [bk.NaiveBayes(), bk.TAN(), bk.AODE(), bk.GaussianBayes()])
def test_weight_of_evidence_is_the_log_odds_change_when_missing(model):
    X, y = make_mixed_table(3, 200, blanks=0)
    row = X.iloc[0].to_dict()
    model = clone(model).fit(X, y)
    steps = model.explain(row)
    first, second = (model.classes_.tolist().index(c) for c in (steps.prediction, steps.rival))

    def compute_log_odds(cells):
        logs = model.predict_log_proba(cells)[0]
        return logs[first] - logs[second]

    expected = {name: compute_log_odds(row) - compute_log_odds(row | {name: None}) for name in row}
    assert steps.weights_of_evidence == pytest.approx(expected)
    assert [*steps.weights_of_evidence] == sorted(expected, key=lambda name: -abs(expected[name]))


@pytest.mark.parametrize("model", [bk.NaiveBayes(), bk.TAN()])
def test_the_value_of_a_label_by_enumeration(model):
    X, y = make_mixed_table(4, 200, blanks=0)
    X, loss = X[["colour", "shape", "doors"]], {"act": {"c00": 0, "c01": 2, "c02": 3}, "wait": 1.5}
    model, row = clone(model).fit(X, y), dict.fromkeys(X) | {"shape": "flat"}
    steps, evidence = model.explain(row, loss), np.exp(model.predict_joint_log_proba(row)).sum()
    for name in ("colour", "doors"):
        filled = [row | {name: state} for state in model.states_[name]]
        probabilities = np.exp(model.predict_joint_log_proba(filled)).sum(axis=1) / evidence
        after = probabilities @ model.risk(filled, loss).min(axis=1)
        assert steps.value_of_information[name] == pytest.approx(
            model.risk(row, loss).min() - after
        )
    assert max(steps.value_of_information.values()) > 0.01
    assert to_floats(steps.risks) == pytest.approx(model.risk(row, loss)[0])
    assert steps.decision == model.decide(row, loss)[0]


def test_the_value_of_a_number_by_quadrature():
    X, y = make_mixed_table(5, 200, n_classes=2, blanks=0)
    model = bk.NaiveBayes().fit(X[["mass"]], y)
    curves = [
        *map(stats.norm, model.means_["mass"], np.sqrt(model.variances_["mass"]), strict=True)
    ]

    def compute_min_joint(x):
        return min(p * curve.pdf(x) for p, curve in zip(model.class_prior_, curves, strict=True))

    expected = model.class_prior_.min() - integrate.quad(compute_min_joint, -10, 12)[0]
    assert model.explain([None]).value_of_information["mass"] == pytest.approx(expected, abs=1e-4)


def test_reports_missing_and_unseen_columns():
    model = bk.NaiveBayes().fit(SAILING, "class")
    with pytest.warns(bk.BayeskitWarning, match="hail"):
        steps = model.explain({"sky": "hail", "tide": "ebb"}, {"go": {"sail": 0, "stay": 0.1}})
    assert (steps.unseen, steps.posterior["sail"]) == ({"sky": "hail"}, F(20, 47))
    assert steps.risks == {"go": F(27, 470)}
    assert "Never seen in training, so treated as missing: sky = hail" in str(steps)
    assert "Missing, so summed out: sky" in str(model.explain(["?", "ebb"]))


def test_zero_counts():
    model = bk.NaiveBayes(alpha=0).fit(SAILING, "class")
    steps = model.explain(["clear", "flood"])
    assert dict(steps.posterior) == {"sail": 1, "stay": 0}
    assert steps.weights_of_evidence == {"sky": math.inf, "tide": math.inf}
    with pytest.raises(bk.ImpossibleEvidence):
        model.explain(["gale", "flood"])


def test_wide_row_is_truncated_and_does_not_underflow():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(200, 3000)), np.arange(200) % 20
    model = bk.NaiveBayes().fit(X, y)
    steps = model.explain(X[0])
    assert_allclose(to_floats(steps.posterior), model.predict_proba(X[:1])[0], atol=1e-9)
    assert len(str(steps).splitlines()) < 100
    assert len(steps.weights_of_evidence) == 3000


def test_labels_stay_text():
    label, name = "<b>&$x$_1 \\end{tabular}|\x1b[2J", "<i>100% {0}"
    table = {name: [label, "b", label, "b"], "class": ["#1", "*2*", "#1", "*2*"]}
    steps = bk.NaiveBayes().fit(table, "class").explain([label])
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(steps.to_html())
    assert not tags & {"b", "i"}
    assert "\x1b" not in str(steps)
    assert r"\<b\>\&\$x\$\_1" in steps.to_markdown()
    latex = steps.to_latex().replace(r"}\allowbreak \text{", "")
    assert latex.count(r"\end{tabular}") == latex.count(r"\begin{tabular}")
    assert r"100\% \{0\}" in latex


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SAILING,), "one row, not 6 rows"),
        ((pl.DataFrame({"sky": ["haze"]}),), "lacks the column 'tide'"),
        ((["haze", "ebb"], None, "fr"), "language must be"),
    ],
)
def test_rejects_invalid_arguments(arguments, message):
    with pytest.raises(bk.InputError, match=message):
        bk.NaiveBayes().fit(SAILING, "class").explain(*arguments)


def test_intervals_are_those_of_the_beta_posterior():
    low, high = bk.NaiveBayes().fit(LI_HANG, "Y").intervals(0.9)["X2"]
    assert_allclose([low[0, 2], high[0, 2]], stats.beta(3 + 1, 3 + 2).interval(0.9))
    tree = bk.TAN().fit(LI_HANG, "Y")
    low, high = tree.intervals()["X2"]
    for c, u, s in product(range(2), range(3), range(3)):
        given = LI_HANG.X2[(tree.classes_[c] == LI_HANG.Y) & (u + 1 == LI_HANG.X1)]
        count = (given == tree.states_["X2"][s]).sum()
        expected = stats.beta(count + 1, len(given) - count + 2).interval(0.95)
        assert_allclose([low[c, u, s], high[c, u, s]], expected)


@pytest.mark.parametrize("model", [bk.NaiveBayes(), bk.GaussianBayes()], ids=repr)
def test_reports_outlier_in_another_unit(model):
    loans = bk.read_example("loans")
    model, row = clone(model).fit(loans, "outcome"), loans.row(0, named=True)
    assert "Check the unit" not in str(model.explain(row))
    assert "Check the unit of debt_ratio = 35," in str(model.explain(row | {"debt_ratio": 35}))


def test_the_steps_take_the_prior_that_the_model_used():
    X, y = make_mixed_table(6, 120)
    model = bk.AutoBayes(prior_alpha=None).fit(X, y)
    assert_allclose(to_floats(model.explain(X[:1]).posterior), model.predict_proba(X[:1])[0])

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.plotting import style
from bayeskit.plotting.formatting import format_label, format_percentage
from tests.samples import make_mixed_table, parse_rows

LENDING = {"lend": {"repaid": 0, "defaulted": 5}, "refuse": {"repaid": 1, "defaulted": 0}}


def draw_axes(subject, chart, **options):
    [axes] = bk.plot(subject, charts=chart, **options).figure.axes
    return axes


def get_bars(axes):
    names = (tick.get_text() for tick in axes.get_yticklabels())
    return dict(zip(names, (bar.get_width() for bar in axes.patches), strict=True))


def get_texts(axes):
    return [text.get_text() for text in axes.texts]


def test_curves_are_the_prior_the_likelihood_and_the_posterior():
    axes = draw_axes(bk.Beta(2, 2).update(successes=8, failures=2), "curves")
    for line, shape in zip(axes.lines, [(2, 2), (9, 3), (10, 4)], strict=True):
        assert line.get_ydata() == pytest.approx(stats.beta(*shape).pdf(line.get_xdata()), 0.01)
    shaded = axes.collections[0].get_paths()[0].vertices[:, 0]
    assert (shaded.min(), shaded.max()) == pytest.approx(stats.beta(10, 4).interval(0.95))


def test_the_least_probable_of_many_states_are_pooled():
    probabilities = np.arange(1, 1001) / 500_500
    network = bk.Network({"x": [*range(1000)]}, {}, {"x": probabilities})
    bars = get_bars(draw_axes(network.query("x"), "probabilities"))
    assert (len(bars), bars["999"]) == (25, pytest.approx(probabilities[-1]))
    assert bars["(976 more)"] == pytest.approx(probabilities[:976].sum())


def test_weights_of_evidence_add_up_to_the_log_odds(loans):
    explanation = bk.NaiveBayes().fit(loans, "outcome").explain(loans[1], LENDING)
    odds = explanation.posterior[explanation.prediction] / explanation.posterior[explanation.rival]
    assert sum(get_bars(draw_axes(explanation, "evidence")).values()) == pytest.approx(np.log(odds))
    assert get_bars(draw_axes(explanation, "risk")) == pytest.approx(explanation.risks)


def test_evidence_that_rules_a_class_out_has_a_finite_bar():
    model = bk.NaiveBayes(alpha=0).fit(parse_rows("x z y", "a c p; a d p; b c q; b c q"), "y")
    explanation = model.explain({"x": "a", "z": "c"})
    axes = draw_axes(explanation, "evidence")
    assert get_texts(axes) == ["+0.00", "+∞", "−0.69"]
    assert np.log(2) < get_bars(axes)["x = a"] < np.inf
    assert "x = a, which rules out “q”" in bk.report(explanation).html


def test_only_certainty_is_formatted_as_0_or_100_percent():
    assert [*map(format_percentage, [0, 1e-9, 0.5, 1 - 1e-9, 1])] == [
        "0%",
        "<0.1%",
        "50.0%",
        ">99.9%",
        "100%",
    ]
    network = bk.Network({"x": ["a", "b"]}, {}, {"x": [1, 1e-30]})
    assert get_texts(draw_axes(network.query("x"), "probabilities")) == [">99.9%", "<0.1%"]


def test_a_long_label_keeps_both_ends_and_no_control_character():
    assert format_label("start " + "x" * 99 + " end", 13) == "start xx…end"
    assert format_label("西瓜" * 20, 13) == "西瓜西瓜…西瓜"
    assert format_label("a\n\x1b\u202e") == r"a\n\x1b\u202e"


@pytest.mark.slow
def test_an_evaluation_shows_its_best_model_unless_another_is_named(loans):
    evaluation = bk.evaluate(
        {"tan": bk.TAN(), "nb": bk.NaiveBayes()}, loans, "outcome", LENDING, cv=2
    )
    assert [*get_bars(draw_axes(evaluation, "cost")).values()] == [
        r.cost for r in evaluation.values()
    ]
    assert evaluation["nb"].cost < evaluation["tan"].cost
    for name, options in {"nb": {}, "tan": {"model": "tan"}}.items():
        counts = get_texts(draw_axes(evaluation, "confusion", **options))
        assert [*map(int, counts)] == evaluation[name].confusion.ravel().tolist()
    curve = draw_axes(evaluation, "calibration").lines[1].get_xydata()
    assert curve == pytest.approx(evaluation["nb"].calibration[:, 1:])
    page = bk.report(evaluation).html
    assert (
        f"a saving of {1 - evaluation['nb'].cost / evaluation['majority class'].cost:.1%}" in page
    )


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_an_ellipse_holds_95_percent_of_its_component(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 3))
    X[:80] += [30, 0, -20]
    model = bk.GaussianMixture(2, covariance_type=form, random_state=0).fit(X)
    axes, covariances = draw_axes(model, "clusters", data=X, variables=[2, 0]), model.covariances_
    assert np.array_equal(axes.collections[0].get_offsets(), X[:, [2, 0]])
    for c, ellipse in enumerate(axes.patches):
        covariance = (
            covariances
            if form == "tied"
            else covariances[c]
            if form == "full"
            else np.eye(3) * covariances[c]
        )
        deviations = ellipse.get_xy() - model.means_[c, [2, 0]]
        distances = (
            deviations @ np.linalg.inv(covariance[np.ix_([2, 0], [2, 0])]) * deviations
        ).sum(axis=1)
        assert stats.chi2(2).cdf(distances) == pytest.approx(0.95)


def test_constant_column_is_not_an_axis():
    X = make_mixed_table(3)[0][["mass"]].assign(constant=3.5)
    axes = draw_axes(bk.LatentClass(n_init=1).fit(X), "clusters")
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("mass", "density")


def test_a_latent_class_model_has_densities_and_a_trace():
    X, _ = make_mixed_table(2)
    model = bk.LatentClass(n_init=1).fit(X)
    x, density = draw_axes(model, "clusters", data=X, variables="mass").lines[0].get_data()
    assert np.trapezoid(density, x) == pytest.approx(1, abs=1e-3)
    assert [*draw_axes(model, "trace").lines[0].get_ydata()] == model.history_
    assert len(bk.plot(bk.LatentClass(n_init=1).fit(X[["colour", "shape"]])).figure.axes) == 3


@pytest.mark.parametrize("copy_count", [1, 13])
def test_profile_shows_every_item(copy_count):
    answers = {
        "满意": ["是", "是", "否", "否"],
        "评分": [5, 4, 1, 2],
        "渠道": ["网店", "网店", "门店", "电话"],
    }
    X = {f"{name}{j}": cells * 20 for j in range(copy_count) for name, cells in answers.items()}
    model = bk.LatentClass(2, n_init=2).fit(X)
    axes = draw_axes(model, "profiles")
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels[:2] == ["满意0 = 是", "评分0 (mean, 1 to 5)"]
    assert len(labels) == (5 if copy_count == 1 else 39)
    assert [*dict.fromkeys(label.split()[0] for label in labels)] == [*X]
    tables, values = model.probabilities_, np.array([line.get_xdata() for line in axes.lines])
    assert values[:, 0] == pytest.approx(tables["满意0"][:, 1])
    assert values[:, 1] == pytest.approx((tables["评分0"] @ [1, 2, 4, 5] - 1) / 4)


@pytest.mark.parametrize(
    ("form", "start"), [("svg", b"<svg"), ("png", b"\x89PNG"), ("pdf", b"%PDF")]
)
def test_files_do_not_vary_with_matplotlibs_settings_or_change_them(sprinkler, form, start):
    import matplotlib as mpl

    content = bk.plot(sprinkler).render(form)
    with mpl.rc_context({"text.usetex": True, "font.size": 30, "savefig.bbox": "tight"}):
        assert bk.plot(sprinkler).render(form) == content
        assert mpl.rcParams["font.size"] == 30
    assert content.startswith(start)


def test_png_draws_chinese_or_warns(monkeypatch):
    def render_png(state):
        return bk.plot(bk.Network({"x": [state]}, {}, {"x": [1.0]})).render("png")

    with monkeypatch.context() as patch:
        patch.setattr(style, "_find_font_families", lambda: ["DejaVu Sans"])
        with pytest.warns(bk.BayeskitWarning, match="no font was found for '绿', '青'.*Noto"):
            boxes = render_png("青绿")
    if style.find_missing_glyphs("青绿"):
        pytest.skip("there is no Chinese font")
    assert len({boxes, render_png("青绿"), render_png("乌黑")}) == 3


def test_a_picture_in_a_report_takes_the_reports_language(sprinkler):
    picture = bk.plot(sprinkler, given={"wet": "yes"})
    assert "证据为 wet = yes" in bk.report(picture, language="zh-CN").html
    assert picture._repr_svg_().startswith("<svg")
    assert "<style>" not in bk.report(picture)._repr_html_()


def test_a_report_has_the_worked_steps():
    belief = bk.bayes_rule({"A": "1/2", "B": "1/2"}, {"A": {"x": "1/4"}, "B": {"x": "1/2"}}, ["x"])
    steps = belief.explain("zh")
    assert steps.to_html("en") in bk.report(belief).html
    assert steps.to_html() in bk.report(steps).html
    estimate = bk.maximum_likelihood("normal", [1.0, 2.0, 4.0])
    assert estimate.explain().to_html() in bk.report(estimate).html
    with pytest.raises(bk.InputError, match="nothing to draw"):
        bk.plot(steps)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda network: bk.plot([1, 2]), "not list"),
        (lambda network: bk.plot(bk.TAN()), "fit"),
        (lambda network: bk.plot(network, {"wet": "yes"}), "given= takes evidence"),
        (lambda network: bk.plot(network, "old.gif"), "must be one of .svg"),
        (lambda network: bk.plot(network, "old.svg", given={"wet": "damp"}), "no state 'damp'"),
        (lambda network: bk.plot(network, "old.svg", around="snow"), "no 'snow'"),
        (lambda network: bk.plot(network, "old.svg", data=[]), "'data' does not apply"),
        (lambda network: bk.plot(network, "old.svg", charts="cost"), "the charts are 'graph'"),
        (lambda network: bk.plot(network, "old.svg", language="fr"), "language must be"),
        (
            lambda network: bk.plot(network.query("wet"), "new.dot"),
            "only a network or a classifier",
        ),
        (lambda network: bk.report(network, "old.svg"), "must be one of .html"),
        (lambda network: bk.report([]), "at least one subject"),
    ],
)
def test_rejects_invalid_arguments_without_writing(sprinkler, tmp_path, monkeypatch, call, message):
    monkeypatch.chdir(tmp_path)
    Path("old.svg").write_text("kept")
    with pytest.raises(ValueError, match=message):
        call(sprinkler)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("library", ["matplotlib", "pygraphviz"])
@pytest.mark.parametrize("write", [bk.plot, bk.report])
def test_a_missing_library_is_named_before_any_query(sprinkler, monkeypatch, library, write):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf"needs {library}.*pip install '.\[plot\]'"):
        write(sprinkler, given={"no such": "variable"})


@pytest.mark.slow
def test_script_draws_documentation_images(tmp_path, monkeypatch):
    images = Path(__file__).parents[2] / "docs" / "images"
    monkeypatch.setattr(sys, "argv", ["make.py", str(tmp_path)])
    runpy.run_path(str(images / "make.py"))
    drawings = {*images.glob("*.png")} - {*images.glob("explorer*.png")}  # not the screenshots
    assert {p.name for p in tmp_path.iterdir()} == {p.name for p in drawings}

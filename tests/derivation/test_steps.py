import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest

import bayeskit as bk
from bayeskit.derivation.notation import build_formula
from bayeskit.derivation.steps import Steps


def test_long_fraction_is_rendered_as_decimal():
    lines = [Fraction(10**n + 1, 3 * 10**n) for n in (5, 16)]
    assert Steps(lines).to_text().split() == ["100001/300000", "0.333333"]


def test_latex_distinguishes_covariance_from_sum():
    assert r"\Sigma _{c} = \sum _{i}" in Steps([build_formula("Σ_c = ∑_i")]).to_latex()


def test_concatenated_steps_are_numbered_continuously():
    steps = bk.maximum_likelihood("bernoulli", [1, 0]).explain() + bk.Beta().update([1]).explain()
    assert "4. The prior" in str(steps)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is absent")
def test_latex_compiles_and_fits_page(tmp_path):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 50)), random.integers(6, size=200)
    loans = bk.read_example("loans")
    steps = (
        bk.NaiveBayes().fit(X, y).explain(X[0])
        + bk.AODE().fit(loans, "outcome").explain(loans[1])
        + bk.GaussianMixture(4, random_state=0).fit(X[:, :5]).explain(X[:, :5], steps=1)
        + bk.maximum_likelihood("multivariate_normal", X[:, :10]).explain()
    )
    preamble = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
    (tmp_path / "a.tex").write_text(preamble + steps.to_latex() + r"\end{document}")
    subprocess.run(["pdflatex", "-interaction=batchmode", "a.tex"], cwd=tmp_path, check=True)
    assert b"Overfull" not in (tmp_path / "a.log").read_bytes()

"""The loop, on the genetic linkage example of Dempster, Laird and Rubin."""

import math
from functools import partial

import pytest

from bayeskit import BayeskitWarning
from bayeskit.stats.em import EM


def run_e_step(theta):
    objective = 125 * math.log(2 + theta) + 38 * math.log(1 - theta) + 34 * math.log(theta)
    return 125 * theta / (2 + theta), objective


def run_m_step(hidden):
    return (hidden + 34) / (hidden + 72)


def test_converges_to_root_of_score_equation():
    unpolished, polished = (
        EM(100, 1e-3, extra_steps=n).run(lambda: 0.5, run_e_step, run_m_step, 197) for n in (0, 9)
    )
    assert polished.parameters == pytest.approx((15 + math.sqrt(53809)) / 394, abs=1e-8)
    assert unpolished.converged
    assert (
        unpolished.history
        == sorted(unpolished.history)
        == polished.history[: len(unpolished.history)]
    )
    assert unpolished.history[-1] == run_e_step(unpolished.parameters)[1]
    assert unpolished.parameters == run_m_step(unpolished.statistics)


@pytest.mark.parametrize("starts", [(0.01, 0.6), (0.6, 0.01)])
def test_keeps_best_start_and_warns_at_max_iter(starts):
    with pytest.warns(BayeskitWarning, match="not converged after 1 step"):
        best = EM(1, 0, n_init=2).run(iter(starts).__next__, run_e_step, run_m_step, 197)
    assert best.parameters == run_m_step(run_e_step(0.6)[0])


@pytest.mark.parametrize(("max_iter", "tol"), [(3, 0), (100, 1e-3)])
def test_evaluate_replaces_only_the_last_e_step(max_iter, tol):
    evaluated = []

    def evaluate(theta):
        evaluated.append(theta)
        return run_e_step(theta)[1]

    run = partial(EM(max_iter, tol).run, lambda: 0.5, run_e_step, run_m_step, 197, quiet=True)
    assert run(evaluate=evaluate) == run()
    assert evaluated == [run().parameters]


def test_stops_on_timeout():
    best = EM(100, 0).run(
        lambda: 0.5, run_e_step, run_m_step, 197, quiet=True, expired=lambda: True
    )
    assert (len(best.history), best.converged) == (1, False)

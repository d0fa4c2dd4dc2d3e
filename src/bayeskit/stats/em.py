"""Expectation-maximisation (Dempster, Laird and Rubin, 1977), for any model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

from bayeskit._runtime.exceptions import InputError, emit_warning, format_count
from bayeskit._runtime.hyperparameters import validate_integer
from bayeskit._runtime.messages import localize_text
from bayeskit._runtime.progress import track_progress

OBJECTIVE_TOLERANCE = 1e-8
"""A bound on the rounding error of one row's log-likelihood, even with a nearly singular matrix."""


@dataclass(frozen=True)
class EMResult[P, S]:
    """The outcome of one run of EM."""

    parameters: P
    statistics: S
    """The expected statistics from which the parameters were estimated."""
    history: list[float]
    """The objective after each step. The last is that of `parameters`."""
    converged: bool
    initial_parameters: P

    def warn_if_not_converged(self) -> None:
        """Emit a warning if the run stopped before it converged."""
        if not self.converged:
            steps = format_count(len(self.history), "step")
            emit_warning(t"EM has not converged after {steps}. Raise max_iter or tol")


@dataclass(frozen=True)
class EM:
    """The EM loop and its stopping rule. The objective is the log-likelihood plus the log prior.

    Attributes
    ----------
    max_iter : int
        The maximum number of steps in one run.
    tol : float
        A run has converged once a step changes the objective by less than this per row.
    n_init : int
        The number of runs.
    extra_steps : int
        The extra steps that a converged run takes, while they still change the objective.
    rounding_tolerance : float
        After a step that lowers the objective by at most this per row, the result remains the
        best parameters so far, though EM continues from the new ones. A larger decrease is not a
        rounding error, so it appears in the history.
    """

    max_iter: int
    tol: float
    n_init: int = 1
    extra_steps: int = 0
    rounding_tolerance: float = 0

    def __post_init__(self) -> None:
        validate_integer("max_iter", self.max_iter, 1)
        validate_integer("n_init", self.n_init, 1)
        if not (isinstance(self.tol, Real) and 0 <= self.tol < math.inf):
            raise InputError(t"tol must be a number, 0 or more, not {self.tol!r}")

    def run[P, S](
        self,
        start: Callable[[], P],
        expect: Callable[[P], tuple[S, float]],
        maximise: Callable[[S], P],
        weight: float,
        *,
        quiet: bool = False,
        expired: Callable[[], bool] = lambda: False,
        evaluate: Callable[[P], float] | None = None,
    ) -> EMResult[P, S]:
        """Return the run with the highest objective, out of `n_init`.

        Parameters
        ----------
        start : callable
            Returns the initial parameters of each run.
        expect : callable
            The E step: from parameters to expected statistics and the objective.
        maximise : callable
            The M step: from statistics to parameters.
        weight : float
            The total weight of the rows.
        quiet : bool
            Whether to omit the warning that the best run has not converged.
        expired : callable
            Returns whether to stop after the current step.
        evaluate : callable, optional
            Returns only the objective. It replaces the last E step, whose statistics are unused.
        """

        def run_once(run_index: int) -> EMResult[P, S]:
            label = (
                localize_text(t"EM, start {run_index + 1} of {self.n_init}")
                if self.n_init > 1
                else "EM"
            )
            steps = track_progress(range(self.max_iter), self.max_iter, label)
            initial_parameters = start()
            expected, objective = expect(initial_parameters)
            history: list[float] = []
            change, converged_steps = math.inf, 0
            for step in steps:
                # A small change is only known after the next E step, so its M step is still taken.
                converged_steps += change < self.tol * weight
                statistics, previous_objective = expected, objective
                parameters = maximise(statistics)
                is_last = converged_steps > self.extra_steps or step + 1 == self.max_iter
                if evaluate and is_last:
                    objective = evaluate(parameters)
                else:
                    expected, objective = expect(parameters)
                change = abs(objective - previous_objective)
                decrease = history[-1] - objective if history else 0
                if not 0 < decrease <= self.rounding_tolerance * weight:
                    accepted, accepted_objective = (parameters, statistics), objective
                history.append(accepted_objective)
                if converged_steps > (self.extra_steps if change else 0) or expired():
                    break
            return EMResult(*accepted, history, converged_steps > 0, initial_parameters)

        best = max(map(run_once, range(self.n_init)), key=lambda result: result.history[-1])
        if not quiet:
            best.warn_if_not_converged()
        return best

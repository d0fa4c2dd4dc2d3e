"""When a mixture's runs of EM stop, given the hyperparameters `tol` and `max_iter`."""

from dataclasses import dataclass, replace

from bayeskit.stats.em import EM, EMResult
from bayeskit.stats.em_acceleration import VectorEMSteps, accelerate_em

_MAX_STEP_COUNT = 2_000
_GAIN_TOLERANCE = 1e-4  # in total: low enough that the slow steps near a saddle point exceed it
_MIN_ROW_TOLERANCE, _MAX_ROW_TOLERANCE = 1e-13, 1e-6  # for extreme weights
# A gain of g = 0.02 moves no estimate over √(2g) = 0.2 standard errors.
_NEGLIGIBLE_GAIN_RATIO = 200
_PARAMETER_TOLERANCE = 0.01  # a parameter that only fits noise gains 0.5 on average
_DEFICIT_FRACTION = 0.01


@dataclass(frozen=True)
class StoppingRule:
    """Plain EM for each restart, and by default accelerated EM from the best one to the maximum.

    A small gain per row suffices to rank restarts. It does not show that the maximum is near,
    since overlapping components and missing values make EM's steps short.
    """

    tol: float | None
    max_iter: int | None
    restart_tol: float
    restart_max_iter: int

    def create_em(self, n_init: int, rounding_tolerance: float) -> EM:
        """Return the loop of the restarts."""
        tol = self.restart_tol if self.tol is None else self.tol
        max_iter = self.restart_max_iter if self.max_iter is None else self.max_iter
        return EM(max_iter, tol, n_init, rounding_tolerance=rounding_tolerance)

    def refine_run[P, S](
        self,
        run: EMResult[P, S],
        steps: VectorEMSteps[P, S],
        total_weight: float,
        parameter_count: int,
        deficit: float,
    ) -> EMResult[P, S]:
        """Continue `run` to the maximum, unless `tol` is given or the gain is negligible.

        A run that is `deficit` in log-likelihood short of being selected needs less precision.
        """
        if self.tol is not None:
            return run
        max_tolerance = _MAX_ROW_TOLERANCE * total_weight
        tolerance = max(min(_GAIN_TOLERANCE, max_tolerance), _MIN_ROW_TOLERANCE * total_weight)
        negligible_gain = _NEGLIGIBLE_GAIN_RATIO * tolerance
        tolerance = max(tolerance, _DEFICIT_FRACTION * deficit)
        relaxed_tolerance = max(tolerance, max_tolerance, _PARAMETER_TOLERANCE * parameter_count)
        max_step_count = self.max_iter or _MAX_STEP_COUNT
        refined = accelerate_em(run, steps, max_step_count, tolerance, relaxed_tolerance)
        if refined.history[-1] - run.history[-1] < negligible_gain:
            return replace(run, converged=refined.converged)
        return refined

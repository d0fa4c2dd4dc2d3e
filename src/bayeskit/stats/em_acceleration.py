"""Quasi-Newton acceleration of EM (Jamshidian and Jennrich, 1997), with limited memory.

An EM step is about the gradient times the inverse of the complete-data information. L-BFGS takes
that inverse as its initial matrix, and so has only the missing information left to estimate.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.progress import track_progress
from bayeskit.stats.em import EMResult

_WINDOW_SIZE = 5  # the steps whose total gain must be below the tolerance
_STRICT_STEP_COUNT = 60  # the steps before the tolerance is relaxed
_MAX_REMAINING_GAIN_RATIO = 1e3  # a bound on the remaining gain, over that of one EM step
_STEP_LENGTHS = 0.25 ** np.arange(5)
_MIN_CURVATURE_RATIO = 0.2
_MAX_SECANT_COUNT = 20
_MAX_SECANT_CELLS = 2**22


class VectorEMSteps[P, S](ABC):
    """The steps of EM, for parameters P that also have coordinates in a vector."""

    @abstractmethod
    def run_e_step(self, parameters: P) -> tuple[S, float]:
        """Return the expected statistics and the objective."""

    @abstractmethod
    def run_m_step(self, statistics: S) -> P:
        """Return the parameters that maximise the expected objective."""

    @abstractmethod
    def estimate_vector(self, statistics: S) -> FloatArray:
        """Return the coordinates of the M step's result."""

    @abstractmethod
    def project_vector(self, vector: FloatArray, statistics: S) -> tuple[P, FloatArray] | None:
        """Return feasible parameters near `vector` and their coordinates, or None."""

    @abstractmethod
    def multiply_information(self, vector: FloatArray, statistics: S) -> FloatArray:
        """Return the complete-data information matrix times `vector`."""


def split_vector(vector: FloatArray, shapes: Sequence[tuple[int, ...]]) -> list[FloatArray]:
    """Return consecutive parts of `vector`, in `shapes`."""
    parts = np.split(vector, np.cumsum([math.prod(shape) for shape in shapes[:-1]]))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


class _Secant(NamedTuple):
    """A step, and the decreases that it caused in the gradient and in the EM step."""

    step: FloatArray
    gradient_change: FloatArray
    em_step_change: FloatArray
    curvature: float


class _Iterate[S](NamedTuple):
    """A point, and the result of the E step there."""

    vector: FloatArray
    statistics: S
    objective: float
    em_step: FloatArray
    gradient: FloatArray


def accelerate_em[P, S](
    run: EMResult[P, S],
    steps: VectorEMSteps[P, S],
    max_step_count: int,
    tolerance: float,
    relaxed_tolerance: float,
) -> EMResult[P, S]:
    """Continue `run` until the objective is within about `tolerance` of a maximum.

    Every step raises the objective. The last is a plain EM step, so that the result's parameters
    are those of its statistics.

    Parameters
    ----------
    run : EMResult
        A run of plain EM.
    steps : VectorEMSteps
    max_step_count : int
        The maximum length of the history, including that of `run`.
    tolerance : float
        In total, not per row.
    relaxed_tolerance : float
        Replaces `tolerance` after 60 steps, by which a well-identified model has converged. Any
        other takes hundreds of steps that fit noise and amplify rounding errors exponentially.
    """
    if (
        len(run.history) > 1
        and abs(run.history[-1] - run.history[-2]) * _MAX_REMAINING_GAIN_RATIO < tolerance
    ):
        return replace(run, converged=True)
    if (step_count := max_step_count - len(run.history)) < 2:
        return replace(run, converged=False)
    vector = steps.estimate_vector(run.statistics)
    current = _create_iterate(steps, vector, *steps.run_e_step(run.parameters))
    secants: deque[_Secant] = deque(
        maxlen=min(_MAX_SECANT_COUNT, 1 + _MAX_SECANT_CELLS // len(vector))
    )
    objectives, converged = [current.objective], False
    for step in track_progress(range(step_count - 1), step_count - 1, "EM"):
        direction = _compute_direction(current, secants)
        gain = _compute_dot(current.gradient, direction) / 2
        recent_gain = objectives[-1] - objectives[-1 - _WINDOW_SIZE :][0]
        min_gain = tolerance if step < _STRICT_STEP_COUNT else relaxed_tolerance
        has_small_gain = len(objectives) > _WINDOW_SIZE and recent_gain + gain < min_gain
        if converged := has_small_gain or abs(gain) * _MAX_REMAINING_GAIN_RATIO < tolerance:
            break
        if found := _search_line(steps, current, direction):
            secants.extend(_create_secants(current, *found))
            current = found[0]
            objectives.append(current.objective)
        elif converged := not secants:  # even the EM step gains nothing
            break
        else:
            secants.clear()

    if converged and len(objectives) == 1:
        return replace(run, converged=True)
    parameters = steps.run_m_step(current.statistics)
    _, objective = steps.run_e_step(parameters)
    # Rounding errors, or a regularised M step, can lower the objective.
    if objective <= run.history[-1]:
        return replace(run, converged=converged)
    history = [*run.history, *(value for value in objectives[1:] if value < objective), objective]
    return EMResult(parameters, current.statistics, history, converged, run.initial_parameters)


def _create_iterate[P, S](
    steps: VectorEMSteps[P, S], vector: FloatArray, statistics: S, objective: float
) -> _Iterate[S]:
    em_step = steps.estimate_vector(statistics) - vector
    gradient = steps.multiply_information(em_step, statistics)
    return _Iterate(vector, statistics, objective, em_step, gradient)


def _compute_direction[S](current: _Iterate[S], secants: deque[_Secant]) -> FloatArray:
    """Apply the two-loop recursion (Nocedal, 1980). Without secants, it gives the EM step."""
    gradient, direction, coefficients = current.gradient.copy(), current.em_step.copy(), []
    for secant in reversed(secants):
        coefficients.append(_compute_dot(secant.step, gradient) / secant.curvature)
        gradient -= coefficients[-1] * secant.gradient_change
        direction -= coefficients[-1] * secant.em_step_change
    for secant in secants:
        correction = _compute_dot(secant.gradient_change, direction) / secant.curvature
        direction += (coefficients.pop() - correction) * secant.step
    return direction


def _search_line[P, S](
    steps: VectorEMSteps[P, S], current: _Iterate[S], direction: FloatArray
) -> tuple[_Iterate[S], float] | None:
    """Backtrack to a point with a higher objective, and return it with the step length."""
    if _compute_dot(current.gradient, direction) <= 0:
        return None
    for length in _STEP_LENGTHS:
        if trial := steps.project_vector(current.vector + length * direction, current.statistics):
            parameters, vector = trial
            statistics, objective = steps.run_e_step(parameters)
            if objective > current.objective:
                return _create_iterate(steps, vector, statistics, objective), length
    return None


def _create_secants[S](old: _Iterate[S], new: _Iterate[S], length: float) -> list[_Secant]:
    """Return the secant of a step, if its curvature can be made positive.

    Powell's (1978) damping does so, and lengthens the steps where the objective is not concave.
    """
    step = new.vector - old.vector
    gradient_change, em_step_change = old.gradient - new.gradient, old.em_step - new.em_step
    curvature, predicted = (
        _compute_dot(step, gradient_change),
        length * _compute_dot(step, old.gradient),
    )
    if predicted > 0 and curvature < _MIN_CURVATURE_RATIO * predicted:
        fraction = (1 - _MIN_CURVATURE_RATIO) * predicted / (predicted - curvature)
        gradient_change = fraction * gradient_change + (1 - fraction) * length * old.gradient
        em_step_change = fraction * em_step_change + (1 - fraction) * length * old.em_step
        curvature = _MIN_CURVATURE_RATIO * predicted
    return [_Secant(step, gradient_change, em_step_change, curvature)] if curvature > 0 else []


def _compute_dot(first: FloatArray, second: FloatArray) -> float:
    """Avoid BLAS, whose sum depends on its number of threads."""
    return float(np.einsum("i,i", first, second))

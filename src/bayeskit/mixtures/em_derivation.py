"""The worked steps of a run of EM, which is repeated with the model's own E and M steps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_count
from bayeskit._runtime.hyperparameters import validate_integer
from bayeskit._runtime.language import validate_language
from bayeskit._runtime.progress import suppress_progress
from bayeskit.data.training_data import TrainingData
from bayeskit.derivation.notation import (
    Formula,
    Quotient,
    build_formula,
    exponentiate_log,
    join_pieces,
    translate_message,
)
from bayeskit.derivation.steps import Heading, Steps, StepTable
from bayeskit.mixtures.scoring import Posterior
from bayeskit.stats.em import OBJECTIVE_TOLERANCE

UNKNOWN_START_MESSAGE = (
    t"this model does not know where its fit started: fit it again to explain it"
)
ELLIPSIS = build_formula("…")
MISSING_SYMBOL = build_formula("?")
_MAX_DIMENSION = 30  # of components and of columns
_MAX_TERM_COUNT = 6


class TraceOptions(NamedTuple):
    """The language of the worked steps, and how much of them is written in full."""

    language: str | None
    step_count: int
    max_row_count: int

    def validate_for_model(self, component_count: int, column_count: int) -> TraceOptions:
        """Check the options and the model's size, and return the normalised options."""
        validate_integer("steps", self.step_count, 0)
        validate_integer("rows", self.max_row_count, _MAX_TERM_COUNT)
        if max(component_count, column_count) > _MAX_DIMENSION:
            components = format_count(component_count, "component")
            columns = format_count(column_count, "column")
            raise InputError(
                t"worked steps take at most {_MAX_DIMENSION} of each, "
                t"and this model has {components} and {columns}"
            )
        return self._replace(language=validate_language(self.language))

    def select_indices(self, row_count: int) -> IntArray:
        """Return the indices of the rows to display: all, or the first ones and the last."""
        return np.r_[: min(row_count, self.max_row_count) - 1, row_count - 1]

    def build_table(
        self, header: Sequence[Any], displayed_rows: Sequence[Sequence[Any]], row_count: int
    ) -> StepTable:
        """Return a table of the displayed ones of `row_count` rows, with an ellipsis for others."""
        ellipsis_rows = [[ELLIPSIS] * len(header)] if row_count > self.max_row_count else []
        return StepTable(header, [*displayed_rows[:-1], *ellipsis_rows, displayed_rows[-1]])

    def truncate_table(self, header: Sequence[Any], rows: Sequence[Sequence[Any]]) -> StepTable:
        """Return a table of at most `max_row_count` of `rows`."""
        displayed_rows = [rows[index] for index in self.select_indices(len(rows))]
        return self.build_table(header, displayed_rows, len(rows))


class _Objective(NamedTuple):
    """EM's objective, which is the log-likelihood plus `log_prior`."""

    total: float
    log_prior: float

    @property
    def log_likelihood(self) -> float:
        return self.total - self.log_prior


class EMTraceFormatter[P, S](ABC):
    """Writes the worked steps of a mixture with parameters P and expected statistics S.

    Rows and components are numbered from 1, as in textbooks.
    """

    def __init__(
        self,
        options: TraceOptions,
        rows: TrainingData,
        run_e_step: Callable[[P], tuple[S, float]],
        run_m_step: Callable[[S], P],
    ) -> None:
        self.options, self.run_e_step, self.run_m_step = options, run_e_step, run_m_step
        row_weights = rows.get_weights(slice(0, rows.table.n_rows))
        self.row_count, self.total_weight = len(row_weights), float(row_weights.sum())
        self.displayed_indices = options.select_indices(self.row_count)
        self.displayed_weights = row_weights[self.displayed_indices]
        self.is_weighted = bool((row_weights != 1).any())
        self.responsibility_symbol = "w_i·γ_i,c" if self.is_weighted else "γ_i,c"

    @abstractmethod
    def get_mixing_weights(self, parameters: P) -> FloatArray:
        """Return π."""

    @abstractmethod
    def score_displayed_rows(self, parameters: P) -> Posterior:
        """Return the posterior of the displayed rows."""

    @abstractmethod
    def get_displayed_cells(self) -> list[list[Any]]:
        """Return the values of the displayed rows."""

    @abstractmethod
    def format_parameters(self, parameters: P) -> Iterator[Any]:
        """Yield the lines that list the parameters."""

    @abstractmethod
    def format_m_step(
        self, statistics: S, parameters: P, weighted_responsibilities: FloatArray
    ) -> Iterator[Any]:
        """Yield the lines of an M step, from w·γ as (components, displayed rows)."""

    def get_log_prior(self, parameters: P) -> float:
        """Return the part of the objective that is not the log-likelihood."""
        return 0

    def derive_steps(
        self, initial_parameters: P, final_parameters: P, history: Sequence[float], converged: bool
    ) -> Steps:
        """Return the run from `initial_parameters`, or raise unless it reproduces `history`."""
        with suppress_progress():
            lines = list(self._format_run(initial_parameters, history))
        if history:
            if converged:
                result_title = translate_message("Result: converged")
            else:
                result_title = translate_message("Result: not converged")
            lines.append(Heading(result_title))
            lines.extend(self.format_parameters(final_parameters))
        return Steps(lines, self.options.language)

    def format_sum(self, terms: Sequence[Any]) -> Formula:
        """Format a sum over all rows, given a term for each displayed row."""
        if self.row_count > _MAX_TERM_COUNT:
            terms = [*terms[:2], ELLIPSIS, terms[-1]]
        return join_pieces(" + ", terms)

    def format_component_size(self, component: int, terms: FloatArray, size: float) -> Formula:
        """Format N_c as the sum of the weighted responsibilities `terms`."""
        return build_formula(f"N_{component + 1} = {{}} = {{}}", self.format_sum([*terms]), size)

    def _format_run(self, parameters: P, history: Sequence[float]) -> Iterator[Any]:
        yield Heading(translate_message("Start"))
        yield translate_message(
            "Rows i and components c count from 1 here; predict counts components from 0."
        )
        yield from self.format_parameters(parameters)
        statistics, objective = self.run_e_step(parameters)
        # The initial parameters are no posterior mode, so their log prior is left out.
        objectives = [_Objective(objective - self.get_log_prior(parameters), 0.0)]
        yield from self._format_objective(parameters, objectives[-1])
        for step in range(1, len(history) + 1):
            updated = self.run_m_step(statistics)
            next_statistics, objective = self.run_e_step(updated)
            if not self._matches_history(objective, history, step):
                break
            objectives.append(_Objective(objective, self.get_log_prior(updated)))
            if step <= self.options.step_count:
                yield from self._format_iteration(step, parameters, statistics, updated)
                yield from self._format_objective(updated, objectives[-1])
            parameters, statistics = updated, next_statistics
        if (plain_count := len(objectives) - 1) > self.options.step_count:
            if plain_count == len(history):
                yield Heading(translate_message("All {} rounds", plain_count))
            else:
                yield Heading(translate_message("The first {} rounds", plain_count))
            yield self._format_history(objectives)
        if plain_count < len(history):
            yield translate_message(
                "Accelerated EM then reaches {} in round {}.", history[-1], len(history)
            )

    def _matches_history(self, objective: float, history: Sequence[float], step: int) -> bool:
        """Return False where the fit's accelerated steps begin. The first step is always plain."""
        expected = history[step - 1]
        # EM repeats the previous value where a step lowers the objective by a rounding error.
        is_repeated = step > 1 and expected == history[step - 2]
        tolerance = 10 * OBJECTIVE_TOLERANCE * self.total_weight
        is_match = is_repeated or math.isclose(objective, expected, abs_tol=tolerance)
        if step == 1 and not is_match:
            raise InputError(
                t"these rows do not repeat the fit: step {step} reaches {objective:.10g}, not "
                t"{expected:.10g}. Give explain the rows and weights that fit was given"
            )
        return is_match

    def _format_iteration(self, step: int, previous: P, statistics: S, updated: P) -> Iterator[Any]:
        posterior = self.score_displayed_rows(previous)
        yield Heading(translate_message("Round {}, E step", step))
        yield from self._format_first_row(self.get_mixing_weights(previous), posterior)
        yield self._format_responsibilities(posterior)
        yield Heading(translate_message("Round {}, M step", step))
        weighted_responsibilities = posterior.responsibilities * self.displayed_weights
        yield from self.format_m_step(statistics, updated, weighted_responsibilities)

    def _format_first_row(self, mixing_weights: FloatArray, posterior: Posterior) -> Iterator[Any]:
        yield build_formula("γ_i,c = π_c·p_c(x_i)/p(x_i)")
        yield build_formula("p(x_i) = ∑_c π_c·p_c(x_i)")
        responsibilities = posterior.responsibilities[:, 0]
        with np.errstate(divide="ignore"):
            log_joints = np.log(responsibilities) + posterior.log_likelihoods[0]
        products = [
            build_formula("{} × {}", weight, exponentiate_log(log_joint - math.log(weight)))
            if weight
            else 0
            for weight, log_joint in zip(mixing_weights, log_joints, strict=True)
        ]
        evidence = exponentiate_log(posterior.log_likelihoods[0])
        yield build_formula("p(x_1) = {} = {}", join_pieces(" + ", products), evidence)
        for component, responsibility in enumerate(responsibilities):
            ratio = Quotient(exponentiate_log(log_joints[component]), evidence)
            yield build_formula(f"γ_1,{component + 1} = {{}} = {{}}", ratio, responsibility)

    def _format_responsibilities(self, posterior: Posterior) -> StepTable:
        columns: dict[str, Iterable[Any]] = {
            "i": self.displayed_indices + 1,
            "x_i": map(format_vector, self.get_displayed_cells()),
        }
        if self.is_weighted:
            columns["w_i"] = self.displayed_weights
        columns["p(x_i)"] = map(exponentiate_log, posterior.log_likelihoods)
        for number, responsibilities in enumerate(posterior.responsibilities, 1):
            columns[f"γ_i,{number}"] = responsibilities
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return self.options.build_table([*map(build_formula, columns)], rows, self.row_count)

    def _format_objective(self, parameters: P, objective: _Objective) -> Iterator[Any]:
        log_likelihoods = self.score_displayed_rows(parameters).log_likelihoods
        terms = [build_formula("ln {}", exponentiate_log(value)) for value in log_likelihoods]
        if self.is_weighted:
            pairs = zip(self.displayed_weights, terms, strict=True)
            terms = [build_formula("{} × {}", weight, term) for weight, term in pairs]
        total = build_formula("{} = {}", self.format_sum(terms), objective.log_likelihood)
        yield translate_message("Log-likelihood: {}", total)
        if objective.log_prior:
            yield translate_message(
                "Plus the log prior, {}: {}", objective.log_prior, objective.total
            )

    def _format_history(self, objectives: list[_Objective]) -> StepTable:
        header = [translate_message("round"), translate_message("log-likelihood")]
        if any(objective.log_prior for objective in objectives):
            header.append(translate_message("plus log prior"))
        rows = [
            [step, objective.log_likelihood, objective.total if step else ""][: len(header)]
            for step, objective in enumerate(objectives)
        ]
        return self.options.truncate_table(header, rows)


def format_vector(values: Iterable[Any]) -> Any:
    """Format values in parentheses, or one value without. A matrix is the vector of its rows."""

    def format_element(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return format_vector(value)
        return MISSING_SYMBOL if value != value else value

    pieces = [format_element(value) for value in values]
    return pieces[0] if len(pieces) == 1 else build_formula("({})", join_pieces(", ", pieces))

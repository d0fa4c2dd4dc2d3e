"""A question to a network: its validation, its result, and that result's JSON form."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy import polars as pl

from bayeskit._runtime.exceptions import InputError, emit_warning, format_list, format_value
from bayeskit._runtime.messages import localize_text
from bayeskit.distributions.distribution import Distribution
from bayeskit.networks.network import Network
from bayeskit.networks.posteriors import compute_marginals
lazy from bayeskit.distributions.normal_mixture import NormalMixture
lazy from bayeskit.networks.analysis.observation_ranking import bind_loss

_MAX_EXPONENT = 700  # math.exp overflows a little above this
_SINGLE_VARIABLE_QUESTIONS = ("rank_observations", "sensitivity")


class Decision(NamedTuple):
    """One variable's posterior, the risk of each action, and the action of least risk."""

    posterior: Distribution
    risks: dict[str, float]
    action: Any


type QueryResult = (
    list[Distribution | NormalMixture] | Distribution | Decision | dict[str, Any] | pl.DataFrame
)
"""Marginals, a joint posterior, a decision, named states or numbers, or a ranking."""


@dataclass(frozen=True, kw_only=True)
class Query:
    """The options of `bayeskit query`, other than the evidence. Construction validates them."""

    variables: Sequence[str] = ()
    joint: bool = False
    map: bool = False
    mpe: bool = False
    probability: bool = False
    rank_observations: bool = False
    sensitivity: Any = None
    """The state whose posterior is differentiated."""
    loss: Any = None
    method: str = "exact"
    samples: int | None = None
    seed: int | None = None
    format_option: Callable[[str], str] = repr
    """Spells the name of one of these fields in an error message."""

    def __post_init__(self) -> None:
        questions, format_option = self.list_questions(), self.format_option
        if len(questions) > 1:
            options = localize_text(" and ").join(map(format_option, questions))
            raise InputError(t"{options} ask different questions: give one")
        for question in questions:
            self._validate_question(question)
        if self.loss is not None and not self.accepts_loss:
            raise InputError(
                t"{format_option('loss')} needs one VARIABLE, whose states are its classes, and "
                t"no other question"
            )
        if self.samples and self.method == "exact":
            emit_warning(
                t"the answer is exact, so {format_option('samples')} is not used. "
                t"To sample, give {format_option('method')}"
            )

    @property
    def accepts_loss(self) -> bool:
        """Whether a loss would apply to this question."""
        return len(self.variables) == 1 and self.list_questions() in ([], ["rank_observations"])

    def list_questions(self) -> list[str]:
        """Return the fields that are set to ask for something other than marginals."""
        flags = ("joint", "map", "mpe", "probability", "rank_observations")
        questions = [flag for flag in flags if getattr(self, flag)]
        return questions if self.sensitivity is None else [*questions, "sensitivity"]

    def compute_result(
        self, network: Network, given: dict[str, Any], costs: Mapping[str, float] | None = None
    ) -> QueryResult:
        """Run the query. `costs` are those of `Network.rank_observations`."""
        variables = list(self.variables)
        if costs and not (self.rank_observations and self.loss):
            options = map(self.format_option, ("costs", "rank_observations", "loss"))
            costs_option, ranking_option, loss_option = options
            raise InputError(
                t"{costs_option} needs {ranking_option} and {loss_option}, whose unit it has"
            )
        sampling: dict[str, Any] = {"n": self.samples, "random_state": self.seed}
        if self.probability:
            return _compute_evidence_probability(network, given)
        if self.mpe:
            return network.mpe(given)
        if self.map:
            return network.map(variables, given)
        if self.rank_observations:
            return network.rank_observations(variables[0], given, self.loss, costs or None)
        if self.sensitivity is not None:
            return network.compute_sensitivity(variables[0], self.sensitivity, given)
        if self.joint:
            self._check_discrete(network, "joint")
            return network.query(variables, given, self.method, **sampling)
        if self.loss is not None:
            self._check_discrete(network, "loss")
            losses = bind_loss(network.model.discrete, variables[0], given, self.loss)
            posterior = network.query(variables[0], given, self.method, **sampling)
            probabilities = np.array([list(posterior.values())])
            [risks] = losses.compute_risks(probabilities).tolist()
            [index] = losses.select_action_indices(probabilities)
            risks_by_action = dict(zip(map(str, losses.actions), risks, strict=True))
            return Decision(posterior, risks_by_action, losses.actions[index])
        if not variables:
            return list(network.marginals(given, self.method, **sampling).values())
        if self.method == "exact":
            return list(compute_marginals(network, variables, given).values())
        return [network.query(name, given, self.method, **sampling) for name in variables]

    def _validate_question(self, question: str) -> None:
        option, variable_count = self.format_option(question), len(self.variables)
        if question in _SINGLE_VARIABLE_QUESTIONS:
            if variable_count != 1:
                raise InputError(t"{option} needs one VARIABLE, not {variable_count}")
        elif question in ("joint", "map"):
            if not variable_count:
                raise InputError(t"{option} needs a VARIABLE")
        elif variable_count:
            raise InputError(t"{option} takes no VARIABLE")
        if self.method != "exact" and question != "joint":
            raise InputError(t"{option} is always exact: leave out {self.format_option('method')}")

    def _check_discrete(self, network: Network, field: str) -> None:
        for variable in network.model.discrete.find_variables(self.variables):
            if variable in network.model.gaussians:
                option, name = self.format_option(field), network.model.names[variable]
                raise InputError(
                    t"{option} needs discrete variables, and {format_value(name)} is continuous"
                )


def serialize_result(result: QueryResult) -> Any:
    """Return the result of a query as lists, dicts and scalars, or a frame as encoded JSON."""
    match result:
        case list():
            return {posterior.name: serialize_posterior(posterior) for posterior in result}
        case Distribution():
            return [
                {"states": dict(zip(result.name, states, strict=True)), "probability": probability}
                for states, probability in result.items()
            ]
        case Decision(posterior, risks, action):
            return {"posterior": serialize_result([posterior]), "risk": risks, "decision": action}
        case dict():
            return result
    return result.write_json().encode()


def serialize_posterior(posterior: Distribution | NormalMixture) -> dict[str, Any]:
    """Return each state's probability, or the moments and components of a continuous posterior."""
    if isinstance(posterior, Distribution):
        return {str(state): probability for state, probability in posterior.items()}
    components = zip(
        *map(np.ndarray.tolist, (posterior.weights, posterior.means, posterior.sds)), strict=True
    )
    return {
        "mean": posterior.mean(),
        "sd": posterior.sd(),
        "interval": posterior.interval(),
        "components": [
            {"weight": weight, "mean": mean, "sd": sd} for weight, mean, sd in components
        ],
    }


def apply_intervention(
    network: Network, assignments: Mapping[str, Any], observed: Iterable[str], option: str
) -> Network:
    """Return `network` under do(`assignments`), which `option` set and `observed` may not name."""
    model = network.model.discrete
    observed_variables = set(model.match_variables(list(observed)))
    variables = model.find_variables(list(assignments))
    if conflicts := [model.names[v] for v in variables if v in observed_variables]:
        raise InputError(
            t"{option} sets {format_list(conflicts)}, which the evidence cannot name too"
        )
    return network.apply_intervention(assignments)


def _compute_evidence_probability(network: Network, given: dict[str, Any]) -> dict[str, float]:
    log_probability, model = network.log_evidence(given), network.model
    observed = [name for name, value in given.items() if value is not None]
    is_density = any(v in model.gaussians for v in model.discrete.match_variables(observed))
    noun = "density" if is_density else "probability"
    probability = math.exp(log_probability) if log_probability < _MAX_EXPONENT else math.inf
    return {noun: probability, f"log_{noun}": log_probability}

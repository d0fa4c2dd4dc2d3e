"""The Dirichlet distribution of outcome probabilities, and the beta as its two-outcome case."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from fractions import Fraction
from typing import Any, Self

import numpy as np
lazy from scipy import special

import bayeskit.estimation.conjugate.steps as steps
from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import InputError, TooLarge, format_count, format_value
from bayeskit._runtime.hyperparameters import validate_integer
from bayeskit._runtime.messages import localize_text
from bayeskit.data.table import MAX_MAGNITUDE
from bayeskit.derivation.notation import build_formula, format_digits, translate_message
from bayeskit.derivation.steps import StepTable
from bayeskit.distributions.distribution import Distribution
from bayeskit.estimation.arithmetic import (
    compute_log_rising_factorial,
    is_exact_arithmetic,
    validate_non_negative,
    validate_positive,
)
from bayeskit.estimation.conjugate.base import Conjugate
from bayeskit.estimation.errors import NoModeError
from bayeskit.estimation.formatting import MAX_TABLE_ROWS, format_quotient, format_ratio
from bayeskit.estimation.intervals import (
    compute_beta_interval,
    compute_beta_moments,
    make_beta_distribution,
    sum_others,
)
from bayeskit.estimation.observations import count_states, count_trials, to_column, to_states
from bayeskit.io.labels import is_instance
from bayeskit.io.states import StateIndex

_MAX_EXACT_OBSERVATIONS = 5_000
_MAX_EXACT_TRIALS = 1_000
_MAX_TRIALS = 1_000_000


class _DirichletBase(Conjugate):
    """The density p(θ) ∝ Π θ_k^(α_k − 1). An update adds each outcome's count to its α."""

    _alphas: tuple[Any, ...]

    @property
    def _counts(self) -> Sequence[Any]:
        return self._statistics or [0] * len(self._alphas)

    @property
    def _is_exact(self) -> bool:
        return is_exact_arithmetic(self._alphas)

    def _add_counts(self, counts: Sequence[Any]) -> Self:
        totals = [old + new for old, new in zip(self._counts, counts, strict=True)]
        alphas = tuple(a + total for a, total in zip(self.prior._alphas, totals, strict=True))
        return copy(self)._set_attributes(_alphas=alphas, _prior=self.prior, _statistics=totals)

    def _normalize_weights(self, weights: Sequence[Any]) -> list[Any]:
        total = sum(weights, Fraction() if self._is_exact else 0.0)
        return [weight / total for weight in weights]

    def mean(self) -> Any:
        """Return the mean, α_k / Σα."""
        return self._pack_values(self._normalize_weights(self._alphas))

    def sd(self) -> Any:
        """Return the standard deviation of each probability."""
        return self._pack_values(compute_beta_moments(*self._get_beta_parameters())[1].tolist())

    def map(self) -> Any:
        """Return the mode, (α_k − 1) / Σ(α − 1), with 0 where α_k < 1 gives the density a pole.

        Raises
        ------
        InputError
            If the mode is not unique, as for Beta(1, 1).
        """
        weights = [max(alpha - 1, 0) for alpha in self._alphas]
        if not any(weights):
            weights = [int(alpha == 1) for alpha in self._alphas]
            if sum(weights) != 1:
                raise NoModeError(t"{self} has no single highest point: use mean() or median()")
        return self._pack_values(self._normalize_weights(weights))

    @property
    def log_evidence(self) -> float:
        """The natural log of `evidence`, log B(α + counts) − log B(α)."""
        counts, alphas = self._counts, self.prior._alphas
        *others, (count, alpha) = sorted(zip(counts, alphas, strict=True))
        other_count, other_alpha = sum(n for n, _ in others), sum(a for _, a in others)
        # The most frequent outcome contributes Γ(α + n) / Γ(α) · Γ(Σα) / Γ(Σα + n). The smaller
        # of n and Σα − α is the length of the two factorials, so that no large terms cancel.
        length, offset = sorted((count, other_alpha))
        terms = [
            *(compute_log_rising_factorial(a, n) for n, a in others),
            compute_log_rising_factorial(alpha, length),
            -compute_log_rising_factorial(alpha + offset, length),
            -compute_log_rising_factorial(alpha + other_alpha + count, other_count),
        ]
        return math.fsum(terms)

    @property
    def evidence(self) -> Any:
        """The probability of the data sequence; for up to 5,000 outcomes, a Fraction if α is."""
        counts, alphas = self._counts, self.prior._alphas
        has_fractional_count = any(count % 1 for count in counts)
        if not self._is_exact or has_fractional_count or sum(counts) > _MAX_EXACT_OBSERVATIONS:
            return super().evidence
        numerator = math.prod(map(_compute_rising_factorial, alphas, counts, strict=True))
        return numerator / _compute_rising_factorial(sum(alphas), sum(counts))

    def get_marginals(self) -> list[Any]:
        """Return each probability's beta distribution, as a frozen SciPy distribution."""
        return [*map(make_beta_distribution, *self._get_beta_parameters(), strict=True)]

    def _compute_intervals(self, tail: float) -> list[tuple[float, float]]:
        lows, highs = compute_beta_interval(*self._get_beta_parameters(), tail)
        return [*zip(lows.tolist(), highs.tolist(), strict=True)]

    def _get_beta_parameters(self) -> tuple[FloatArray, FloatArray]:
        """Return the parameters of the marginals, Beta(α_k, Σα − α_k)."""
        alphas = np.array(self._alphas, float)
        if alphas.max() > MAX_MAGNITUDE:
            raise TooLarge(t"a median, sd or interval takes parameters up to {MAX_MAGNITUDE:g}")
        return alphas[: len(self._names)], sum_others(alphas)[: len(self._names)]

    def _format_arguments(self) -> list[str]:
        return [*map(format_digits, self._alphas)]


class Beta(_DirichletBase):
    """The conjugate prior of a success probability: p(θ) ∝ θ^(α − 1) · (1 − θ)^(β − 1).

    Beta(1, 1) is uniform. Under Beta(λ + 1, λ + 1) the MAP is Lidstone's (s + λ) / (n + 2λ).

    Parameters
    ----------
    alpha, beta : number, default 1
        The positive pseudocounts of successes and failures. Fractions give exact results.

    Examples
    --------
    >>> Beta(2, 2).update(successes=8, failures=2)
    Beta(alpha=10, beta=4)
    """

    def __init__(self, alpha: Any = 1, beta: Any = 1) -> None:
        alphas = validate_positive("alpha", alpha), validate_positive("beta", beta)
        self._set_attributes(_alphas=alphas)

    @property
    def alpha(self) -> Any:
        """The pseudocount of successes."""
        return self._alphas[0]

    @property
    def beta(self) -> Any:
        """The pseudocount of failures."""
        return self._alphas[1]

    def update(
        self, data: Any = (), *, successes: Any = 0, failures: Any = 0, success: Any = None
    ) -> Self:
        """Return the posterior, Beta(α + successes, β + failures).

        Parameters
        ----------
        data : array_like or dict, optional
            Outcomes, or their counts: 1 and 0, booleans, or any labels if `success` is given.
        successes, failures : number, default 0
            Counts to add to those of `data`.
        success : label, optional
            The label of a success.
        """
        success_count, failure_count = count_trials(data, success)
        success_count += validate_non_negative("successes", successes)
        failure_count += validate_non_negative("failures", failures)
        return self._add_counts([success_count, failure_count])

    def predictive(self, trials: int = 1) -> Distribution:
        """Return the beta-binomial distribution of the number of successes in future trials.

        Parameters
        ----------
        trials : int, default 1
            The number of trials.
        """
        a, b, n = self.alpha, self.beta, validate_integer("trials", trials, 1)
        if n > (limit := _MAX_EXACT_TRIALS if self._is_exact else _MAX_TRIALS):
            raise TooLarge(t"the limit is {limit:,} trials; with floats it is {_MAX_TRIALS:,}")
        pmf: list[Any]
        if self._is_exact:
            pmf = [_compute_rising_factorial(b, n) / _compute_rising_factorial(a + b, n)]
            for k in range(n):
                pmf.append(pmf[-1] * (n - k) * (a + k) / ((k + 1) * (b + n - k - 1)))
        elif n == 1:
            pmf = self._normalize_weights([b, a])
        else:
            # The same recurrence in logs, since `stats.betabinom` cancels for large parameters.
            successes, failures = np.arange(n), np.arange(n)[::-1]
            log_ratios = np.log(float(a) + successes) - np.log(float(b) + failures)
            log_ratios += np.log((failures + 1) / (successes + 1))
            pmf = special.softmax(np.cumulative_sum(log_ratios, include_initial=True)).tolist()
        return Distribution("successes", StateIndex(range(n + 1)), pmf)

    def _get_hyperparameters(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "beta": self.beta}

    def _make_normalized_likelihood(self) -> Any:
        return Beta()._add_counts(self._counts).get_marginals()[0] if any(self._counts) else None

    def _generate_steps(self) -> Iterator[Any]:
        (prior_a, prior_b), (a, b) = self.prior._alphas, self._alphas
        successes, failures = self._counts
        kernel = "θ^{} · (1 − θ)^{}"
        yield steps.PRIOR
        yield build_formula("θ ~ Beta({}, {})", prior_a, prior_b)
        yield build_formula("p(θ) ∝ " + kernel, prior_a - 1, prior_b - 1)
        yield steps.LIKELIHOOD
        yield translate_message("Successes: {}. Failures: {}.", successes, failures)
        yield build_formula("P(D | θ) = " + kernel, successes, failures)
        yield steps.POSTERIOR
        yield build_formula("p(θ | D) ∝ " + kernel, a - 1, b - 1)
        yield build_formula(
            "θ | D ~ Beta({} + {}, {} + {}) = Beta({}, {})",
            *(prior_a, successes, prior_b, failures, a, b),
        )
        yield steps.ESTIMATES
        mean = format_ratio("α", "α + β")
        yield steps.format_mean(build_formula("{} = {}", mean, format_quotient(a, a + b)))
        if min(a, b) > 1:
            mode = format_ratio("α − 1", "α + β − 2")
            quotient = format_quotient(a - 1, a + b - 2)
            yield steps.format_map(build_formula("{} = {}", mode, quotient))
        elif max(a, b) >= 1 and a != b:
            yield steps.format_boundary_map(self.map())
        if trial_count := successes + failures:
            yield steps.format_mle(format_quotient(successes, trial_count))
        yield self._format_interval()
        yield self._format_evidence()


class Dirichlet(_DirichletBase):
    """The conjugate prior of the probabilities of several outcomes: p(θ) ∝ Π θ_k^(α_k − 1).

    Parameters
    ----------
    alpha : dict or list
        The positive pseudocount of each outcome. The summaries have the same structure.
    """

    _states: StateIndex
    _has_labels: bool

    def __init__(self, alpha: Any) -> None:
        if isinstance(alpha, str) or not isinstance(alpha, Iterable):
            raise InputError("alpha must be a dict by outcome, or a list with a number for each")
        has_labels = isinstance(alpha, Mapping)
        by_outcome = dict(alpha if has_labels else enumerate(alpha))
        if len(by_outcome) < 2:
            raise InputError(t"a Dirichlet needs 2 outcomes or more, not {len(by_outcome)}")
        states = to_states(by_outcome, "the outcomes")
        alphas = tuple(
            validate_positive(localize_text(t"the alpha of {format_value(outcome)}"), value)
            for outcome, value in by_outcome.items()
        )
        self._set_attributes(
            _alphas=alphas,
            _states=states,
            _has_labels=has_labels,
            _names=[*map(str, states.values)],
        )

    @property
    def alpha(self) -> Any:
        """The pseudocount of each outcome."""
        return self._pack_values(self._alphas)

    def update(self, data: Any = None, *, counts: Any = None) -> Self:
        """Return the posterior, Dirichlet(α + counts).

        Parameters
        ----------
        data : array_like or dict, optional
            Outcomes, or their counts by outcome. If `alpha` is a list, a list holds counts.
        counts : list, dict or pandas series, optional
            In place of `data`, the counts by outcome or in the order of `alpha`.
        """
        if (data is None) == (counts is None):
            raise InputError("give exactly one of data and counts=")
        observed = data if counts is None else counts
        holds_outcomes = self._has_labels and counts is None
        if not holds_outcomes and self._is_indexed_by_outcome(observed):
            observed = observed.to_dict()
        if holds_outcomes or isinstance(observed, Mapping):
            return self._add_counts(count_states(observed, self._states))
        if len(observed := to_column(observed)) != len(self._alphas):
            raise InputError(
                t"received {format_count(len(observed), 'count')} "
                t"for {len(self._alphas)} outcomes. To pass "
                t"a list of outcomes, label them: Dirichlet({{'a': 1, 'b': 1}}).update(['a', 'a'])"
            )
        return self._add_counts(
            [validate_non_negative(localize_text("a count"), count) for count in observed]
        )

    def predictive(self) -> Distribution:
        """Return the distribution of the next outcome, α_k / Σα."""
        return Distribution("outcome", self._states, self._normalize_weights(self._alphas))

    def _is_indexed_by_outcome(self, counts: Any) -> bool:
        """Test for a pandas series whose index holds outcomes, as that of `value_counts` does."""
        if not (is_instance(counts, "pandas", "Series") and counts.index.is_unique):
            return False
        keys = counts.index.tolist()
        are_outcomes = not self._states.find_unknown_labels(keys)
        if not self._has_labels:  # fewer keys may be a short list, or outcomes numbered from 1
            return are_outcomes and len(keys) == len(self._alphas)
        return are_outcomes or keys != list(range(len(keys)))

    def _pack_values(self, values: Sequence[Any]) -> Any:
        if self._has_labels:
            return dict(zip(self._states.values, values, strict=True))
        return [*values]

    def _get_hyperparameters(self) -> dict[str, Any]:
        return {"alpha": self.alpha}

    def __hash__(self) -> int:
        return hash(frozenset(self._alphas))

    def _generate_steps(self) -> Iterator[Any]:
        prior_alphas, counts, alphas = self.prior._alphas, self._counts, self._alphas
        indices = range(min(len(alphas), MAX_TABLE_ROWS))
        outcome_header = translate_message("outcome k")
        yield steps.PRIOR
        yield build_formula("p(θ) ∝ Π_k θ_k^{}", build_formula("α_k − 1"))
        yield steps.LIKELIHOOD
        yield build_formula("P(D | θ) = Π_k θ_k^{}", build_formula("N_k"))
        yield steps.POSTERIOR
        yield build_formula("θ | D ~ Dirichlet(α_k + N_k)")
        rows = [[self._names[k], prior_alphas[k], counts[k], alphas[k]] for k in indices]
        if len(alphas) > MAX_TABLE_ROWS:
            rows.append([build_formula("…")] * 4)
        rows.append([translate_message("total"), sum(prior_alphas), sum(counts), sum(alphas)])
        yield StepTable([outcome_header, *map(build_formula, ["α_k", "N_k", "α_k + N_k"])], rows)
        yield steps.ESTIMATES
        columns = [[outcome_header, *self._names[:MAX_TABLE_ROWS]]]
        map_weights = [max(alpha - 1, 0) for alpha in alphas]
        for title, weights in [
            (translate_message("posterior mean"), alphas),
            (translate_message("MAP", context="worked steps"), map_weights),
            (translate_message("maximum likelihood"), counts),
        ]:
            if total := sum(weights):
                columns.append([title, *(format_quotient(weights[k], total) for k in indices)])
        header, *body = zip(*columns, strict=True)
        yield StepTable(header, body)
        yield self._format_evidence()


def _compute_rising_factorial(start: Any, count: Any) -> Fraction:
    """Compute start · (start + 1) ⋯ (start + count − 1) exactly."""
    numerator = math.prod(start.numerator + k * start.denominator for k in range(int(count)))
    return Fraction(numerator, start.denominator ** int(count))

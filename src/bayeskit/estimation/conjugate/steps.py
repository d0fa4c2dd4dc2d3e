"""The headings and lines that the worked steps of all conjugate families share."""

from typing import Any

from bayeskit.derivation.notation import translate_message
from bayeskit.derivation.steps import Heading

PRIOR = Heading(translate_message("The prior"))
LIKELIHOOD = Heading(translate_message("The data and their likelihood"))
POSTERIOR = Heading(translate_message("The posterior ∝ prior × likelihood"))
ESTIMATES = Heading(translate_message("The estimates"))


def format_mean(equation: Any) -> Any:
    """Format the line that gives the posterior mean."""
    return translate_message("Posterior mean: {}", equation)


def format_map(equation: Any) -> Any:
    """Format the line that gives the MAP estimate."""
    return translate_message("Maximum a posteriori (MAP): {}", equation)


def format_boundary_map(value: Any) -> Any:
    """Format the line that gives a MAP estimate on the boundary of the support."""
    return format_map(translate_message("{}, on the boundary", value))


def format_mle(equation: Any) -> Any:
    """Format the line that gives the maximum-likelihood estimate."""
    return translate_message("Maximum likelihood, to compare: {}", equation)

"""Worked steps of a prediction, from the parameters of a model's conditional distributions."""

from bayeskit.explain.explanation import Explanation

__all__ = ["Explanation"]

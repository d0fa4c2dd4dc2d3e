"""The M step of latent classes, with a variance floor for rounded columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, override

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.hyperparameters import validate_non_negative
from bayeskit.data.schema import Schema
from bayeskit.distributions.conditional_independence import SmoothingPrior, compute_min_variances
from bayeskit.mixtures.rounding import compute_variance_floors
from bayeskit.stats.moments import Moments


@dataclass(frozen=True, eq=False)
class FlooredSmoothing(SmoothingPrior):
    """The posterior mode among the variances that the rounding steps allow."""

    rounding_steps: FloatArray = field(kw_only=True)
    """For each numeric column; 0 if it is not rounded."""

    @override
    def estimate_normals(self, moments: Moments) -> tuple[FloatArray, FloatArray]:
        means, variances = super().estimate_normals(moments)
        return means, np.maximum(variances, compute_variance_floors(self.rounding_steps))

    def apply_floors(self, variances: FloatArray, moments: Moments) -> FloatArray:
        """Return `variances`, raised to the minimum that `estimate_normals` allows."""
        floors = compute_min_variances(moments.compute_overall_moments()[1], self.max_variances)
        return np.maximum(variances, floors.clip(compute_variance_floors(self.rounding_steps)))


def build_smoothing(
    settings: Mapping[str, Any], schema: Schema, max_variances: FloatArray, steps: FloatArray
) -> FlooredSmoothing:
    """Return the prior that the settings `alpha` and `var_prior` define."""
    alpha = validate_non_negative("alpha", settings["alpha"])
    var_prior = validate_non_negative("var_prior", settings["var_prior"])
    densities = np.full(len(schema.numeric), "gaussian")
    return FlooredSmoothing(
        schema, densities, max_variances, alpha, alpha, var_prior, rounding_steps=steps
    )

"""The table of a Gaussian mixture's estimates, with their standard errors."""

import math
from operator import or_

import numpy as np
import polars as pl

from bayeskit._runtime.array_types import BoolArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.exceptions import InputError
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.mixtures.gaussian.dataset import WeightedDataset
from bayeskit.mixtures.gaussian.em_steps import GaussianEMSteps
from bayeskit.mixtures.gaussian.information import Coordinates, compute_information
from bayeskit.mixtures.gaussian.state import GaussianMixtureState
from bayeskit.mixtures.standard_errors import (
    OTHER_ROWS_MESSAGE,
    add_standard_errors,
    check_estimate_count,
    warn_of_fractional_weights,
)


def compute_standard_errors(
    state: GaussianMixtureState, rows: TrainingSource, *, robust: bool
) -> pl.DataFrame:
    """Return the frame of `Mixture.compute_standard_errors`. `rows` hold only the features."""
    components, coordinates = state.components, Coordinates(state.components)
    check_estimate_count(coordinates.indices.size)
    dataset = WeightedDataset(rows, state.rounding_steps)
    is_boundary = _find_boundary_estimates(state, dataset, coordinates)
    if not robust and dataset.chunks.map_reduce(lambda c: (c.weights % 1).any(), or_, "Scoring"):
        warn_of_fractional_weights()

    is_free = np.ones(coordinates.size, bool)
    is_free[coordinates.indices[is_boundary]] = False
    is_free[coordinates.indices[components.weights.argmax(), 0]] = False
    information = compute_information(coordinates, dataset, is_free, robust=robust)
    with limit_blas_threads():
        jacobian = coordinates.compute_jacobian()[:, is_free]
    estimates = _list_estimates(coordinates, [*map(str, state.numeric_names)])
    return add_standard_errors(estimates, information, jacobian, is_boundary.ravel(), robust=robust)


def _find_boundary_estimates(
    state: GaussianMixtureState, dataset: WeightedDataset, coordinates: Coordinates
) -> BoolArray:
    """Validate the rows, and mark the covariance entries that the floor or `reg_covar` raises."""
    components = state.components
    steps = GaussianEMSteps(dataset, components.covariance_type, state.settings["reg_covar"])
    statistics, log_likelihood = steps.run_e_step(components)
    if state.history and not math.isclose(log_likelihood, state.history[-1], abs_tol=1e-6):
        raise InputError(OTHER_ROWS_MESSAGE)
    constrained = steps.run_m_step(statistics).covariances
    unconstrained = steps.estimate_covariances(statistics)
    if components.has_matrices:
        with limit_blas_threads():
            deviations = np.sqrt(constrained.diagonal(axis1=-2, axis2=-1))[..., None]
            scaled = (
                matrix / deviations / deviations.mT for matrix in (constrained, unconstrained)
            )
            ratios = np.linalg.eigvals(np.linalg.solve(*scaled)).real.min(axis=-1).reshape(-1, 1)
    else:
        ratios = (unconstrained / constrained).reshape(len(constrained), -1)
    is_boundary = np.zeros(coordinates.indices.shape, bool)
    is_boundary[:, 1 + dataset.column_count :] = ratios < 0.99
    return is_boundary


def _list_estimates(coordinates: Coordinates, names: list[str]) -> pl.DataFrame:
    labels: list[tuple[str, str | None, str | None]] = [("weight", None, None)]
    labels += [("mean", name, None) for name in names]
    labels += [
        ("variance", names[j], None) if i == j else ("covariance", names[j], names[i])
        for i, j in coordinates.pairs.T.tolist()
    ]
    rows = [
        (*label, cluster, estimate)
        for cluster in range(len(coordinates.indices))
        for label, estimate in zip(labels, coordinates.get_estimates(cluster).tolist(), strict=True)
    ]
    schema = dict.fromkeys(("parameter", "column", "other_column"), pl.String)
    return pl.DataFrame(rows, schema | {"cluster": pl.Int64, "estimate": pl.Float64}, orient="row")

"""Conditioning a block's Gaussian on its observed variables, for many discrete configurations.

Each variable is a row of loadings on (1, inputs, independent standard normal noises). Gram-Schmidt
makes the observations' noises orthonormal, and a posterior is a row less its projection on them.
No covariance is formed or subtracted, so zero variances and scales far apart stay accurate.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import InputError, format_count, format_list
from bayeskit._runtime.memory import check_memory_limit
from bayeskit.inference.hybrid.affine_maps import BlockInputs
from bayeskit.inference.hybrid.blocks import Block
from bayeskit.inference.hybrid.model import HybridNetwork

_BATCH_CELLS = 1 << 18
_BYTES_PER_LOADING = 3 * 8
_NOISE_TOLERANCE = 1e-11  # a loading this small, relative to the terms of its sum, is 0
_VALUE_TOLERANCE = 1e-12  # likewise, the distance of an observation from a point mass


class Configurations(NamedTuple):
    """Joint states of the discrete parents of a block."""

    states: Mapping[int, Any]
    """For each parent, its state in all configurations or an array of its state in each."""
    size: int

    def split_batches(self, cell_count: int) -> Iterator[tuple[slice, Configurations]]:
        """Yield batches that fit in the cache, if a configuration has `cell_count` cells."""
        step = max(1, _BATCH_CELLS // cell_count)
        for start in range(0, self.size, step):
            batch = slice(start, min(start + step, self.size))
            states = {v: each[batch] if np.ndim(each) else each for v, each in self.states.items()}
            yield batch, Configurations(states, batch.stop - start)


class BlockDensities(NamedTuple):
    """The density of a block's observations, for each configuration and each row of inputs."""

    log_densities: FloatArray
    """(configurations, rows): of the observations that are not point masses, or -inf."""
    point_counts: IntArray
    """(configurations,): the number of observations that are point masses."""

    def add_point_masses(self, point_log_density: float) -> FloatArray:
        """Return `log_densities`, raised for each point mass that not all configurations have."""
        extra_counts = self.point_counts - self.point_counts.min()
        return self.log_densities + point_log_density * extra_counts[:, None]

    def compute_log_ratios(self, point_log_density: float) -> FloatArray:
        """Return `add_point_masses` less each row's maximum, which could swamp other blocks."""
        logs = self.add_point_masses(point_log_density)
        return logs - np.nan_to_num(logs.max(axis=0), neginf=0)


def count_loadings(block: Block) -> int:
    """Return the number of cells that `block` takes in one configuration."""
    variable_count = len(block.hidden) + len(block.observed)
    return variable_count * (1 + len(block.inputs) + variable_count)


def enumerate_configurations(
    model: HybridNetwork, block: Block, hard: Mapping[int, int]
) -> tuple[tuple[int, ...], Configurations]:
    """Return the discrete parents that are not in `hard` and their joint states, in C order."""
    scope = tuple(v for v in block.discrete_parents if v not in hard)
    sizes = model.discrete.sizes[[*scope]].tolist()
    check_block_memory(model, block, math.prod(sizes))
    states: dict[int, Any] = {v: hard[v] for v in block.discrete_parents if v in hard}
    if scope:
        states |= zip(scope, np.indices(sizes, np.int32).reshape(len(scope), -1), strict=True)
    return scope, Configurations(states, math.prod(sizes))


def check_block_memory(model: HybridNetwork, block: Block, configuration_count: int) -> None:
    """Raise `TooLarge` if the Gaussians of so many configurations exceed the memory limit."""
    names = format_list([model.names[v] for v in (*block.hidden, *block.observed)], 3)
    gaussians = (
        format_count(configuration_count, "Gaussian")
        if configuration_count < 1e18
        else "over 1e18 Gaussians"
    )
    byte_count = configuration_count * count_loadings(block) * _BYTES_PER_LOADING
    check_memory_limit(
        t"the mixture of {gaussians} over {names}", byte_count, "Observe more variables"
    )


def compute_block_densities(
    model: HybridNetwork, block: Block, configurations: Configurations, inputs: BlockInputs
) -> BlockDensities:
    """Return the density of the observations in each row of `inputs`."""
    size, row_count = configurations.size, len(inputs.rows)
    log_densities, point_counts = np.empty((size, row_count)), np.empty(size, np.int64)
    cell_count = count_loadings(block) + row_count * len(block.observed)
    for batch, batch_configurations in configurations.split_batches(cell_count):
        gaussian = ConditionedGaussian(model, block, batch_configurations)
        map_count = gaussian.is_point_mass.size
        inputs.fill_rows(log_densities[batch], gaussian.compute_log_densities, map_count)
        point_counts[batch] = gaussian.is_point_mass.sum(axis=1)
    return BlockDensities(log_densities, point_counts)


def compute_block_moments(
    model: HybridNetwork,
    block: Block,
    configurations: Configurations,
    inputs: BlockInputs,
    targets: Sequence[int],
) -> tuple[FloatArray, FloatArray]:
    """Return the means, as (configurations, targets, rows), and the sds of hidden `targets`."""
    shape = configurations.size, len(targets)
    means, sds = np.empty((*shape, len(inputs.rows))), np.empty(shape)
    for batch, batch_configurations in configurations.split_batches(count_loadings(block)):
        gaussian = ConditionedGaussian(model, block, batch_configurations)
        means[batch], loadings = gaussian.compute_posterior(targets, inputs)
        sds[batch] = np.linalg.norm(loadings, axis=2)
    return means, sds


class ConditionedGaussian:
    """The Gaussian of `block` in each of `configurations`, as a function of the inputs.

    Attributes
    ----------
    is_point_mass : ndarray of shape (configurations, observed)
        Whether an observation is determined by the inputs and the earlier observations.
    """

    def __init__(self, model: HybridNetwork, block: Block, configurations: Configurations) -> None:
        self._noise_start = 1 + len(block.inputs)
        self._row_indices = {v: i for i, v in enumerate((*block.hidden, *block.observed))}
        self._has_zero_variance = not model.deterministic_variables.isdisjoint(self._row_indices)
        shape = configurations.size, len(block.observed)
        self.is_point_mass: BoolArray = np.zeros(shape, bool)
        self._log_normalizers = np.zeros(configurations.size)
        self._tolerances = np.zeros((*shape, self._noise_start))
        with np.errstate(over="ignore", invalid="ignore"):
            self._rows = self._build_rows(model, block, configurations)
            is_finite = np.isfinite(np.vecdot(self._rows, self._rows)).all(axis=0)
        if not is_finite.all():
            name = format_list([model.names[[*self._row_indices][is_finite.argmin()]]])
            raise InputError(t"the mean or the variance of {name} overflows a 64-bit float")
        self._basis = self._rows[:, len(block.hidden) :]
        for index in range(len(block.observed)):
            self._orthonormalize_observation(index)

    def compute_log_densities(self, inputs: BlockInputs) -> FloatArray:
        """Return the observations' log density, with shape (configurations, rows)."""
        residuals = inputs.apply_maps(self._basis[..., : self._noise_start])
        if self.is_point_mass.any():
            is_mismatch = np.abs(residuals) > inputs.apply_maps(
                self._tolerances, use_magnitudes=True
            )
            is_point_mass = self.is_point_mass[..., None]
            residuals = np.where(is_point_mass, np.where(is_mismatch, np.inf, 0), residuals)
        with np.errstate(over="ignore"):
            squares = np.einsum("kor,kor->kr", residuals, residuals)
        return -0.5 * squares - self._log_normalizers[:, None]

    def compute_posterior(
        self, targets: Sequence[int], inputs: BlockInputs
    ) -> tuple[FloatArray, FloatArray]:
        """Return means as (configurations, targets, rows), and loadings on the noises likewise."""
        rows = self._rows[:, [self._row_indices[v] for v in targets]]
        self._subtract_projection(rows, self._basis)
        start, means = self._noise_start, np.empty((*rows.shape[:2], len(inputs.rows)))
        inputs.fill_rows(
            means, lambda part: part.apply_maps(rows[..., :start]), len(rows) * len(targets)
        )
        return means, rows[..., start:]

    def _build_rows(
        self, model: HybridNetwork, block: Block, configurations: Configurations
    ) -> FloatArray:
        """Return the loadings of each hidden variable, and of each observed one less its value."""
        row_indices, start = self._row_indices, self._noise_start
        columns = {v: column for column, v in enumerate(block.inputs, 1)}
        rows = np.zeros((configurations.size, len(row_indices), start + len(row_indices)))
        for v, index in row_indices.items():
            family, row = model.families[v], rows[:, index]
            row[:, 0], coefficients, row[:, start + index] = family.select_parameters(
                configurations.states
            )
            parents = family.continuous_parents
            if observed := [j for j, u in enumerate(parents) if u in columns]:
                row[:, [columns[parents[j]] for j in observed]] = coefficients[..., observed]
            if hidden := [j for j, u in enumerate(parents) if u not in columns]:
                weights = coefficients[..., None, hidden]
                parent_rows = rows[:, [row_indices[parents[j]] for j in hidden]]
                row += (weights @ parent_rows)[:, 0]
                if self._has_zero_variance:
                    self._flush_noise(row, (np.abs(weights) @ np.abs(parent_rows))[:, 0])
            if v in columns:
                row[:, columns[v]] = -1
        return rows

    def _orthonormalize_observation(self, index: int) -> None:
        row = self._basis[:, index : index + 1]
        magnitudes = self._subtract_projection(row, self._basis[:, :index])
        norms = np.linalg.norm(row[:, 0, self._noise_start :], axis=1)
        is_point_mass = self.is_point_mass[:, index] = norms == 0
        if magnitudes is not None:
            self._tolerances[:, index] = _VALUE_TOLERANCE * magnitudes[:, 0, : self._noise_start]
        row /= np.where(is_point_mass, 1, norms)[:, None, None]
        self._log_normalizers += np.log(np.where(is_point_mass, 1, norms * math.sqrt(math.tau)))

    def _subtract_projection(self, rows: FloatArray, basis: FloatArray) -> FloatArray | None:
        """Make the noise of `rows` orthogonal to that of `basis`, in place.

        The second pass removes the first one's rounding error (Giraud et al., 2005). If a variance
        is 0, return the sum of the magnitudes of the terms in each cell.
        """
        start = self._noise_start
        magnitudes = np.abs(rows) if self._has_zero_variance else None
        for _ in range(2 if basis.shape[1] else 0):
            weights = rows[..., start:] @ basis[..., start:].mT
            rows -= weights @ basis
            if magnitudes is not None:
                magnitudes += np.abs(weights) @ np.abs(basis)
        if magnitudes is not None:
            self._flush_noise(rows, magnitudes)
        return magnitudes

    def _flush_noise(self, rows: FloatArray, magnitudes: FloatArray) -> None:
        """Set the noise loadings that are only rounding error to 0."""
        noise = rows[..., self._noise_start :]
        noise[np.abs(noise) < _NOISE_TOLERANCE * magnitudes[..., self._noise_start :]] = 0

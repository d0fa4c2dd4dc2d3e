"""Fit a sequence of trees for each fold, until the out-of-fold log loss stops falling.

Each tree's likelihood ratios update the posteriors that the next tree corrects, which is Newton
boosting (Friedman, Hastie and Tibshirani, 2000). The member is the mean of the folds' sequences.
"""

from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import Array, BoolArray, FloatArray, IntArray
from bayeskit._runtime.jit import kernel
from bayeskit._runtime.parallel import map_parallel
from bayeskit._runtime.simd import SIMD_WIDTH, allocate_aligned_zeros, count_vectors
from bayeskit.classifiers.ensemble.training_plan import TrainingPlan
from bayeskit.classifiers.ensemble.training_sample import TrainingSample
from bayeskit.classifiers.ensemble.tree_growth import BinnedRows, grow_tree
from bayeskit.classifiers.ensemble.trees import TreeEncoder, TreeInputs, Trees

_FOLD_COUNT = 5
_MIN_ROWS, _MAX_CLASSES = 200, 32
_LEARNING_RATE = 0.3
_MAX_LOG_RATIO = 4.0  # the Laplace approximation overshoots for a rare class
_BLOCK_TREES, _MIN_BLOCKS, _MAX_BLOCKS = 4, 4, 80  # the loss is measured after each block
_MIN_GAIN = 0.5  # nats over all rows, for a block to count as an improvement
_OVERRUN = 1.25  # the mean of the folds overfits later than one fold does
_MAX_WORK = 1 << 27  # rows × inputs × vectors × trees of a fold


class TreeFit(NamedTuple):
    """The trees, and their out-of-fold log-likelihood ratios as (validation rows, classes)."""

    inputs: TreeInputs
    trees: Trees
    scores: FloatArray


def fit_trees(
    sample: TrainingSample, plan: TrainingPlan, random: np.random.Generator
) -> TreeFit | None:
    """Fit trees on the leading features. Return None past the limits, or if they gain nothing."""
    features, rows = plan.features[: len(plan.dependence)], plan.validation_rows
    used_classes, classes = np.unique(sample.classes, return_inverse=True)
    class_count = len(used_classes)
    if sample.row_count < _MIN_ROWS or not len(features) or not 1 < class_count <= _MAX_CLASSES:
        return None
    inputs = TreeInputs.from_sample(sample, features, random)
    encoder = TreeEncoder(sample.schema, inputs)
    bins = encoder.encode_bins(sample.get_batch(slice(None)))
    is_ordered = np.array([sample.is_ordinal(feature) for feature in features.tolist()])
    data = BinnedRows(bins, encoder.count_bins(), is_ordered, class_count)
    weights = sample.compute_importance_weights(slice(None))
    prior = np.bincount(classes, weights) / weights.sum()
    folds = sample.class_ranks % _FOLD_COUNT
    sequences = [
        _TreeSequence(data, classes, weights, prior, folds == fold, generator)
        for fold, generator in enumerate(random.spawn(_FOLD_COUNT))
    ]
    work = bins.size * count_vectors(1 + 2 * class_count)
    max_blocks = int(np.clip(_MAX_WORK // (work * _BLOCK_TREES), _MIN_BLOCKS, _MAX_BLOCKS))

    def compute_loss(true_logs: FloatArray) -> float:
        return -float((weights[rows] * true_logs).sum())  # BLAS would round by its thread count

    best_loss, best_count, best_logs = compute_loss(np.log(prior)[classes[rows]]), 0, None
    logs = np.empty((sample.row_count, class_count))
    for block_count in range(1, 1 + max_blocks):
        results = map_parallel(_TreeSequence.add_block, sequences, cell_count=work)
        for sequence, log_posteriors in zip(sequences, results, strict=True):
            logs[sequence.held_out_rows] = log_posteriors
        loss = compute_loss(logs[rows, classes[rows]])
        if loss < best_loss - _MIN_GAIN:
            best_loss, best_count, best_logs = loss, block_count, logs[rows]
        elif block_count >= _OVERRUN * best_count:
            break
    if best_logs is None:
        return None
    all_trees = [tree for sequence in sequences for tree in sequence.trees]
    split_inputs, children, log_ratios = map(np.concatenate, zip(*all_trees, strict=True))
    scatter = np.eye(sample.class_count)[used_classes]
    trees = Trees(split_inputs, children, log_ratios @ scatter / _FOLD_COUNT)
    return TreeFit(inputs, trees, (best_logs - np.log(prior)) @ scatter)


class _TreeSequence:
    """The trees that are fitted without one fold, and all rows' posteriors under them."""

    def __init__(
        self,
        data: BinnedRows,
        classes: IntArray,
        weights: FloatArray,
        prior: FloatArray,
        is_held_out: BoolArray,
        random: np.random.Generator,
    ) -> None:
        self.data, self.classes, self.weights, self.random = data, classes, weights, random
        self.held_out_rows = np.flatnonzero(is_held_out)
        self.training_rows = np.flatnonzero(~is_held_out).astype(np.uint32)
        self.posteriors = np.tile(prior, (len(classes), 1))
        width = count_vectors(1 + 2 * len(prior)) * SIMD_WIDTH
        self.statistics = allocate_aligned_zeros(len(classes), width)
        self.trees: list[Trees] = []
        self._apply_ratios(np.zeros(len(classes), np.uint8), np.ones((1, len(prior))))

    def add_block(self) -> FloatArray:
        """Add some trees, and return the held-out rows' log posteriors."""
        # The ratios of K classes have K − 1 degrees of freedom (Friedman, 2001).
        step_size = _LEARNING_RATE * (1 - 1 / self.data.class_count)
        for _ in range(_BLOCK_TREES):
            tree = grow_tree(self.data, self.statistics, self.training_rows, self.random)
            log_ratios = step_size * tree.log_ratios.clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
            self.trees.append(tree._replace(log_ratios=log_ratios))
            self._apply_ratios(tree.find_nodes(self.data.bins)[0], np.exp(log_ratios[0]))
        return np.log(self.posteriors[self.held_out_rows])

    def _apply_ratios(self, nodes: Array, ratios: FloatArray) -> None:
        _update_posteriors(
            self.posteriors, self.statistics, nodes, ratios, self.classes, self.weights
        )


@kernel(lambda posteriors, *_: 1000 * posteriors.size)  # a fit makes about that many calls
def _update_posteriors(
    posteriors: FloatArray,
    statistics: FloatArray,
    nodes: Array,
    ratios: FloatArray,
    classes: IntArray,
    weights: FloatArray,
) -> None:
    """Apply Bayes' rule with the `ratios` of each row's node, and recompute its `statistics`."""
    class_count = posteriors.shape[1]
    for i in range(len(posteriors)):
        evidence = 0.0
        for c in range(class_count):
            evidence += posteriors[i, c] * ratios[nodes[i], c]
        scale, statistics[i, 0] = 1 / evidence, 1
        for c in range(class_count):
            posterior = posteriors[i, c] = posteriors[i, c] * ratios[nodes[i], c] * scale
            statistics[i, 1 + c] = weights[i] * ((classes[i] == c) - posterior)
            statistics[i, 1 + class_count + c] = weights[i] * posterior * (1 - posterior)

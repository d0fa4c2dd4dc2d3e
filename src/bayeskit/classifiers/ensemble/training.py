"""Fit every member, score the sample by leave-one-out, and fit the members' weights to that."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from bayeskit._runtime.array_types import FloatArray, IntArray
from bayeskit._runtime.blas import limit_blas_threads
from bayeskit._runtime.parallel import run_in_background
from bayeskit.classifiers.ensemble.column_order import (
    order_columns,
    restore_column_indices,
    select_columns,
)
from bayeskit.classifiers.ensemble.embedding import Embedding
from bayeskit.classifiers.ensemble.gaussian_members import (
    GaussianMember,
    RidgeDiscriminant,
    StudentMixture,
    WeightedDataset,
)
from bayeskit.classifiers.ensemble.kdb_design import KDBDesign
from bayeskit.classifiers.ensemble.kdb_ensemble import KDBEnsemble, build_contexts
from bayeskit.classifiers.ensemble.missingness import Missingness
from bayeskit.classifiers.ensemble.near_duplicates import merge_near_duplicates
from bayeskit.classifiers.ensemble.record import EnsembleParts, MemberWeights
from bayeskit.classifiers.ensemble.stacking import (
    WeightPrior,
    compute_log_loss,
    fit_stacking_weights,
)
from bayeskit.classifiers.ensemble.text_members import TextMember
from bayeskit.classifiers.ensemble.training_plan import TrainingPlan
from bayeskit.classifiers.ensemble.training_sample import (
    MIN_GROUP_ROWS,
    TrainingSample,
    compute_class_quotas,
)
from bayeskit.classifiers.ensemble.tree_training import fit_trees
from bayeskit.data.schema import Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.distributions.backoff import ContextTrees, HeldOutCounts
from bayeskit.distributions.row_sample import collect_row_sample
from bayeskit.stats.family_counts import FamilyCounts, count_family_cells
from bayeskit.stats.rescan import rescan_statistic
from bayeskit.stats.smoothing import estimate_lidstone
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.text_counts import TextStatistics, TokenCounts

_TYING_PRECISIONS = 10.0, 3.0, 50.0, 250.0  # of a leading weight about the mean of them all
_MAX_TREE_SHIFT, _TREE_SHIFT_BUDGET = 0.25, 0.004  # fractions of the weight and of the loss
_MAX_EMBEDDED_ROWS, _MAX_MIXTURE_AXES = 20_000, 64
_MAX_WHITENER_FLOATS, _MAX_TARGET_FLOATS = 1 << 20, 1 << 24
_EMBEDDING_CHUNK_ROWS = 4096

type _GaussianFits = dict[str, tuple[GaussianMember, FloatArray]]


class _MixtureSettings(NamedTuple):
    min_axes: int
    rows_per_component: float
    pooling: float
    ridge: float
    degrees_of_freedom: float


_MIXTURES = {
    "broad gaussian": _MixtureSettings(40, np.inf, 50, 0.5, 100),
    "sharp gaussian": _MixtureSettings(40, np.inf, 3, 0.006, 100),
    "coarse mixture": _MixtureSettings(24, 70, 10, 0.02, 10),
    "fine mixture": _MixtureSettings(24, 25, 10, 0.05, 10),
}


class _EmbeddedSample(NamedTuple):
    """An embedding, and the point and the reliability of each row of the sample."""

    embedding: Embedding
    points: FloatArray
    reliability: FloatArray


class _ValidationScores(NamedTuple):
    """The members' leave-one-out scores. Each array has shape (terms, validation rows, classes)."""

    tables: FloatArray
    gaussians: list[FloatArray]
    texts: list[FloatArray]
    trees: list[FloatArray]
    missingness: list[FloatArray]


def train_ensemble(
    schema: Schema, statistics: Statistics, rows: TrainingSource, seed: int
) -> EnsembleParts:
    """Train the ensemble. The result depends neither on constant columns nor on column order."""
    columns = order_columns(schema, statistics, rows)
    if not len(columns):  # a sample needs a column, though no member will read it
        columns = np.zeros(1, np.int64)
    selected, rows = select_columns(schema, rows, columns)
    texts = [statistics[TextStatistics].token_counts[j] for j in columns[selected.text].tolist()]
    parts = _train_members(selected, statistics[StateCounts].class_counts, texts, rows, seed)
    return restore_column_indices(parts, schema, selected, columns)


def _train_members(
    schema: Schema,
    class_counts: FloatArray,
    texts: list[TokenCounts],
    rows: TrainingSource,
    seed: int,
) -> EnsembleParts:
    random = np.random.default_rng(seed)
    sample_sizes = compute_class_quotas(class_counts, len(schema.names))
    collected = collect_row_sample(schema, rows, sample_sizes, texts, seed)
    sample = TrainingSample(schema, collected.sampled_rows, class_counts, random)
    counted_rows = None if collected.has_all_rows else rows
    del collected  # to lower the peak memory
    plan, embedded = _plan_training(sample)
    if embedded and (merged := merge_near_duplicates(sample, embedded.points)):
        # The tables must not count the duplicates that the sample lacks.
        sample, counted_rows = TrainingSample(schema, merged, class_counts, random), None
        plan, embedded = _plan_training(sample)

    validation_rows = plan.validation_rows
    held_out = HeldOutCounts(
        sample.classes[validation_rows], sample.held_out_weights[validation_rows]
    )
    with run_in_background(
        lambda: _fit_gaussians(sample, plan, embedded) if embedded else {}
    ) as wait_for_gaussians:
        design = KDBDesign.from_sample(sample, plan, random)
        contexts = _count_contexts(sample, design, counted_rows)
        tables = KDBEnsemble(schema, sample.class_count, design, contexts)
        table_scores = _score_tables(tables, sample, plan, held_out)
        tree_fit = fit_trees(sample, plan, random)
        gaussian_fits = wait_for_gaussians()
    parts = EnsembleParts(design=design, contexts=contexts, gaussians={})
    scores = _ValidationScores(table_scores, [], [], [], [])
    if embedded:
        parts["embedding"], _, reliability = embedded
        for name, (gaussian, terms) in gaussian_fits.items():
            parts["gaussians"][name] = gaussian
            scores.gaussians.append((reliability[validation_rows, None] * terms)[None])
    for token_counts, matrix in zip(texts, sample.rows.token_matrices, strict=True):
        member = TextMember(token_counts, sample.unit_weights)
        scores.texts.append(member.compute_terms(matrix[validation_rows], held_out))
    if tree_fit:
        parts["tree_inputs"], parts["trees"] = tree_fit.inputs, tree_fit.trees.pack_children()
        scores.trees.append(tree_fit.scores[None])
    if missingness_fit := Missingness.fit(sample, plan.features, validation_rows):
        parts["missingness"], terms = missingness_fit
        scores.missingness.append(terms[None])

    row_weights = sample.compute_importance_weights(validation_rows)
    parts["weights"] = _fit_weights(sample, design, scores, held_out, row_weights)
    return parts


@limit_blas_threads()
def _plan_training(sample: TrainingSample) -> tuple[TrainingPlan, _EmbeddedSample | None]:
    plan = TrainingPlan.from_sample(sample)
    if not (embedding := Embedding.fit(sample, plan, _count_embedded_rows(sample, plan))):
        return plan, None
    starts = range(0, sample.row_count, _EMBEDDING_CHUNK_ROWS)
    batches = (sample.get_batch(slice(start, start + _EMBEDDING_CHUNK_ROWS)) for start in starts)
    standardized = (embedding.standardize_rows(sample.schema, batch) for batch in batches)
    chunks = [(z_scores @ embedding.axes, reliability) for z_scores, reliability in standardized]
    return plan, _EmbeddedSample(embedding, *map(np.concatenate, zip(*chunks, strict=True)))


def _count_contexts(
    sample: TrainingSample, design: KDBDesign, rows: TrainingSource | None
) -> ContextTrees:
    """Count the families of `design` in one more pass over `rows`, or else over the sample."""
    families = design.build_layout(sample.schema, sample.class_count)
    read_states = partial(design.encode_states, sample.schema)
    if rows is None:
        states = read_states(sample.get_batch(slice(None)))
        cells = count_family_cells(families, states, sample.classes, sample.rows.weights)
    else:
        create_empty = partial(FamilyCounts, families, read_states, sample.table_row_count)
        cells = rescan_statistic(create_empty, sample.schema, rows).cells
    return build_contexts(families, cells, sample.unit_weights)


def _map_groups_to_terms(design: KDBDesign) -> list[int]:
    """Return each group's stacking term. The naive groups share one weight, and the last term."""
    return [*np.minimum(np.arange(len(design.features)), design.leading_count).tolist()]


def _score_tables(
    tables: KDBEnsemble, sample: TrainingSample, plan: TrainingPlan, held_out: HeldOutCounts
) -> FloatArray:
    term_indices = _map_groups_to_terms(tables.design)
    scores = np.zeros(
        (tables.design.leading_count + 1, len(plan.validation_rows), sample.class_count)
    )
    states = tables.design.encode_states(sample.schema, sample.get_batch(plan.validation_rows))
    for groups, terms in tables.iter_terms(states, held_out):
        for index, term in zip(term_indices[groups], terms, strict=True):
            scores[index] += term
    return scores


def _count_embedded_rows(sample: TrainingSample, plan: TrainingPlan) -> int:
    """Return how many of the first rows train the Gaussian members: at least all that validate."""
    limit = min(sample.row_count, _MAX_EMBEDDED_ROWS, _MAX_TARGET_FLOATS // sample.class_count)
    return max(int(plan.validation_rows[-1]) + 1, limit)


@limit_blas_threads()
def _fit_gaussians(
    sample: TrainingSample, plan: TrainingPlan, embedded: _EmbeddedSample
) -> _GaussianFits:
    """Fit members to the points of the sample's first rows, each with its leave-one-out scores."""
    points = embedded.points[: _count_embedded_rows(sample, plan)]
    rows, row_count = slice(len(points)), len(points)
    data = WeightedDataset(
        points,
        sample.classes[rows],
        sample.class_count,
        sample.weights[rows],
        sample.held_out_weights[rows],
        plan.validation_rows,
    )
    # A discriminant pools the classes, so it needs them in their true proportions.
    weights = sample.compute_importance_weights(rows)
    held_out_weights = data.held_out_weights * weights / data.weights
    pooled = data._replace(weights=weights, held_out_weights=held_out_weights)
    fits: _GaussianFits = {}
    fits["linear"] = RidgeDiscriminant.fit(pooled, 0)
    prototype_count = min(row_count // MIN_GROUP_ROWS, int(np.clip(row_count // 25, 256, 512)))
    if prototype_count > 3:
        fits["prototypes"] = RidgeDiscriminant.fit(pooled, prototype_count)

    for name, settings in _MIXTURES.items():
        width, component_rows = _choose_mixture_size(data, settings)
        if name == "fine mixture" and np.bincount(data.classes).max() < 2 * component_rows:
            continue  # no class would have a second component
        fits[name] = StudentMixture.fit(
            data._replace(points=np.ascontiguousarray(points[:, :width])),
            component_rows,
            settings.pooling,
            settings.ridge,
            settings.degrees_of_freedom,
        )
    return fits


def _choose_mixture_size(data: WeightedDataset, settings: _MixtureSettings) -> tuple[int, float]:
    """Return a mixture's number of axes, and its rows per component."""
    row_count, axis_count = data.points.shape
    width = int(np.clip(row_count // (25 * data.class_count), settings.min_axes, _MAX_MIXTURE_AXES))
    width = min(width, axis_count, 1 + int(np.sqrt(_MAX_WHITENER_FLOATS / data.class_count)))
    component_rows = settings.rows_per_component * max(1, width / settings.min_axes)
    return width, max(component_rows, 8 * row_count * width**2 / _MAX_WHITENER_FLOATS)


@limit_blas_threads()
def _fit_weights(
    sample: TrainingSample,
    design: KDBDesign,
    scores: _ValidationScores,
    held_out: HeldOutCounts,
    row_weights: FloatArray,
) -> MemberWeights:
    counts, alpha = sample.class_counts, sample.unit_weights.min()
    log_prior = np.log(estimate_lidstone(counts, counts.sum(), sample.class_count, alpha))
    log_prior[counts == 0] = -np.inf  # as in prediction, so that an empty class affects no weight
    targets = log_prior, held_out.classes, row_weights

    term_counts = [len(scores.tables), len(scores.gaussians), 2 * len(scores.texts)]
    term_counts += [len(scores.trees), len(scores.missingness)]
    priors = [_build_weight_prior(precision, *term_counts) for precision in _TYING_PRECISIONS]
    terms = np.concatenate([scores.tables, *chain.from_iterable(scores[1:])])
    weights = fit_stacking_weights(terms, *targets, priors)
    if scores.trees:
        shift = _compute_tree_shift(np.tensordot(weights, terms, 1), scores.trees[0][0], targets)
        weights = (1 - shift) * weights + shift * np.repeat([0, 0, 0, 1, 0], term_counts)
    tables, gaussians, texts, trees, missingness = np.split(weights, np.cumsum(term_counts[:-1]))

    fallback_terms = np.concatenate([scores.tables[:-1].sum(axis=0)[None], *scores.missingness])
    fallback_prior = WeightPrior(np.full(len(fallback_terms), 0.5), np.eye(len(fallback_terms)))
    fallback = fit_stacking_weights(fallback_terms, *targets, [fallback_prior])
    return MemberWeights(
        tables[_map_groups_to_terms(design)],
        gaussians,
        texts.reshape(-1, 2),
        fallback[:1],
        sample.unit_weights,
        trees,
        np.append(missingness, fallback[1:]),
    )


def _compute_tree_shift(
    stacked: FloatArray, trees: FloatArray, targets: tuple[FloatArray, IntArray, FloatArray]
) -> float:
    """Return the fraction of all weight to move to the trees, at a small cost in validation loss.

    Validation underrates them: it scores each row by one fold's trees, and prediction by all five.
    """
    loss = compute_log_loss(stacked, *targets)
    cost = compute_log_loss(stacked + _MAX_TREE_SHIFT * (trees - stacked), *targets) - loss
    budget = _TREE_SHIFT_BUDGET * loss
    return _MAX_TREE_SHIFT * (budget / cost if cost > budget else 1)


def _build_weight_prior(
    tying_precision: float, table_count: int, *other_counts: int
) -> WeightPrior:
    """Return a prior over the weights of the terms of `_ValidationScores`, given their numbers.

    The leading weights are tied to their mean, as in WANBIA (Zaidi et al., 2013). The tie grows
    with their number, since many free weights would fit the noise.
    """
    leading_count = table_count - 1
    mean = np.repeat([0.3, 0, 0.1, 0.3, 0.3, 0.3], [leading_count, 1, *other_counts])
    precision = np.eye(len(mean))
    if leading_count:
        tying_precision *= max(1, leading_count / 32) ** 2
        centering = np.eye(leading_count) - 1 / leading_count
        leading = np.s_[:leading_count, :leading_count]
        precision[leading] = tying_precision * centering + 1 / leading_count**2
    return WeightPrior(mean, precision)

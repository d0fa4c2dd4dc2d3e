"""A Bayesian network over the class and the columns, as a classifier.

Graphs here number the class 0. A *full* graph numbers column j of the schema j + 1. The graph of a
network has only some discrete columns, and `_to_variable_indices` maps it to the full one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from bayeskit._runtime.array_types import BoolArray, FloatArray, IntArray
from bayeskit._runtime.exceptions import (
    InputError,
    defer_warnings,
    emit_warning,
    format_list,
    format_value,
)
from bayeskit._runtime.hyperparameters import validate_choice
from bayeskit._runtime.messages import Message, localize_text
from bayeskit._runtime.random_state import to_generator
from bayeskit.classifiers.generative import FittedState, GenerativeClassifier
from bayeskit.classifiers.missing.network import add_unbinned_counts, impute_counts
from bayeskit.classifiers.network_gaussian_record import GaussianNetworkRecord
from bayeskit.classifiers.network_gaussians import GaussianNetworkTables
from bayeskit.classifiers.network_statistics import (
    LegacyGraph,
    NetworkTableCounts,
    UnsavedRows,
    create_graph_statistics,
    with_graph,
)
from bayeskit.classifiers.network_tables import NetworkTables
from bayeskit.data.adapters import ColumnNames
from bayeskit.data.number_columns import NumberColumns
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.streams.training_stream import TrainingSource
from bayeskit.data.training_data import TrainingData
from bayeskit.distributions.conditional import ConditionalDistribution
from bayeskit.distributions.conditional_tables import DirichletPrior, NetworkFit
from bayeskit.distributions.factorization import Factorization
from bayeskit.distributions.gaussian import Gaussian
from bayeskit.distributions.token_multinomial import estimate_text_distributions
from bayeskit.graph.dag import Parents, find_reachable
from bayeskit.inference.hybrid.model import PLACEHOLDER_STATES
from bayeskit.io.column_names import find_names
from bayeskit.io.labels import Label
from bayeskit.networks.encoding.dataset import DiscreteDataset, DiscreteVariables
from bayeskit.networks.encoding.deduplication import DeduplicatedRows
from bayeskit.networks.encoding.hybrid_dataset import create_hybrid_source
from bayeskit.networks.encoding.statistics import find_incomplete_columns
from bayeskit.networks.encoding.table_encoding import NUMERIC_MODELS, encode_hybrid_rows
from bayeskit.networks.network import Network, assemble_network
from bayeskit.networks.parameter_learning.estimation import build_fitted_network
from bayeskit.networks.parameter_learning.fitting import EMOptions
from bayeskit.networks.parameter_learning.hybrid_fitting import fit_hybrid_network
from bayeskit.networks.structure_learning.constraints import StructureConstraints
from bayeskit.networks.structure_learning.scores import list_set_bits
from bayeskit.networks.structure_learning.search import StructureSearch
from bayeskit.networks.structure_learning.structural_em import learn_graph
from bayeskit.networks.validation import validate_graph, validate_parents
from bayeskit.stats.moments import Moments
from bayeskit.stats.smoothing import estimate_normals
from bayeskit.stats.state_counts import StateCounts
from bayeskit.stats.statistic import Statistics
from bayeskit.stats.sufficient_statistics import StatisticsSpec, SufficientStatistics
from bayeskit.stats.text_counts import create_text_statistics

_CLASS = 0
_OPTIONAL_SETTINGS = {"numeric": "bins", "sample_size": 1}  # earlier releases cannot load these


class NetworkClassifier(GenerativeClassifier):
    """P(class | row) in a network whose graph is learned or given. Missing values are summed out.

    `fit` fixes the graph and keeps only counts. A model that is begun by `partial_fit` without a
    `structure` keeps its distinct rows in memory, and searches again at each call. `save` writes
    only its graph and counts. With missing values, the tables are estimated by EM.

    Parameters
    ----------
    structure : Network, dict or list of arcs, optional
        A graph to use in place of a search. A dict is ``{variable: parents}``.
    augment : bool
        Whether the class is a parent of every column, so that the search only adds to naive Bayes
        (Friedman, Geiger and Goldszmidt, 1997). If not, it is treated as any other variable.
    criterion : str
        The `score` of `learn_network`. A classifier's `score` is its accuracy method.
    search, required, forbidden, max_parents, sample_size, random_state
        As for `learn_network`.
    alpha, prior_alpha, class_prior, categorical, text, cuts, n_jobs
        As for `NaiveBayes`.
    numeric : {"bins", "gaussian"}
        With "gaussian", each numeric column without `cuts` is a `LinearGaussian` variable. Such a
        model has no `partial_fit` or `merge`.
    """

    def __init__(
        self,
        structure: Any = None,
        augment: bool = True,
        criterion: str = "bic",
        search: str = "auto",
        required: Any = None,
        forbidden: Any = None,
        max_parents: int | None = None,
        alpha: float = 1.0,
        prior_alpha: float | None = None,
        class_prior: Any = None,
        categorical: Any = "auto",
        text: Any = "auto",
        cuts: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        numeric: str = "bins",
        sample_size: float = 1.0,
    ) -> None:
        self.structure = structure
        self.augment = augment
        self.criterion = criterion
        self.search = search
        self.required = required
        self.forbidden = forbidden
        self.max_parents = max_parents
        self.alpha = alpha
        self.prior_alpha = prior_alpha
        self.class_prior = class_prior
        self.categorical = categorical
        self.text = text
        self.cuts = cuts
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.numeric = numeric
        self.sample_size = sample_size

    def get_hyperparameters(self) -> dict[str, Any]:
        """Return the constructor's arguments, with a network as its graph."""
        graph = self.structure.parents if isinstance(self.structure, Network) else self.structure
        structure = dict(graph) if isinstance(graph, Mapping) else graph
        return super().get_hyperparameters() | {"structure": structure}

    @property
    def hyperparameters_(self) -> dict[str, Any]:
        """The constructor's arguments at the time of the fit, less newer ones at their defaults."""
        settings = super().hyperparameters_
        for name, default in _OPTIONAL_SETTINGS.items():
            if settings[name] == default:
                del settings[name]
        return settings

    @property
    def network_(self) -> Network:
        """The fitted network. Its first variable is the class."""
        return self._select_distributions(NetworkTables)[0].network

    @property
    def parents_(self) -> dict[Any, list[Any]]:
        """The parents, other than the class, of each column in the network."""
        return self._select_distributions(NetworkTables)[0].parents

    def merge_models(self, others: Sequence[Self]) -> Self:
        """Return the model of the rows of this model and of `others`."""
        for model in (self, *others):
            _reject_gaussian("merge", model._fitted.settings["numeric"])
        return super().merge_models(others)

    def fit_statistics(self, summary: SufficientStatistics, target: str | None) -> Self:
        """Estimate the model from statistics, such as another model's `sufficient_statistics_`."""
        state = self._build_fitted_state(summary, target)
        if not any(isinstance(each, NetworkTables) for each in state.likelihood.distributions):
            raise InputError("it holds no network for its numeric columns")
        self._state = state
        return self

    def _build_statistics_spec(self, names: ColumnNames) -> StatisticsSpec:
        is_gaussian = validate_choice("numeric", self.numeric, NUMERIC_MODELS) == "gaussian"
        create_statistics = _create_gaussian_statistics if is_gaussian else _create_statistics
        spec = StatisticsSpec.from_binning_options(
            names, self.categorical, self.text, self.cuts, create_statistics
        )
        has_cuts = np.isin(np.arange(len(names)), [*spec.cuts])
        return spec._replace(binned=has_cuts) if is_gaussian else spec

    def _estimate_distributions(
        self, schema: Schema, statistics: Statistics
    ) -> list[ConditionalDistribution]:
        """Return those of the text columns. `_build_fitted_state` adds the network."""
        if self.structure is not None:
            return []
        return estimate_text_distributions(schema, statistics, float(self.alpha))

    def _fit_source(
        self,
        source: TrainingSource,
        previous: FittedState | None,
        cuts: Any,
        *,
        is_final: bool,
        **options: bool,
    ) -> FittedState:
        if not is_final:
            _reject_gaussian("partial_fit", self.numeric)
        state = super()._fit_source(source, previous, cuts, is_final=is_final, **options)
        if not is_final:
            return state
        tables = state.likelihood.distributions[0]
        assert isinstance(tables, NetworkTables)
        return state._replace(summary=tables.summary)

    def _refine_fit(
        self, state: FittedState, source: TrainingSource, previous: FittedState | None
    ) -> FittedState:
        """Learn a network that has continuous variables, which takes the rows themselves."""
        if not (selected := self._select_hybrid_variables(state)):
            return state
        columns, variables, parents = selected
        unused = np.setdiff1d(np.arange(len(state.schema.names)), columns).tolist()
        schema = state.schema.with_column_types(dict.fromkeys(unused, ColumnType.IDENTIFIER))
        with defer_warnings():  # the first pass emitted them
            rows = create_hybrid_source(variables, source, partial(_encode_rows, schema, variables))
            rows = rows.collect_rows() if parents is None else rows
        if parents is None:
            parents = self._search_graph(rows.collect_rows())
        prior, random = DirichletPrior(self.alpha), to_generator(self.random_state)
        record = GaussianNetworkRecord()
        record.store_network(*fit_hybrid_network(rows, parents, prior, EMOptions(), random))
        summary = state.summary
        no_rows = create_graph_statistics(summary.schema_state.schema, len(summary.classes))
        summary = replace(summary, statistics=summary.statistics | no_rows | Statistics(record))
        return self._build_fitted_state(summary, state.target)

    def _select_hybrid_variables(
        self, state: FittedState
    ) -> tuple[IntArray, DiscreteVariables, Parents | None] | None:
        """Return the columns, variables and any given graph; None if no variable is continuous."""
        schema, parents = state.schema, None
        if not len(schema.numeric):
            return None
        if self.structure is None:
            _, variances = state.statistics[Moments].compute_overall_moments()
            columns = np.union1d(schema.discrete[schema.sizes > 0], schema.numeric[variances > 0])
            names = _name_variables(state, columns)
        else:
            columns, graph = _match_structure(state.settings["structure"], schema, state.target)
            names = list(graph)
            parents = validate_parents(names, graph)
        variables = _build_variables(state, columns, names)
        return (columns, variables, parents) if variables.continuous else None

    def _add_hybrid_network(
        self, state: FittedState, columns: IntArray, variables: DiscreteVariables
    ) -> FittedState:
        """Add the network that `_refine_fit` recorded, if it has run."""
        record, alpha = state.summary.statistics[GaussianNetworkRecord], float(self.alpha)
        if not record.arrays:
            return state
        network = record.build_network(variables, alpha)
        is_incomplete = np.isin(np.arange(len(network)), record.arrays["incomplete"])
        normals = estimate_normals(state.statistics[Moments], 0, 1)
        fields = network, network.model.parents, is_incomplete, alpha, state.summary, *normals
        return self._add_network(state, GaussianNetworkTables(state.schema, columns, *fields))

    def _build_fitted_state(
        self, summary: SufficientStatistics, target: Any, spec: StatisticsSpec | None = None
    ) -> FittedState:
        """Select the graph, count its families, and estimate the network."""
        build_state = partial(super()._build_fitted_state, target=target, spec=spec)
        state = build_state(summary)
        if selected := self._select_hybrid_variables(state):
            return self._add_hybrid_network(state, *selected[:2])
        columns, variables, graph = self._select_graph(state)
        # A version 1 file that holds rows predicts from their observed counts.
        is_loaded = summary.statistics[UnsavedRows].is_loaded
        rows = None if is_loaded else state.statistics[UnsavedRows].distinct

        counted = with_graph(summary, graph)
        state = build_state(counted)
        schema, indices = state.schema, _to_variable_indices(columns)
        parents = _select_subgraph(graph, indices)
        families = variables.build_family_layout(parents)
        has_missing_values = find_incomplete_columns(schema, state.statistics[StateCounts])
        is_incomplete = np.append(False, has_missing_values[np.isin(schema.discrete, columns)])
        fit = NetworkFit(_select_counts(state, indices), DirichletPrior(self.alpha))
        # If only leaves have missing values, EM converges to the observed counts' estimates.
        if rows and rows.n_rows and any(is_incomplete[list(each)].any() for each in parents):
            imputed = impute_counts(variables, families, fit, rows.select_variables(indices))
            add_unbinned_counts(counted, schema, indices, families.split_tables(imputed))
            state = build_state(counted)
            fit = fit._replace(counts=_select_counts(state, indices))

        network = assemble_network(*build_fitted_network(variables, families, fit, is_incomplete))
        tables = NetworkTables(
            state.schema, columns, network, parents, is_incomplete, float(self.alpha), counted
        )
        if self.structure is None and not summary.statistics[NetworkTableCounts].fixed:
            summary.statistics[NetworkTableCounts].provisional = counted.statistics[
                NetworkTableCounts
            ].fixed
            state = state._replace(summary=summary)
        return self._add_network(state, tables)

    def _add_network(self, state: FittedState, tables: NetworkTables) -> FittedState:
        prior = state.class_prior
        if self.class_prior is None and self.prior_alpha is None:
            prior = replace(prior, probabilities=tables.class_probabilities, is_estimated=False)
        distributions = [tables, *state.likelihood.distributions]
        if len(unused := np.setdiff1d(state.schema.numeric, tables.columns)):
            zeros = np.zeros((len(prior.counts), len(unused)))  # a variance of 0 is no evidence
            distributions.append(Gaussian(state.schema, unused, zeros, zeros))
        return state._replace(class_prior=prior, likelihood=Factorization(distributions.copy))

    def _select_graph(self, state: FittedState) -> tuple[IntArray, DiscreteVariables, Parents]:
        """Return the columns of the network, its variables, and the full graph."""
        schema = state.schema
        if self.structure is None:
            columns = schema.discrete[schema.sizes > 0]
            variables = _build_variables(state, columns, _name_variables(state, columns))
            return columns, variables, self._find_full_graph(state, variables, columns)
        columns, named_parents = _match_structure(state.settings["structure"], schema, state.target)
        names = list(named_parents)
        variables = _build_variables(state, columns, names)
        graph = _expand_graph(validate_parents(names, named_parents), schema, columns, [])
        return columns, variables, graph

    def _find_full_graph(
        self, state: FittedState, variables: DiscreteVariables, columns: IntArray
    ) -> Parents:
        """Return the full graph that is fixed or was loaded, or else search for one."""
        if fixed := state.statistics[NetworkTableCounts].fixed:
            return fixed.parents
        if not (distinct := state.statistics[UnsavedRows].distinct).n_rows:
            raise InputError("it holds neither rows nor tables")
        if (loaded := state.summary.statistics[LegacyGraph]).is_searched:
            parents = loaded.get_parents(1 + len(columns))
        else:
            rows = distinct.select_variables(_to_variable_indices(columns))
            parents = self._search_graph(_canonicalize_states(variables, rows))
        default_parents = [_CLASS] if self.augment else []  # later rows may fill an empty column
        return _expand_graph(parents, state.schema, columns, default_parents)

    def _search_graph(self, data: DiscreteDataset) -> Parents:
        names, limits = data.names, (self.forbidden, self.max_parents)
        constraints = StructureConstraints.from_arcs(names, self.required, *limits)
        required = [list(list_set_bits(mask)) for mask in constraints.required]
        if self.augment:
            is_continuous = np.isin(np.arange(len(names)), data.continuous)
            _add_class_arcs(required, constraints, is_continuous | (data.sizes > 1))
        arcs = [
            (names[parent], names[child])
            for child, parents in enumerate(required)
            for parent in parents
        ]
        search = StructureSearch.from_arguments(
            data, self.criterion, self.search, arcs, *limits, self.sample_size
        )
        graph = [
            list(parents) for parents in learn_graph(data, search, to_generator(self.random_state))
        ]
        if self.augment:  # a constant column may vary in rows that are added to a fixed graph
            is_root = np.array([not parents for parents in graph])
            _add_class_arcs(graph, constraints, is_root & (data.sizes == 1))
        elif not (graph[_CLASS] or any(_CLASS in parents for parents in graph)):
            emit_warning(
                t"the search joined no column to {format_value(names[_CLASS])}, so the network "
                t"gives every row the prior. With augment=True it uses every column"
            )
        return graph


def _create_statistics(schema: Schema, class_count: int) -> Statistics:
    graph = create_graph_statistics(schema, class_count)
    counts = Statistics(StateCounts(schema, class_count))
    return counts | graph | create_text_statistics(schema, class_count)


def _create_gaussian_statistics(schema: Schema, class_count: int) -> Statistics:
    numeric = Statistics(Moments(schema, class_count), GaussianNetworkRecord())
    return _create_statistics(schema, class_count) | numeric


def _reject_gaussian(operation: Message, numeric: Any) -> None:
    if numeric == "gaussian":
        raise InputError(
            t"NetworkClassifier(numeric='gaussian') has no {localize_text(operation)}: fit all "
            t"the rows at once, which may be a stream, or use GaussianBayes"
        )


def _encode_rows(
    schema: Schema, variables: DiscreteVariables, chunk: TrainingData
) -> tuple[IntArray, NumberColumns]:
    rows, numbers = encode_hybrid_rows(schema, variables, variables.discrete[1:].tolist(), chunk)
    rows[:, _CLASS] = chunk.class_indices
    return rows, numbers


def _add_class_arcs(
    graph: list[list[int]], constraints: StructureConstraints, is_selected: BoolArray
) -> None:
    """Add an arc from the class to each selected variable that can legally take one."""
    ancestors = find_reachable(graph, [_CLASS])
    for child in np.flatnonzero(constraints.allowed[:, _CLASS] & is_selected).tolist():
        if child not in ancestors and len(graph[child]) < constraints.max_parents:
            graph[child].append(_CLASS)


def _name_variables(state: FittedState, columns: IntArray) -> list[str]:
    """Return a name for the class that no column has, and then the names of `columns`."""
    names, target = [str(state.schema.names[j]) for j in columns.tolist()], state.target or "class"
    while target in names:
        target += "_"
    return [target, *names]


def _build_variables(state: FittedState, columns: IntArray, names: list[str]) -> DiscreteVariables:
    is_numeric = np.isin(columns, state.schema.numeric)
    states = (
        PLACEHOLDER_STATES if numeric else _ensure_distinct(state.schema.get_state_names(j))
        for j, numeric in zip(columns.tolist(), is_numeric, strict=True)
    )
    continuous = tuple((1 + np.flatnonzero(is_numeric)).tolist())
    return DiscreteVariables(tuple(names), (state.summary.classes, *states), continuous=continuous)


def _ensure_distinct(states: tuple[Label, ...]) -> tuple[Label, ...]:
    """Return indices for bins whose cuts are too close for their names to differ."""
    return states if len(set(states)) == len(states) else tuple(range(len(states)))


def _to_variable_indices(columns: IntArray) -> IntArray:
    return np.append(_CLASS, 1 + columns)


def _expand_graph(
    graph: Parents, schema: Schema, columns: IntArray, default_parents: list[int]
) -> Parents:
    """Return the full graph of a network. The columns outside it get `default_parents`."""
    indices = _to_variable_indices(columns).tolist()
    expanded = {
        child: [indices[parent] for parent in parents]
        for child, parents in zip(indices, graph, strict=True)
    }
    return [expanded.get(child, default_parents) for child in range(1 + len(schema.names))]


def _select_subgraph(graph: Parents, indices: IntArray) -> Parents:
    """Renumber the variables at `indices`. Any other has one state, so as a parent it drops out."""
    new_indices = {variable: index for index, variable in enumerate(indices.tolist())}
    return [
        [new_indices[parent] for parent in graph[child] if parent in new_indices]
        for child in new_indices
    ]


def _select_counts(state: FittedState, indices: IntArray) -> FloatArray:
    """Concatenate the counts of the variables at `indices` of the full graph."""
    counted = state.statistics[NetworkTableCounts].fixed
    assert counted is not None
    tables = counted.families.split_tables(counted.counts)
    return np.concatenate([tables[variable].reshape(-1) for variable in indices.tolist()])


def _canonicalize_states(
    variables: DiscreteVariables, distinct: DeduplicatedRows
) -> DiscreteDataset:
    """Return the rows with states numbered by their counts in each class, not by name or unit.

    A search draws missing values at random, so it would otherwise depend on the order of states.
    """
    (rows, weights), sizes = distinct.to_weighted_rows(), variables.sizes
    new_states = [np.arange(sizes[_CLASS])]
    for variable in range(1, len(sizes)):
        counts = np.zeros((sizes[_CLASS], sizes[variable] + 1))
        np.add.at(counts, (rows[:, _CLASS], rows[:, variable]), weights)
        new_states.append(np.lexsort(counts[:, :-1]).argsort())
    renumbered = DeduplicatedRows(sizes).merge_statistics(distinct, new_states)
    # A saved file omits how many rows were merged, so the search must not depend on that.
    return replace(DiscreteDataset.from_distinct_rows(variables, renumbered), source_row_count=0)


def _match_structure(
    structure: Any, schema: Schema, target: str | None
) -> tuple[IntArray, dict[str, Any]]:
    """Return the columns that a structure names, and its parents by name with the class first."""
    names, parents = validate_graph(structure)
    candidates = np.union1d(schema.discrete[schema.sizes > 0], schema.numeric)
    matches = find_names(names, [str(schema.names[column]) for column in candidates])
    positions = {variable: match for variable, match in enumerate(matches) if match is not None}
    unmatched = [variable for variable in range(len(names)) if variable not in positions]
    if not unmatched:
        raise InputError(
            t"the structure has no variable for the class {format_value(target or 'y')}"
        )
    if len(unmatched) > 1:
        raise InputError(
            t"the structure has {format_list([names[v] for v in unmatched])}, which are no columns "
            t"of labels or numbers. Only the class may be such a variable"
        )
    order = sorted(positions, key=positions.__getitem__)
    named_parents = {
        names[child]: [names[parent] for parent in parents[child]] for child in unmatched + order
    }
    return candidates[[positions[variable] for variable in order]], named_parents

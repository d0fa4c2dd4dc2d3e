"""`Network`: the public interface to a Bayesian network, by variable and state names."""

import os
from collections.abc import Iterable, Mapping, Sequence
from copy import replace
from functools import cached_property
from types import MappingProxyType
from typing import IO, Any

lazy import polars as pl

from bayeskit._runtime.array_types import Array, FloatArray
from bayeskit._runtime.exceptions import (
    InputError,
    deduplicate_warnings,
    format_count,
    format_value,
)
from bayeskit._runtime.jit import to_readonly
from bayeskit._runtime.messages import Message, localize_text
from bayeskit._runtime.parallel import limit_threads
from bayeskit.data.temporal_columns import TemporalFormat
from bayeskit.decision.loss import parse_loss
from bayeskit.distributions.conditional_tables import NetworkFit
from bayeskit.graph import dag
from bayeskit.inference.evidence import to_evidence
from bayeskit.inference.hybrid.model import HybridNetwork, replace_read_options
from bayeskit.inference.indexed_network import IndexedNetwork
from bayeskit.inference.noisy_elimination import ExactEngine
from bayeskit.io.cell_options import CellOptions
from bayeskit.io.labels import Label
from bayeskit.networks.discrete_queries import DiscreteQueries
from bayeskit.networks.hybrid_validation import validate_model
from bayeskit.networks.metadata import NetworkMetadata, NodeMetadata
from bayeskit.networks.validation import validate_graph
from bayeskit.networks.views import ListsByVariable
from bayeskit.stats.decay import validate_decay
lazy from bayeskit.data.streams import apply_read_options
lazy from bayeskit.data.streams.training_stream import to_unlabelled_source
lazy from bayeskit.networks.analysis.observation_ranking import rank_observations
lazy from bayeskit.networks.analysis.sensitivity import SensitivityAnalyzer
lazy from bayeskit.networks.editing.operations import EditedNetwork, NetworkEditor
lazy from bayeskit.networks.editing.workbook_reader import read_table_workbook
lazy from bayeskit.networks.editing.workbook_writer import write_table_workbook
lazy from bayeskit.networks.formats.files import write_network_file
lazy from bayeskit.networks.frame_queries import (
    compute_frame_log_likelihoods,
    compute_frame_means,
    compute_frame_posteriors,
    compute_frame_risks,
    select_frame_actions,
)
lazy from bayeskit.networks.hybrid_queries import HybridQueries
lazy from bayeskit.networks.intervals import compute_table_intervals
lazy from bayeskit.networks.parameter_learning.expert_prior import create_expert_fit
lazy from bayeskit.networks.parameter_learning.merging import merge_networks
lazy from bayeskit.networks.parameter_learning.updating import update_network

_EMPTY_METADATA = NetworkMetadata()


class Network:
    """P(x) = Π_v P(x_v | parents of v). A network is immutable, and threads may share one.

    In a query, `given` maps variables to their observed states or numbers. A dict of numbers by
    state, in place of a state, is a likelihood, also called soft or virtual evidence.

    Parameters
    ----------
    states : dict
        Each discrete variable's list of states. A variable that is left out is continuous.
    parents : dict
        Each variable's list of parents. Roots may be left out.
    tables : dict
        Each variable's table: an array of shape (*parent sizes, own size), or dicts by state,
        nested or keyed by tuples, parents first. A `NoisyOr` or a `NoisyMax` may replace a table.
        A continuous variable has a `LinearGaussian`, and no discrete child.
    metadata : NetworkMetadata, optional
        The network's name, and its variables' labels, comments and positions.
    """

    def __init__(
        self, states: Any, parents: Any, tables: Any, metadata: NetworkMetadata | None = None
    ) -> None:
        self._model = validate_model(states, parents, tables)
        self._fit: NetworkFit | None = None
        self._metadata = _validate_metadata(metadata, self._model)

    @property
    def model(self) -> IndexedNetwork | HybridNetwork:
        """The graph and distributions by index, for a discrete or a hybrid network."""
        return self._model

    @property
    def indexed(self) -> IndexedNetwork:
        """The graph and tables of a discrete network by index. Do not modify its arrays."""
        return require_discrete(self, "this operation")

    @property
    def fit_result(self) -> NetworkFit | None:
        """The flat counts, the prior and the EM history behind the tables. None unless fitted."""
        return self._fit

    @property
    def variable_elimination(self) -> ExactEngine:
        """The exact inference engine over `indexed`, which caches this network's query plans."""
        return self._get_engine("this operation")

    @property
    def metadata(self) -> NetworkMetadata:
        """The network's name and comment, and each variable's label, comment and layout."""
        return self._metadata

    def replace_metadata(self, metadata: NetworkMetadata) -> Network:
        """Return a network with the same tables and counts, and other metadata.

        Parameters
        ----------
        metadata : NetworkMetadata
            Each key of its `variables` must name a variable of this network.

        Returns
        -------
        Network
        """
        network = type(self).__new__(type(self))
        vars(network).update(vars(self), _metadata=_validate_metadata(metadata, self._model))
        return network

    @property
    def read_options(self) -> CellOptions:
        """The options with which the training table was read, which apply to every later one."""
        return self._model.read_options

    @cached_property
    def states(self) -> Mapping[str, list[Label]]:
        """Each discrete variable's states."""
        continuous = {*self.continuous_variables}
        states = zip(self._model.names, self._discrete.states, strict=True)
        values = {name: index.values for name, index in states if name not in continuous}
        return ListsByVariable(values, values.values())

    @property
    def continuous_variables(self) -> list[str]:
        """The variables that have a `LinearGaussian`."""
        return self._get_names(self._model.gaussians)

    @cached_property
    def parents(self) -> Mapping[str, list[str]]:
        """Each variable's parents."""
        return ListsByVariable(self._model.names, map(self._get_names, self._model.parents))

    @cached_property
    def tables(self) -> Mapping[str, Any]:
        """Each variable's array of shape (*parent sizes, own size), or its distribution object."""
        tables = self._discrete.tables
        distributions = {**self._discrete.distributions, **self._model.gaussians}
        return self._index_by_name(distributions.get(v, table) for v, table in enumerate(tables))

    @cached_property
    def counts(self) -> Mapping[str, FloatArray] | None:
        """The counts behind each table, which after EM are expected ones. None unless fitted.

        A noisy variable has a row for each state of each parent in turn, and one for its leak.
        """
        if self._fit is None:
            return None
        return self._index_by_name(
            self._discrete.families.split_tables(to_readonly(self._fit.counts))
        )

    @property
    def history_(self) -> list[float]:
        """The log-likelihood plus the log prior after each step of EM; empty if it took none."""
        return list(self._fit.history) if self._fit else []

    @property
    def converged_(self) -> bool:
        """False if EM stopped at a limit."""
        return self._fit is None or self._fit.converged

    @property
    def cuts(self) -> dict[str, list[float]]:
        """The cuts of each variable whose states are bins. A query may give it a number."""
        return {self._model.names[v]: cuts.tolist() for v, cuts in self._discrete.cuts.items()}

    @property
    def arcs(self) -> list[tuple[str, str]]:
        """(parent, child) pairs."""
        return [(parent, child) for child, parents in self.parents.items() for parent in parents]

    def query(
        self,
        variables: Any,
        given: Any = None,
        method: str = "exact",
        *,
        n: int | None = None,
        random_state: Any = None,
    ) -> Any:
        """Compute the posterior of one variable, or the joint posterior of a list.

        Parameters
        ----------
        variables : str or list of str
        given : dict, optional
            The state, number or likelihood of each observed variable.
        method : {"exact", "gibbs", "weighting"}
            Variable elimination, Gibbs sampling or likelihood weighting.
        n : int, optional
            The number of samples of a sampling method.
        random_state : int or Generator, optional
            Seeds a sampling method.

        Returns
        -------
        Distribution or NormalMixture
            A `Distribution` is keyed by tuples of states if `variables` is a list. A continuous
            variable, which must be asked for alone, has a `NormalMixture`.
        """
        return self._queries.query(variables, given, method, n, random_state)

    def marginals(
        self,
        given: Any = None,
        method: str = "exact",
        *,
        n: int | None = None,
        random_state: Any = None,
    ) -> dict[str, Any]:
        """Compute the posterior of every variable, the observed ones included.

        Parameters
        ----------
        given, method, n, random_state
            As in `query`.

        Returns
        -------
        dict of str to Distribution or NormalMixture
        """
        return self._queries.compute_marginals(given, method, n, random_state)

    def estimate_operations(self, variables: Any = None, given: Any = None) -> int:
        """Plan an exact query without running it, and estimate its arithmetic operations.

        One core does a few billion a second. `TooLarge` is raised if the query would raise it.

        Parameters
        ----------
        variables : str or list of str, optional
            Those of `query`. By default the estimate is for `marginals`, without the further
            pass that each unobserved noisy variable without children may take.
        given : dict, optional
            As in `query`.

        Returns
        -------
        int
        """
        engine = self._get_engine("estimate_operations")
        evidence = to_evidence(engine.model, given)
        if variables is None:
            return engine.estimate_marginals_cost(evidence)
        return engine.estimate_joint_cost(engine.model.find_variables(variables), evidence)

    def mpe(self, given: Any = None) -> dict[str, Label]:
        """Find the most probable explanation: the best joint state of all unobserved variables."""
        return self._queries.find_map_states(None, given)

    def map(self, variables: Any, given: Any = None) -> dict[str, Label]:
        """Find the best joint state of `variables`, with the other unobserved ones summed out."""
        return self._queries.find_map_states(self._discrete.find_variables(variables), given)

    def log_evidence(self, given: Any) -> float:
        """Compute the natural log of P(evidence), or of its density; -inf if it is impossible."""
        return self._queries.compute_log_evidence(given)

    def apply_intervention(self, assignments: Any) -> Network:
        """Return the network under do(assignments), in which each assigned variable is a root.

        P(x | do(v = s)) = 1[x_v = s] · Π_{u ≠ v} P(x_u | parents of u) (Pearl, 2009, section 3.2).

        Parameters
        ----------
        assignments : dict
            The state of each variable to set, or a dict of probabilities by state to randomise it.
            A continuous variable takes a number, or a `LinearGaussian` without coefficients.

        Returns
        -------
        Network
            With the same metadata, and without counts.
        """
        indexed = self._queries.apply_intervention(assignments)
        return assemble_network(indexed, None, self._metadata)

    def rank_observations(
        self, target: Any, given: Any = None, loss: Any = None, costs: Any = None
    ) -> pl.DataFrame:
        """Rank the unobserved variables by what observing each one next tells about `target`.

        The value of information of X is min_a R(a | e) − Σ_x P(x | e) · min_a R(a | x, e), for the
        conditional risk R (Howard, 1966). All variables share one pass for each state of `target`.

        Parameters
        ----------
        target : str
        given : dict, optional
            As in `query`.
        loss : dict, frame or path, optional
            As in `decide`. Its formulas may read the values in `given`.
        costs : dict, optional
            The cost of observing each variable, in the unit of `loss`. The default is 0.

        Returns
        -------
        DataFrame
            `variable`, `mutual_information` in nats, and with a loss `value_of_information`, net of
            the cost. The rows are in descending order of the last column.
        """
        return rank_observations(self._get_engine("rank_observations"), target, given, loss, costs)

    def compute_sensitivity(self, target: Any, state: Any, given: Any = None) -> pl.DataFrame:
        """Differentiate P(target = state | given) in every parameter, with one backward pass.

        The other entries of a parameter's row vary in proportion, or equally if all are 0 (Chan and
        Darwiche, 2002). A noisy variable's parameters are its links and its leak.

        Parameters
        ----------
        target : str
        state : label
        given : dict, optional
            As in `query`.

        Returns
        -------
        DataFrame
            `variable`, `state`, `parent_states` (such as "tub=no, lung=yes"), `probability` and
            `derivative`, with the largest |derivative| first. `plot` draws it as a tornado chart.
        """
        return self._sensitivity_analyzer.compute_sensitivity(target, state, given)

    def predict_proba(self, frame: Any, target: Any, *, n_jobs: int | None = None) -> FloatArray:
        """Compute P(target | row) for each row.

        Parameters
        ----------
        frame : table
            Missing values and absent columns are unobserved. The column of `target` is ignored. A
            row that is a dict, alone or in a list, may hold likelihoods as `given` does.
        target : str
            A discrete variable.
        n_jobs : int, optional
            The maximum number of threads.

        Returns
        -------
        ndarray of shape (rows, states)
        """
        variable = self._queries.find_discrete_variable(target, "predict_proba")
        return compute_frame_posteriors(self._queries, frame, variable, n_jobs)

    def predict(self, frame: Any, target: Any, *, n_jobs: int | None = None) -> Array:
        """Return each row's most probable state of `target`, or its mean if it is continuous."""
        if (variable := self._discrete.find_variable(target)) in self._model.gaussians:
            return compute_frame_means(self._queries, frame, variable, n_jobs)
        return select_frame_actions(self._queries, frame, variable, None, n_jobs)

    def risk(
        self, frame: Any, target: Any, loss: Any = None, *, n_jobs: int | None = None
    ) -> FloatArray:
        """Compute the expected losses, as (rows, actions), with the target's states as classes."""
        variable = self._queries.find_discrete_variable(target, "risk")
        loss = parse_loss(loss, self._discrete.states[variable].values)
        return compute_frame_risks(self._queries, frame, variable, loss, n_jobs)

    def decide(
        self, frame: Any, target: Any, loss: Any = None, *, n_jobs: int | None = None
    ) -> Array:
        """Select the action of least risk for each row, with the target's states as classes."""
        variable = self._queries.find_discrete_variable(target, "decide")
        loss = None if loss is None else parse_loss(loss, self._discrete.states[variable].values)
        return select_frame_actions(self._queries, frame, variable, loss, n_jobs)

    def log_likelihood(self, frame: Any, *, n_jobs: int | None = None) -> FloatArray:
        """Compute log P(row) for each row, with missing values and absent columns summed out."""
        return compute_frame_log_likelihoods(self._queries, frame, n_jobs)

    def impute(self, frame: Any, *, n_jobs: int | None = None) -> Any:
        """Copy a table, with each row's missing values set to their most probable joint state.

        A continuous variable is set to its mean given the row's observed cells.
        """
        frame = apply_read_options(frame, self._discrete.scan_options)
        return self._queries.impute_frame(frame, n_jobs)

    def updated(
        self,
        data: Any,
        *,
        sample_size: float | None = None,
        sample_weight: Any = None,
        decay: float = 1.0,
        n_jobs: int | None = None,
    ) -> Network:
        """Return the network of the same graph, fitted to this one's rows and those of `data`.

        Parameters
        ----------
        data : table
        sample_size : float, optional
            Take this network as a prior of this equivalent sample size, in place of its counts.
        decay : float
            In (0, 1]. It multiplies the weights of this one's rows, and not the prior.
        sample_weight, n_jobs
            As in `fit_network`.
        """
        model = require_discrete(self, "updated")
        fit = self._fit if sample_size is None else create_expert_fit(model, sample_size)
        if fit is None:
            raise InputError(
                "this network has no counts to add to: it was not fitted to rows. To take its "
                "tables as the prior, pass sample_size, the number of rows that they are worth"
            )
        old_fit = fit._replace(counts=validate_decay(decay) * fit.counts)
        with limit_threads(n_jobs), deduplicate_warnings():
            source = to_unlabelled_source(data, sample_weight, self._discrete.scan_options)
            indexed, fit = update_network(model, old_fit, source)
        return assemble_network(indexed, fit, self._metadata)

    def table(self, variable: Any) -> pl.DataFrame:
        """Return a variable's table as a frame: the parents' states, then a `p(STATE)` each.

        A continuous variable has `intercept`, a `coefficient(PARENT)` each, and `variance`.
        """
        return self._queries.build_table_frame(self._discrete.find_variable(variable))

    def intervals(self, variable: Any, mass: float = 0.95) -> pl.DataFrame:
        """Compute a central credible interval for each entry of a fitted table.

        Parameters
        ----------
        variable : str
            No training row may have a missing value in it or in a parent, since expected counts
            understate the uncertainty.
        mass : float
            The posterior probability of each interval.

        Returns
        -------
        DataFrame
            The parents, the variable, and `count`, `estimate`, `low` and `high`, each followed by
            `_` if one of those variables has its name.
        """
        model = require_discrete(self, "intervals")
        return compute_table_intervals(model, self._fit, model.find_variable(variable), mass)

    def sample(self, n: int, given: Any = None, random_state: Any = None) -> pl.DataFrame:
        """Draw `n` independent rows from the network, or from its posterior under `given`."""
        return self._queries.sample_frame(n, given, random_state)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write a file in the format that its extension names, gzipped if it ends in .gz."""
        write_network_file(self._model, self._metadata, path)

    def replace_table(self, variable: Any, table: Any) -> Network:
        """Return a network in which `variable` has another table. No edit keeps `counts`.

        Parameters
        ----------
        variable : str
        table : array, dict, NoisyOr, NoisyMax, LinearGaussian or DataFrame
            What the constructor takes, or a Polars or pandas frame like the result of `table`,
            with its rows and columns in any order.
        """
        return _build_edited(self._create_editor().replace_table(variable, table))

    def add_variable(
        self,
        variable: Any,
        states: Any,
        parents: Any = (),
        table: Any = None,
        metadata: NodeMetadata | None = None,
    ) -> Network:
        """Return a network with one more variable.

        Parameters
        ----------
        variable : str
            A new name.
        states, parents : list
            `states` is None for a continuous variable, whose `table` is a `LinearGaussian`.
        table : optional
            As in `replace_table`. By default it is uniform.
        metadata : NodeMetadata, optional
            Its label, comment and position. The default position is below all others.
        """
        editor = self._create_editor()
        return _build_edited(editor.add_variable(variable, states, parents, table, metadata))

    def remove_variable(self, variable: Any) -> Network:
        """Return a network without `variable`, whose children each lose it as in `remove_arc`."""
        return _build_edited(self._create_editor().remove_variable(variable))

    def add_arc(self, parent: Any, child: Any, table: Any = None) -> Network:
        """Return a network in which `parent` is the last parent of `child`.

        Parameters
        ----------
        parent, child : str
        table : optional
            The new table of `child`, as in `replace_table`. By default no probability changes.
        """
        return _build_edited(self._create_editor().add_arc(parent, child, table))

    def remove_arc(self, parent: Any, child: Any, table: Any = None) -> Network:
        """Return a network without the arc from `parent` to `child`.

        Parameters
        ----------
        parent, child : str
        table : optional
            The new table of `child`, as in `replace_table`. By default it is this network's
            P(child | other parents). A noisy `child` adds the parent's mean effect to its leak.
        """
        return _build_edited(self._create_editor().remove_arc(parent, child, table))

    def write_tables(self, path: str | os.PathLike[str], variables: Any = None) -> None:
        """Write an Excel workbook with a sheet for each table, to be filled in and read back.

        Parameters
        ----------
        path : path
            It ends in .xlsx.
        variables : str or list of str, optional
            By default all.
        """
        write_table_workbook(
            require_discrete(self, "write_tables"), self._metadata, path, variables
        )

    def read_tables(self, path: str | os.PathLike[str] | IO[bytes]) -> Network:
        """Return a network with the tables in a workbook that `write_tables` wrote.

        Parameters
        ----------
        path : path or binary file
            A variable that has no sheet in it keeps its table.
        """
        tables = read_table_workbook(require_discrete(self, "read_tables"), path)
        return _build_edited(self._create_editor().replace_tables(tables)) if tables else self

    def d_separated(self, first: Any, second: Any, given: Any = ()) -> bool:
        """Test whether the graph makes two variables, or lists, independent given others."""
        indexed = self._model
        node_sets = map(self._discrete.find_variables, (first, second, given))
        return dag.is_d_separated(indexed.parents, indexed.children, *node_sets)

    def markov_blanket(self, variable: Any) -> list[str]:
        """List a variable's parents, its children and their other parents."""
        return self._get_names(
            sorted(self._moral_neighbours[self._discrete.find_variable(variable)])
        )

    def moral_graph(self) -> list[tuple[str, str]]:
        """List the undirected edges of the graph in which each child's parents are adjacent."""
        names = self._model.names
        return [
            (names[u], names[v])
            for u, neighbours in enumerate(self._moral_neighbours)
            for v in sorted(neighbours)
            if u < v
        ]

    def __len__(self) -> int:
        return len(self._model.names)

    def __repr__(self) -> str:
        return localize_text(
            t"<Network of {format_count(len(self), 'variable')} "
            t"and {format_count(len(self.arcs), 'arc')}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = dict(self.states), dict(self.parents), dict(self.tables), self.metadata
        return (
            type(self),
            arguments,
            (self._fit, self.read_options, self._discrete.temporal_formats),
        )

    def __setstate__(
        self, state: tuple[NetworkFit | None, CellOptions, Mapping[str, TemporalFormat]]
    ) -> None:
        self._fit, read_options, temporal_formats = state
        self._model = replace_read_options(self._model, read_options, temporal_formats)

    def merge_models(self, others: Sequence[Network]) -> Network:
        """Return the network of the rows of this network and of `others`."""
        networks = [self, *others]
        indexed, fit = merge_networks(
            [require_discrete(network, "merge") for network in networks],
            [network.fit_result for network in networks],
        )
        return assemble_network(indexed, fit, self._metadata)

    @property
    def _discrete(self) -> IndexedNetwork:
        return self._model.discrete

    @cached_property
    def _queries(self) -> DiscreteQueries | HybridQueries:
        model = self._model
        return HybridQueries(model) if isinstance(model, HybridNetwork) else DiscreteQueries(model)

    @cached_property
    def _sensitivity_analyzer(self) -> SensitivityAnalyzer:
        return SensitivityAnalyzer(self._get_engine("compute_sensitivity"))

    @cached_property
    def _moral_neighbours(self) -> list[set[int]]:
        return dag.find_moral_neighbours(self._model.parents, range(len(self)))

    def _get_engine(self, feature: Message) -> ExactEngine:
        require_discrete(self, feature)
        assert isinstance(self._queries, DiscreteQueries)
        return self._queries.engine

    def _create_editor(self) -> NetworkEditor:
        return NetworkEditor(self._model, self._metadata)

    def _get_names(self, variables: Iterable[int]) -> list[str]:
        return [self._model.names[v] for v in variables]

    def _index_by_name(self, values: Iterable[Any]) -> Mapping[str, Any]:
        return MappingProxyType(dict(zip(self._model.names, values, strict=True)))


def assemble_network(
    model: IndexedNetwork | HybridNetwork,
    fit_result: NetworkFit | None = None,
    metadata: NetworkMetadata | None = None,
) -> Network:
    """Return the `Network` of `model`, whose tables are neither validated nor copied."""
    network = Network.__new__(Network)
    network._model, network._fit = model, fit_result
    network._metadata = _validate_metadata(metadata, model)
    return network


def require_discrete(network: Network, feature: Message) -> IndexedNetwork:
    """Return the model of a discrete `network`, or raise an `InputError` that names `feature`."""
    if isinstance(network.model, HybridNetwork):
        raise network.model.build_unsupported_error(feature)
    return network.model


def to_graph(structure: Any) -> tuple[Sequence[str], dag.Parents]:
    """Return the names and parent indices of a `Network`, a dict of parents or a list of arcs."""
    if isinstance(structure, Network):
        return structure.model.names, structure.model.parents
    return validate_graph(structure)


def _build_edited(edited: EditedNetwork) -> Network:
    return assemble_network(edited.indexed, metadata=edited.metadata)


def _validate_metadata(
    metadata: object, indexed: IndexedNetwork | HybridNetwork
) -> NetworkMetadata:
    """Return `metadata` keyed by the variable names of `indexed`; empty if it is None."""
    if metadata is None:
        return _EMPTY_METADATA
    if not isinstance(metadata, NetworkMetadata):
        raise InputError(t"metadata must be a NetworkMetadata, not {format_value(metadata)}")
    names = [indexed.names[v] for v in indexed.discrete.find_variables(metadata.variables)]
    return replace(metadata, variables=dict(zip(names, metadata.variables.values(), strict=True)))

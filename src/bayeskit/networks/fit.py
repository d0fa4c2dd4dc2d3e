"""`fit_network`: the tables of a given graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bayeskit._runtime.exceptions import InputError, deduplicate_warnings, format_list, format_value
from bayeskit._runtime.parallel import limit_threads
from bayeskit._runtime.random_state import spawn_generator, to_seed
from bayeskit.data.streams import apply_read_options, get_read_options
from bayeskit.data.streams.training_stream import TrainingSource, to_unlabelled_source
from bayeskit.distributions.conditional_tables import DirichletPrior
from bayeskit.inference.hybrid.model import HybridNetwork
from bayeskit.networks.encoding.hybrid_dataset import HybridSource
from bayeskit.networks.encoding.table_encoding import BinningOptions, encode_hybrid_source
from bayeskit.networks.network import Network, assemble_network, require_discrete, to_graph
from bayeskit.networks.parameter_learning.estimation import MAX_EM_STEPS
from bayeskit.networks.parameter_learning.expert_prior import create_expert_prior, create_structure
from bayeskit.networks.parameter_learning.fitting import START_METHODS, EMOptions, fit_tables
from bayeskit.networks.parameter_learning.hidden_variables import (
    HiddenStates,
    encode_for_hybrid_network,
    encode_with_inferred_states,
    encode_with_known_states,
    validate_hidden,
)
from bayeskit.networks.parameter_learning.hybrid_fitting import fit_hybrid_network


def fit_network(
    structure: Any,
    data: Any,
    alpha: float = 1.0,
    hidden: Any = None,
    *,
    prior: Network | None = None,
    sample_size: float | None = None,
    sample_weight: Any = None,
    categorical: Any = "auto",
    bins: int | None = None,
    cuts: Any = None,
    numeric: str = "bins",
    start: Any = "auto",
    n_init: int | None = None,
    max_iter: int = MAX_EM_STEPS,
    tol: float | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Network:
    """Learn a graph's tables: P(k | j) = (N_jk + α) / (N_j + Sα), with EM for missing values.

    N_jk is the count of state k under parent configuration j, and S is the number of states. With
    missing values, the counts are the expected ones of EM (Lauritzen, 1995). A continuous
    variable gets the maximum-likelihood regression in each configuration of its discrete parents.

    Parameters
    ----------
    structure : Network, dict or list
        `{variable: parents}`, a list of arcs, or a `Network`, whose states and continuous
        variables are kept too.
    data : table
        A table in chunks is counted a chunk at a time.
    alpha : float
        The pseudocount of every cell; 0 is maximum likelihood.
    hidden : dict or list, optional
        The number of states, or their list, of each variable that no row observes. If `structure`
        is a `Network`, a list of these variables is enough.
    prior : Network, optional
        An expert's network, which gives α_jk = `sample_size` · P_prior(j, k) (BDe; Heckerman,
        Geiger and Chickering, 1995). It needs every variable, with the same states, and may have
        other arcs. It supplies the states if `structure` is not a `Network`.
    sample_size : float, optional
        The number of rows that `prior` is worth, or without one BDeu's equivalent sample size. If
        given, it replaces `alpha`.
    sample_weight, categorical, bins, cuts, numeric
        As in `learn_network`.
    start : Network or {"auto", "uniform", "random"}
        The initial tables of EM. "auto" counts the observed values. Where few rows or none observe
        a family, it takes the tables of a `structure` that is a `Network`, so that hidden states
        keep their meaning; it perturbs the tables of interchangeable hidden states.
    n_init : int, optional
        The number of starts, of which the best is kept: by default 5 if they are random.
    max_iter : int
        The maximum number of steps from each start.
    tol : float, optional
        The gain per row under which EM has converged. By default it is 1e-6, and a small dataset
        gets extra steps for more digits.
    random_state : int or Generator
        Seeds the random starts.
    n_jobs : int, optional
        The maximum number of threads.

    Returns
    -------
    Network
    """
    dirichlet_prior = DirichletPrior(alpha, sample_size)
    if not isinstance(prior, Network | None):
        raise InputError(t"prior must be a Network, not a {type(prior).__name__}")
    generator = spawn_generator(to_seed(random_state))
    if isinstance(start, Network):
        start = start.model
    elif not (isinstance(start, str) and start in START_METHODS):
        raise InputError(
            t"start must be a Network or one of {format_list(START_METHODS)}, "
            t"not {format_value(start)}"
        )
    em_options = EMOptions(start, n_init, max_iter, tol)
    binning = BinningOptions(categorical, bins, cuts, numeric)

    names, parents = to_graph(structure)
    model, metadata = None, None
    if isinstance(structure, Network):
        model, metadata = structure.model, structure.metadata
    if isinstance(model, HybridNetwork) or (model is None and binning.is_gaussian()):
        if prior is not None:
            raise InputError("prior takes only discrete networks, so not continuous variables")
        data = apply_read_options(data, model.discrete.scan_options) if model else data
        hidden_states = validate_hidden(hidden, names, model.discrete if model else None)
        with limit_threads(n_jobs), deduplicate_warnings():
            source = to_unlabelled_source(data, sample_weight)
            if rows := _encode_hybrid(source, names, model, hidden_states, binning):
                if read_options := get_read_options(data):
                    rows = replace(rows, read_options=read_options)
                arguments = parents, dirichlet_prior, em_options, generator, model
                return assemble_network(*fit_hybrid_network(rows, *arguments), metadata)
    if isinstance(start, HybridNetwork):
        raise InputError("start has continuous variables: pass it as the structure too")

    reference = model.discrete if model else None
    if prior is not None:
        reference = reference or create_structure(require_discrete(prior, "prior"), names, parents)
        dirichlet_prior = create_expert_prior(
            require_discrete(prior, "prior"), reference, sample_size
        )
    if reference is not None:
        data = apply_read_options(data, reference.scan_options)
        if dirichlet_prior.expert:
            reference = replace(reference, entries=dirichlet_prior.expert.entries)
    hidden_states = validate_hidden(hidden, names, reference)

    with limit_threads(n_jobs), deduplicate_warnings():
        source = to_unlabelled_source(data, sample_weight)
        if reference is None:
            dataset = encode_with_inferred_states(source, names, parents, hidden_states, binning)
        else:
            binning.check_unset(reference)
            dataset = encode_with_known_states(source, reference, hidden_states)
        indexed, fit = fit_tables(
            dataset, parents, dirichlet_prior, em_options, generator, reference
        )
    if read_options := get_read_options(data):
        indexed = replace(indexed, read_options=read_options)
    fit = fit._replace(has_fixed_states=reference is not None)
    return assemble_network(indexed, fit, metadata)


def _encode_hybrid(
    source: TrainingSource,
    names: Sequence[str],
    model: HybridNetwork | None,
    hidden: HiddenStates,
    binning: BinningOptions,
) -> HybridSource | None:
    """Encode the variables of `model`, or else infer them; None if none is continuous."""
    if model is None:
        return encode_hybrid_source(source, names, hidden, binning)
    binning.check_unset(model)
    if model.discrete.distributions:
        raise model.build_unsupported_error("fitting a noisy distribution")
    return encode_for_hybrid_network(source, model, hidden)

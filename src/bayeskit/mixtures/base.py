"""The base class of the mixtures: prediction, scoring and worked steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import add, attrgetter
from typing import Any, Self

import numpy as np
lazy import polars as pl

from bayeskit._runtime.array_types import Array, FloatArray, IntArray
from bayeskit._runtime.estimator import Estimator
from bayeskit._runtime.exceptions import InputError, deduplicate_warnings
from bayeskit._runtime.messages import localize_text
from bayeskit._runtime.parallel import limit_threads
from bayeskit.data.streams import support_streams
from bayeskit.data.streams.training_stream import TrainingSource, to_unlabelled_source
from bayeskit.data.table import Table
from bayeskit.data.training_data import ZERO_WEIGHT_MESSAGE, TrainingData
from bayeskit.derivation.steps import Steps
from bayeskit.io.cell_options import CellOptions
from bayeskit.mixtures.em_derivation import TraceOptions
from bayeskit.mixtures.scoring import Posterior, compute_bic
from bayeskit.mixtures.state import MixtureState


class Mixture(Estimator, ABC):
    """A finite mixture, p(x) = Σ_c π_c · p_c(x), fitted by EM."""

    n_jobs: int | None

    @abstractmethod
    def predict(self, X: Any) -> IntArray:
        """Return the most probable component of each row."""

    @abstractmethod
    def get_fitted_state(self) -> MixtureState:
        """Return the parameters and the record of the fit."""

    @property
    @abstractmethod
    def n_parameters_(self) -> int:
        """The number of free parameters, as BIC counts them."""

    @abstractmethod
    def _fit(self, X: Any, sample_weight: Any) -> None:
        """Run EM, and set the fitted state once nothing else can fail."""

    @abstractmethod
    def _map_posteriors(self, X: Any, extract: Callable[[Posterior], Array]) -> Array:
        """Concatenate `extract(posterior)` over the blocks of rows of `X`."""

    @abstractmethod
    def _score_rounded_rows(self, table: Table) -> FloatArray:
        """Return `score_samples`, with each density normalised over the rounded columns' grids."""

    @abstractmethod
    def _compute_standard_errors(self, rows: TrainingSource, *, robust: bool) -> pl.DataFrame:
        """Return the frame of `compute_standard_errors`."""

    @abstractmethod
    def _derive_steps(self, X: Any, sample_weight: Any, options: TraceOptions) -> Steps:
        """Repeat the fit on `X`, and return its worked steps."""

    @property
    def entropy_(self) -> float:
        """1 − (mean entropy of the training rows' responsibilities) / ln K, or 1 if K is 1.

        It is 1 if every row's cluster is certain, and 0 if all are equally probable in every row
        (Ramaswamy, DeSarbo, Reibstein and Robinson, 1993). The mean is weighted.
        """
        if (entropy := self.get_fitted_state().comparison.entropy) is None:
            raise AttributeError(
                localize_text(
                    "entropy_ is unknown, since the parameters were assigned, or saved by a "
                    "version of bayeskit that did not record it: call fit"
                )
            )
        return entropy

    @property
    def comparison_(self) -> pl.DataFrame:
        """A row for each number of clusters that was tried.

        The columns are `clusters`, `log_likelihood`, `parameters`, `aic`, `bic`, `entropy`, and
        `min_weight`, the weight of the smallest cluster.
        """
        return self.get_fitted_state().comparison.to_frame()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Estimate the components from the features of `X` by EM.

        Parameters
        ----------
        X : table
            A frame, an array or a table in chunks.
        y : ignored
            Present for scikit-learn's protocol.
        sample_weight : array of shape (rows,) or str, optional
            The weights of the rows, or the name of the column that holds them.

        Returns
        -------
        Mixture
            This model. A fit that fails leaves it unchanged.
        """
        with deduplicate_warnings(), limit_threads(self.n_jobs):
            self._fit(X, sample_weight)
        return self

    @property
    @abstractmethod
    def read_options(self) -> CellOptions:
        """The options with which the training table was read."""

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> IntArray:
        """Fit, and return the most probable component of each row."""
        return self.fit(X, y, sample_weight).predict(X)

    @support_streams
    def predict_proba(self, X: Any) -> FloatArray:
        """Return the responsibilities P(component | row), as (rows, components)."""
        return self._map_posteriors(
            X, lambda posterior: np.ascontiguousarray(posterior.responsibilities.T)
        )

    @support_streams
    def score_samples(self, X: Any) -> FloatArray:
        """Return log p(row) for each row, with missing values marginalised."""
        return self._map_posteriors(X, attrgetter("log_likelihoods"))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood of the rows."""
        log_likelihood, total_weight = self._sum_scores(X, sample_weight, self.score_samples)
        return log_likelihood / total_weight

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return −2 · log-likelihood + parameters · log(rows). Lower is better."""
        parameter_count = self.n_parameters_
        log_likelihood, total_weight = self._sum_scores(X, sample_weight, self._score_rounded_rows)
        return compute_bic(parameter_count, log_likelihood, total_weight)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return −2 · log-likelihood + 2 · parameters. Lower is better."""
        parameter_count = self.n_parameters_
        log_likelihood, _ = self._sum_scores(X, sample_weight, self._score_rounded_rows)
        return 2 * (parameter_count - log_likelihood)

    def compute_standard_errors(
        self, X: Any, sample_weight: Any = None, *, robust: bool = False
    ) -> pl.DataFrame:
        """Return every estimate with its standard error, from the observed information.

        The covariance is H⁻¹, where H is the negative Hessian of the log-likelihood plus any log
        prior, with classes and missing values summed out (Louis, 1982).

        Parameters
        ----------
        X, sample_weight
            The arguments of `fit`. A weight is a count of rows, unless `robust` is set.
        robust : bool
            Whether to use the sandwich H⁻¹·(Σ w²·s·sᵀ)·H⁻¹ of the rows' scores s, which is the
            estimator for sampling weights.

        Returns
        -------
        DataFrame
            `parameter` ("weight", "probability", "mean", "variance" or "covariance"), `column`,
            a latent class's `state` or a Gaussian mixture's `other_column`, `cluster`, `estimate`,
            `standard_error`, the `low` and `high` ends of a 95% interval, and `note`. The error
            and the interval are null where `note` is "boundary" or "unidentified".
        """
        with deduplicate_warnings(), limit_threads(self.n_jobs):
            rows = to_unlabelled_source(X, sample_weight, self.read_options)
            return self._compute_standard_errors(rows, robust=bool(robust))

    def explain(
        self,
        X: Any,
        sample_weight: Any = None,
        language: str | None = None,
        *,
        steps: int = 2,
        rows: int = 30,
    ) -> Steps:
        """Derive the fit step by step from the rows that `fit` was given.

        Parameters
        ----------
        X, sample_weight
            The arguments of `fit`.
        language : {"en", "zh"}, optional
            The language of the text.
        steps : int
            The number of EM iterations to write in full.
        rows : int
            The maximum number of rows in each table.

        Returns
        -------
        Steps
            The initial parameters, the E and M steps, and the result.
        """
        with deduplicate_warnings(), limit_threads(self.n_jobs):
            return self._derive_steps(X, sample_weight, TraceOptions(language, steps, rows))

    def _sum_scores(
        self, X: Any, sample_weight: Any, score_rows: Callable[[Table], FloatArray]
    ) -> tuple[float, float]:
        """Return Σ w·log p(row) and Σ w, accumulated by chunk."""

        def sum_chunk(chunk: TrainingData) -> Any:
            if not chunk.table.n_rows:
                return None
            weights = chunk.get_weights(slice(0, chunk.table.n_rows))
            return np.array([(weights * score_rows(chunk.table)).sum(), weights.sum()])

        source = to_unlabelled_source(X, sample_weight, self.read_options)
        sums = source.map_reduce(sum_chunk, add, "Scoring")
        if sums is None:
            raise InputError(ZERO_WEIGHT_MESSAGE)
        return float(sums[0]), float(sums[1])

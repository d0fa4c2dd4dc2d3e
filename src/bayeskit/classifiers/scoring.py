"""Scoring the rows of a table under a prior and compiled conditional distributions."""

from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import numpy as np

from bayeskit._runtime.array_types import FloatArray
from bayeskit._runtime.exceptions import ImpossibleEvidence
from bayeskit.classifiers.unobserved_columns import UnobservedColumns
from bayeskit.data.encoder import EncodedBatch, TableEncoder
from bayeskit.distributions.class_prior import ClassPrior
from bayeskit.distributions.likelihoods import Factor, compute_joint_scores


def compute_scores(
    prior: ClassPrior,
    factors: Sequence[Factor],
    unobserved: UnobservedColumns | None,
    batch: EncodedBatch,
) -> FloatArray:
    """Return log P(class, row), as (rows, padded classes)."""
    if unobserved is None:
        return compute_joint_scores(prior.initial_scores, factors, batch)
    score = partial(compute_joint_scores, np.zeros_like(prior.initial_scores), factors)
    log_likelihoods = unobserved.compute_scores(score, batch, prior.counts + prior.alpha)
    return log_likelihoods + prior.initial_scores.ravel()


class FactorScorer:
    """The `TableScorer` of a generative classifier."""

    def __init__(
        self,
        encoder: TableEncoder,
        prior: ClassPrior,
        factors: Sequence[Factor],
        unobserved: UnobservedColumns | None,
    ) -> None:
        self.encoder, self.prior = encoder, prior
        self.factors, self.unobserved = factors, unobserved
        self.row_count = encoder.table.n_rows
        self.row_cost = encoder.width + prior.initial_scores.size

    def score_rows(self, rows: slice) -> FloatArray:
        """Return log P(class, row), as (rows, padded classes)."""
        batch = self.encoder.encode_batch(rows)
        return compute_scores(self.prior, self.factors, self.unobserved, batch)

    def reject_row(self, row: int) -> NoReturn:
        """Raise the error that explains why a row has no finite score."""
        table = self.encoder.table
        table.take_rows(np.array([row])).validate_finite(self.encoder.schema.numeric)
        if not self.prior.probabilities[self.prior.has_rows].any():
            raise ImpossibleEvidence("class_prior is 0 for every class that has training rows")
        raise ImpossibleEvidence(
            t"every class rules out {table.format_location(row)}: each gives one of its values "
            t"probability 0. With alpha above 0, no state has probability 0"
        )

    def emit_warnings(self) -> None:
        """Warn of the values that training never saw."""
        self.encoder.warn_of_unseen_values()

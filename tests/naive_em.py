"""Textbook EM for naive Bayes, on whole arrays: the oracle for both models."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm


def run_m_step(frame, responsibilities, categorical_columns, alpha=1.0, nu=1.0):
    """Return log P(class, row) and the log prior, estimated from weighted responsibilities."""
    class_count, totals = responsibilities.shape[1], responsibilities.sum(axis=0)
    prior = (totals + alpha) / (totals.sum() + class_count * alpha)
    log_joint, log_prior = np.tile(np.log(prior), (len(frame), 1)), alpha * np.log(prior).sum()
    for name in frame:
        is_observed = frame[name].notna().to_numpy()
        values, weights = frame[name].to_numpy()[is_observed], responsibilities[is_observed]
        if name in categorical_columns:
            one_hot = (values[:, None] == np.unique(values)).astype(float)
            table = one_hot.T @ weights + alpha
            log_table = np.log(table / table.sum(axis=0))
            log_joint[is_observed] += one_hot @ log_table
            log_prior += alpha * log_table.sum()
        else:
            prior_variance = np.cov(values, aweights=weights.sum(axis=1), ddof=0) / class_count**2
            mean = values @ weights / weights.sum(axis=0)
            scatter = (weights * (values[:, None] - mean) ** 2).sum(axis=0)
            variance = (scatter + nu * prior_variance) / (weights.sum(0) + nu)
            log_joint[is_observed] += norm.logpdf(values[:, None], mean, np.sqrt(variance))
            ratio = prior_variance / variance
            log_prior += nu / 2 * (1 + np.log(ratio) - ratio).sum()
    return log_joint, log_prior


def run_em_steps(frame, responsibilities, categorical_columns, step_count, log_mask=0.0):
    """Return the objective after each step, and the last posteriors. `log_mask` is 0 or -inf."""
    history = []
    for _ in range(step_count):
        log_joint, log_prior = run_m_step(frame, responsibilities, categorical_columns)
        log_evidence = logsumexp(log_joint + log_mask, axis=1, keepdims=True)
        responsibilities = np.exp(log_joint + log_mask - log_evidence)
        history.append(log_evidence.sum() + log_prior)
    return history, np.exp(log_joint - logsumexp(log_joint, axis=1, keepdims=True))


def is_non_decreasing(history):
    return (np.diff(history) >= -1e-9 * (1 + np.abs(history).max())).all()

"""Maximum likelihood against SciPy's `fit`, with the same endpoints of the support fixed."""

import numpy as np
from scipy import stats

import bayeskit as bk
from benchmarks.harness import Job


def make_fit_job(name, shapes, sample_size, family_name=None, target=1, **fixed):
    """Make a job in which both sides must reach the same mean log-likelihood."""
    family = getattr(stats, name)
    x = family.rvs(*shapes, size=sample_size, random_state=np.random.default_rng(0))
    return Job(
        f"maximum likelihood, {family_name or name}, {sample_size:,} values",
        lambda: bk.maximum_likelihood(family_name or family, x),
        {"SciPy": lambda: family.fit(x, **fixed)},
        target,
        tolerance=1e-5,
        extract=lambda result: result.log_likelihood / sample_size,
        extract_peer=lambda theta: -family.nnlf(theta, x) / sample_size,
    )


def generate_likelihood_jobs():
    """Yield closed forms and searches, on small and large samples."""
    yield make_fit_job("norm", (), 1_000_000, "normal")
    for sample_size in (100, 100_000):
        yield make_fit_job("norm", (), sample_size)
        yield make_fit_job("uniform", (), sample_size)
        yield make_fit_job("expon", (), sample_size, floc=0)
        yield make_fit_job("rayleigh", (), sample_size, floc=0)
        yield make_fit_job("gamma", (2.5,), sample_size, floc=0)
        yield make_fit_job("logistic", (), sample_size)
        yield make_fit_job("weibull_min", (1.5,), sample_size, target=2, floc=0)
        yield make_fit_job("t", (4,), sample_size, target=2)
        yield make_fit_job("burr12", (10, 4), sample_size, floc=0)
    yield make_fit_job("trapezoid", (0.2, 0.8), 100, floc=0, fscale=1)


GROUPS = {"likelihood": generate_likelihood_jobs}

"""The Gaussian mixture beside scikit-learn's, and latent classes beside StepMix's."""

import numpy as np
from sklearn import mixture
lazy from stepmix import StepMix

from bayeskit.mixtures.gaussian.model import GaussianMixture
from bayeskit.mixtures.latent_class.model import LatentClass
from benchmarks.harness import Job


def make_clusters(row_count, column_count, cluster_count, separation):
    """Return rows around centres about `separation` standard deviations apart, and the centres."""
    rng = np.random.default_rng(4)
    centres = (
        separation / np.sqrt(2 * column_count) * rng.standard_normal((cluster_count, column_count))
    )
    X = (
        rng.standard_normal((row_count, column_count))
        + centres[rng.integers(cluster_count, size=row_count)]
    )
    return X, centres


def make_fit_job(name, X, target, tolerance, **settings):
    """Make a job that fits both mixtures with the same settings and compares their means."""
    model, peer = GaussianMixture(**settings), mixture.GaussianMixture(**settings)
    extractors = dict.fromkeys(("extract", "extract_peer"), lambda model: model.means_)
    peers = {"scikit-learn": lambda: peer.fit(X)}
    return Job(name, lambda: model.fit(X), peers, target, tolerance=tolerance, **extractors)


def generate_em_step_jobs():
    """Yield EM from fixed initial parameters, on clusters that all overlap."""
    X, centres = make_clusters(200_000, 16, 8, separation=3)
    initial_settings = {"n_components": 8, "weights_init": np.full(8, 1 / 8), "means_init": centres}
    initial_settings |= {"reg_covar": 1e-6, "tol": 0, "max_iter": 5}
    for covariance_type, precisions, target in (
        ("full", np.tile(np.eye(16), (8, 1, 1)), 13),
        ("tied", np.eye(16), 1),
        ("diag", np.ones((8, 16)), 1),
        ("spherical", np.ones(8), 1),
    ):
        settings = initial_settings | {
            "covariance_type": covariance_type,
            "precisions_init": precisions,
        }
        yield make_fit_job(
            f"mixture, 5 steps, 200k × 16, 8 {covariance_type}", X, target, 1e-6, **settings
        )
    X = np.where(np.random.default_rng(5).random(X.shape) < 0.2, np.nan, X)
    model = GaussianMixture(**initial_settings, precisions_init=np.tile(np.eye(16), (8, 1, 1)))
    yield Job("mixture, 5 steps, 200k × 16, 8 full, 20% blank", lambda: model.fit(X), {})


def generate_full_fit_jobs():
    """Yield complete fits with default settings, each side initialised by its own k-means."""
    for size, shape in {
        "150 × 4": (150, 4, 3),
        "50k × 16": (50_000, 16, 8),
        "3k × 300": (3_000, 300, 3),
        "10k × 2, 50 components": (10_000, 2, 50),
    }.items():
        X, _ = make_clusters(*shape, separation=10)
        for covariance_type in ("full", "tied", "diag", "spherical"):
            settings = {
                "n_components": shape[2],
                "covariance_type": covariance_type,
                "random_state": 0,
            }
            yield make_fit_job(f"mixture, fit, {size}, {covariance_type}", X, 1, None, **settings)
            if shape[2] == 50:  # these overlap, so the two default stopping rules differ
                name = f"mixture, fit, {size}, {covariance_type}, tol=1e-3"
                yield make_fit_job(name, X, 1, None, tol=1e-3, **settings)


def make_survey_job(row_count, item_count, state_count, class_count):
    """Make a job that fits latent classes by maximum likelihood, with 10% of answers missing."""
    rng = np.random.default_rng(6)
    tables = rng.dirichlet(np.ones(state_count), (class_count, item_count))
    cumulative = tables.cumsum(axis=2)[rng.integers(class_count, size=row_count)]
    X = (rng.random((row_count, item_count, 1)) > cumulative).sum(axis=2).astype(float)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = LatentClass(class_count, alpha=0, n_init=5, tol=1e-8)
    measurement = "binary_nan" if state_count == 2 else "categorical_nan"
    peer = StepMix(
        class_count, measurement=measurement, n_init=5, abs_tol=1e-8, random_state=0, progress_bar=0
    )
    return Job(
        f"latent classes, 5 starts, {row_count:,} × {item_count} of {state_count} states",
        lambda: model.fit(X),
        {"StepMix": lambda: peer.fit(X)},
        extract=lambda model: np.array([model.score(X), model.entropy_]),
        extract_peer=lambda peer: np.array([peer.score(X), peer.relative_entropy(X)]),
        tolerance=1e-3,
    )


def generate_survey_jobs():
    """Yield fits to surveys, with the same number of starts and stopping rule on each side."""
    for shape in [(1_000, 10, 2, 3), (5_000, 40, 5, 4), (50_000, 20, 2, 4)]:
        yield make_survey_job(*shape)


GROUPS = {
    "mixture_steps": generate_em_step_jobs,
    "mixture_fits": generate_full_fit_jobs,
    "latent_classes": generate_survey_jobs,
}

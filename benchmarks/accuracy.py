"""Five-fold error, Brier score and fit time: `python -m benchmarks.accuracy [PART]...`.

`weka` sets the textbook models beside Weka's on 24 UCI tables. `forest` sets AutoBayes beside trees
on the same tables, and `held_out` on tables to which none of its constants was fitted.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from scipy.stats import gmean, ortho_group
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from threadpoolctl import threadpool_limits

import bayeskit as bk
from benchmarks import inputs
from benchmarks.external_peers import SHARED_DATA_DIRECTORY
from benchmarks.harness import Job

SCORE_OFFSET = 0.005  # added to both sides of a ratio, so that no near-zero score dominates
TEXTBOOK_MODELS = {
    "NaiveBayes(numeric='bins')": (bk.NaiveBayes(numeric="bins"), "nb"),
    "TAN()": (bk.TAN(), "tan"),
    "TAN(alpha=0.5)": (bk.TAN(alpha=0.5), "tan"),
    "AODE()": (bk.AODE(), "aode"),
}


class ScaledForest(RandomForestClassifier):
    """A forest whose log probabilities are scaled by a temperature fitted out of bag."""

    def fit(self, X, y):
        """Fit the forest, and then the inverse temperature `power_`."""
        votes = super().fit(X, y).oob_decision_function_
        truth = np.arange(len(y)), self.classes_.searchsorted(y)

        def compute_log_loss(power):
            return -np.log(self._scale_votes(votes, power)[truth]).sum()

        self.power_ = minimize_scalar(compute_log_loss, bounds=(0.2, 10)).x
        return self

    def predict_proba(self, X):
        """Return the temperature-scaled probabilities."""
        return self._scale_votes(super().predict_proba(X), self.power_)

    def _scale_votes(self, votes, power):
        return softmax(power * np.log(votes + 1 / self.n_estimators), axis=1)


MODEL_FACTORIES = {
    "forest": lambda: RandomForestClassifier(random_state=0),
    "scaled forest": lambda: ScaledForest(random_state=0, oob_score=True),
    "boosting": lambda: HistGradientBoostingClassifier(random_state=0),
    "KDB()": lambda: bk.KDB(n_jobs=1),
    "KDB(backoff=3)": lambda: bk.KDB(backoff=3, n_jobs=1),
    "AutoBayes()": lambda: bk.AutoBayes(n_jobs=1),
}


def read_reference_scores():
    """Read the peers' published scores on the UCI tables."""
    return pd.read_csv(SHARED_DATA_DIRECTORY / "expected/accuracy.csv", index_col="table")


def read_uci_table(name):
    """Read a UCI table from the shared data."""
    return bk.read_table(SHARED_DATA_DIRECTORY / f"uci/{name}.csv")


def assign_folds(table):
    """Return a fold from 0 to 4 for each row."""
    return np.random.RandomState(0).permutation(len(table)) % 5


def cross_validate_model(create_model, table):
    """Return the error, Brier score and median CPU time of a fit. One-hot encoding is not timed."""
    X, y, folds = table.drop("class"), table["class"].to_numpy(), assign_folds(table)
    if not type(create_model()).__module__.startswith("bayeskit"):
        X = pd.get_dummies(X.to_pandas()).to_numpy(float)
    error_count, squared_error_sum, times = 0, 0.0, []
    for fold in range(5):
        training_rows, test_rows = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        rows, start = (X[training_rows], y[training_rows]), time.process_time()
        model = create_model().fit(*rows)
        times.append(time.process_time() - start)
        posterior, truth = model.predict_proba(X[test_rows]), y[test_rows, None] == model.classes_
        error_count += (model.classes_[posterior.argmax(axis=1)] != y[test_rows]).sum()
        squared_error_sum += ((posterior - truth) ** 2).sum() + (~truth.any(axis=1)).sum()
    return error_count / len(y), squared_error_sum / len(y), np.median(times)


def compare_models(tables):
    """Print each table's scores and their geometric means over the forest's, and return them."""
    printed_names, table_scores = [name for name in MODEL_FACTORIES if "KDB" not in name], []
    print(f"| error / Brier score | rows | {' | '.join(printed_names)} |")
    print(f"|---|--:|{'--:|' * len(printed_names)}")
    for title, table in tables:
        table_scores.append(
            {
                name: cross_validate_model(create_model, table)
                for name, create_model in MODEL_FACTORIES.items()
            }
        )
        cells = (
            f"{table_scores[-1][name][0]:.3f} / {table_scores[-1][name][1]:.3f}"
            for name in printed_names
        )
        print(f"| {title} | {len(table):,} | {' | '.join(cells)} |", flush=True)
    scores = {name: np.array([row[name] for row in table_scores]) for name in MODEL_FACTORIES}
    print("\n| over the forest | error | Brier score | fit time |\n|---|--:|--:|--:|")
    offsets = np.array([SCORE_OFFSET, SCORE_OFFSET, 0])
    for name, model_scores in scores.items():
        ratios = gmean((model_scores + offsets) / (scores["forest"] + offsets))
        print(f"| {name} | {' | '.join(f'{ratio:.3f}' for ratio in ratios)} |")
    return scores


def compare_with_weka():
    """Print the textbook models' scores as ratios to Weka's."""
    published = read_reference_scores()
    print("| model | Brier score | Brier score + 0.005 | error + 0.005 |\n|---|--:|--:|--:|")
    for name, (model, peer) in TEXTBOOK_MODELS.items():
        results = (
            bk.evaluate(model, table, "class", cv=assign_folds(table))
            for table in map(read_uci_table, published.index)
        )
        scores = np.array([(result.error, result.brier) for result in results])
        peer_scores = published[[f"{peer}_error", f"{peer}_brier"]].to_numpy()
        error, brier = gmean((scores + SCORE_OFFSET) / (peer_scores + SCORE_OFFSET))
        raw_brier = gmean(scores[:, 1] / peer_scores[:, 1])
        print(f"| `{name}` | {raw_brier:.3f} | {brier:.3f} | {error:.3f} |")


def compare_with_forest():
    """Print AutoBayes's scores on the UCI tables as ratios to a random forest's."""
    published = read_reference_scores()
    scores = compare_models((name, read_uci_table(name)) for name in published.index)[
        "AutoBayes()"
    ][:, :2]
    peer_scores = published[["forest_error", "forest_brier"]].to_numpy()
    error, brier = gmean((scores + SCORE_OFFSET) / (peer_scores + SCORE_OFFSET))
    print(f"\nOver the forest of expected/accuracy.csv: error {error:.3f}, Brier score {brier:.3f}")


def compare_on_held_out_tables():
    """Print the scores on tables to which no constant of AutoBayes was fitted."""
    compare_models(generate_held_out_tables())


def generate_held_out_tables():
    """Yield the title and the frame of each held-out table."""

    def to_frame(X, y):
        return pl.DataFrame(X, orient="row").with_columns(pl.Series("class", y))

    yield "adult", read_uci_table("adult")
    yield "digits", to_frame(*datasets.load_digits(return_X_y=True))
    yield "wine", to_frame(*datasets.load_wine(return_X_y=True))
    yield "Wisconsin breast cancer", to_frame(*datasets.load_breast_cancer(return_X_y=True))
    X, progress = datasets.load_diabetes(return_X_y=True)
    yield "diabetes progress", to_frame(X, progress > np.median(progress))
    corel = bk.read_table(SHARED_DATA_DIRECTORY / "wild/mulan_sparse.arff")
    yield "Corel images", corel.rename({corel.columns[-1]: "class"})
    targets = {"alarm": "LVFAILURE", "child": "Disease", "hepar2": "PBC", "insurance": "PropCost"}
    for name, target in targets.items():
        network = bk.read_network(SHARED_DATA_DIRECTORY / f"networks/standard/{name}.bif.gz")
        sample = network.sample(3000, random_state=0).cast(pl.String)
        yield f"{name} network", sample.rename({target: "class"})

    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((2000, 10)), rng.integers(3, size=2000)
    yield "XOR of 2 in 10", to_frame(X, (X[:, 0] * X[:, 1] > 0) ^ (rng.random(2000) < 0.05))
    transforms = ortho_group.rvs(10, size=3, random_state=0) * np.geomspace(0.5, 2, 10)
    yield "rotated Gaussians", to_frame(np.einsum("nij,nj->ni", transforms[y], X), y)
    X, response = datasets.make_friedman1(2000, noise=1, random_state=0)
    yield (
        "Friedman's function",
        to_frame(X, np.digitize(response, np.quantile(response, [1 / 3, 2 / 3]))),
    )
    yield "moons", to_frame(*datasets.make_moons(1000, noise=0.3, random_state=0))


def generate_auto_jobs():
    """Yield AutoBayes's fits to a million rows, without a peer."""
    for name, (X, y) in {
        "numbers": inputs.make_gaussian(1_000_000, 50, 5),
        "labels": inputs.make_categorical(1_000_000, 50, 8, 5),
    }.items():
        yield Job(f"AutoBayes, 1M × 50 {name}, fit", lambda X=X, y=y: bk.AutoBayes().fit(X, y), {})


def generate_shaped_tables():
    """Yield a title, X, y, and how many of the forest's hundred trees are timed."""
    X, y = inputs.make_gaussian(2000, 20, 3)
    yield "20 × 5", *inputs.make_gaussian(20, 5, 2), 100
    yield "100 × 10,000", *inputs.make_gaussian(100, 10_000, 2), 100
    yield "1,000 classes", *inputs.make_gaussian(2000, 10, 1000), 3
    yield "half blank", np.where(np.random.default_rng(0).random(X.shape) < 0.5, np.nan, X), y, 100
    X, y = inputs.make_gaussian(3000, 16, 26)
    yield "26 far classes, float32", (X + 3 * X[:26][y]).astype(np.float32), y, 100
    frame = inputs.make_mixed_frame(2000, 10)
    yield "mixed frame", frame.drop(columns="class"), frame["class"].to_numpy(), 100
    X, y = inputs.make_categorical(150_000, 2, 8, 2)
    X[:, 0] = np.random.default_rng(0).permutation(len(X)) % 100_000
    yield "100,000 states", pl.DataFrame(X, orient="row").cast(pl.String), y, 1


def generate_auto_shape_jobs():
    """Yield jobs against a forest, whose time is extrapolated and excludes label encoding."""
    for name, X, y, tree_count in generate_shaped_tables():
        codes = (
            X if isinstance(X, np.ndarray) else to_codes(pd.DataFrame(X.to_numpy()).infer_objects())
        )
        model, forest = bk.AutoBayes(), RandomForestClassifier(tree_count, random_state=0)
        jobs = {
            "fit": (partial(model.fit, X, y), partial(forest.fit, codes, y)),
            "predict_proba": (
                partial(model.predict_proba, X),
                partial(forest.predict_proba, codes),
            ),
        }
        if name in ("100 × 10,000", "mixed frame"):
            jobs["one row"] = (
                partial(model.predict_proba, X[:1]),
                partial(forest.predict_proba, codes[:1]),
            )
        for operation, (run, run_peer) in jobs.items():
            yield Job(
                f"AutoBayes, {name}, {operation}",
                run,
                {"forest": run_peer},
                1,
                tolerance=None,
                peer_fraction=tree_count / 100,
            )


def to_codes(frame):
    """Convert a frame to floats, with each label replaced by its code."""
    return frame.apply(
        lambda column: column if column.dtype == float else pd.factorize(column)[0]
    ).to_numpy(float)


GROUPS = {"auto": generate_auto_jobs, "auto_shapes": generate_auto_shape_jobs}
PARTS = {
    "weka": compare_with_weka,
    "forest": compare_with_forest,
    "held_out": compare_on_held_out_tables,
}


def main():
    """Run the parts that the command line names."""
    warnings.simplefilter("ignore")
    if not {*sys.argv[1:]} <= {*PARTS}:
        sys.exit(f"the parts are {', '.join(PARTS)}")
    with threadpool_limits(1):
        for name in sys.argv[1:] or PARTS:
            PARTS[name]()
            print()


if __name__ == "__main__":
    main()

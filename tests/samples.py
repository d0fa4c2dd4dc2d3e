"""Small tables that several test files share."""

import numpy as np
import pandas as pd


def parse_rows(names, text):
    """Return a frame of rows written as `a b c; a b d`."""
    return pd.DataFrame([row.split() for row in text.split(";")], columns=names.split())


def make_mixed_table(seed, n_rows=60, n_classes=3, blanks=0.15):
    """Return dependent label, integer and float columns with missing values, and the classes."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    latent = rng.integers(2, size=n_rows)
    frame = pd.DataFrame(
        {
            "colour": np.array(["red", "绿", "blue"])[
                (y + latent * rng.integers(3, size=n_rows)) % 3
            ],
            "shape": np.array(["round", "flat"])[latent ^ (rng.random(n_rows) < 0.2)],
            "doors": 2.0 * rng.binomial(2, (y + 1) / (n_classes + 1)),
            "mass": rng.normal(2 * y + latent, 1),
            "length": rng.normal(50 - 9 * y, 5),
        }
    )
    labels = np.array([f"c{c:02}" for c in y], object)
    return frame.mask(rng.random(frame.shape) < blanks), labels


def imputes_per_call(model):
    """Whether `partial_fit` and `merge` add expected counts, and so need not equal one `fit`."""
    name = type(model).__name__
    return name in ("TAN", "SPODE") or (name == "GaussianBayes" and model.covariance != "diag")

"""Seeded tables whose columns depend on the class."""

import numpy as np
import pandas as pd


def make_categorical(row_count, column_count, state_count, class_count):
    """Return state codes and classes. A tenth of the cells take their class's modal state."""
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=row_count)
    modal_states = rng.integers(state_count, size=(class_count, column_count))
    X = rng.integers(state_count, size=(row_count, column_count))
    return np.where(rng.random(X.shape, np.float32) < 0.1, modal_states[y], X), y


def make_gaussian(row_count, column_count, class_count):
    """Return normal features whose means depend on the class, and the classes."""
    rng = np.random.default_rng(1)
    y = rng.integers(class_count, size=row_count)
    X = rng.standard_normal((row_count, column_count))
    X += 0.2 * rng.standard_normal((class_count, column_count))[y]
    return X, y


def to_label_frame(codes, prefix="x"):
    """Convert state codes to a pandas frame of strings."""
    labels = np.array([f"level_{state}" for state in range(codes.max() + 1)], object)
    return pd.DataFrame({f"{prefix}{j}": labels[column] for j, column in enumerate(codes.T)})


def make_mixed_frame(row_count, columns_per_type, state_count=8, class_count=5):
    """Return a frame of `columns_per_type` string and float columns each, and then `class`."""
    codes, y = make_categorical(row_count, columns_per_type, state_count, class_count)
    numbers = (
        np.random.default_rng(2).standard_normal((row_count, columns_per_type)) + 0.1 * y[:, None]
    )
    floats = pd.DataFrame(numbers.round(4), columns=[f"n{j}" for j in range(columns_per_type)])
    return pd.concat([to_label_frame(codes), floats], axis=1).assign(**{"class": y})

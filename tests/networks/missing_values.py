"""Frames with missing values."""

import numpy as np
import polars as pl


def mask_cells(frame, missing_rate, seed=0):
    """Return `frame` with a fraction `missing_rate` of its cells missing completely at random."""
    is_missing = np.random.default_rng(seed).random(frame.shape[::-1]) < missing_rate
    return frame.with_columns(
        pl.when(pl.Series(mask)).then(None).otherwise(name).alias(name)
        for name, mask in zip(frame.columns, is_missing, strict=True)
    )


def list_observed_values(frame):
    return [{k: v for k, v in row.items() if v is not None} for row in frame.to_dicts()]

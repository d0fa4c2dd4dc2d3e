import numpy as np
import pandas as pd
import pytest

import bayeskit as bk
from bayeskit._runtime import parallel
from bayeskit._runtime.progress import show_progress


def table(n_rows):
    """a → c ← b, and apart from them d → e."""
    a, b, d, noise, flip = (np.random.default_rng(0).random((n_rows, 5)) < [0.5] * 3 + [0.1] * 2).T
    return pd.DataFrame({"a": a, "b": b, "c": (a | b) ^ noise, "d": d, "e": d ^ flip})


def test_orients_collider_but_not_isolated_arc():
    actual = bk.arc_confidence(table(2000), 10, search="exact")
    assert actual.columns == ["parent", "child", "strength", "direction"]
    sure = {(u, v): way for u, v, _, way in actual.filter(strength=1).rows()}
    expected = {"ac": 1, "ca": 0, "bc": 1, "cb": 0, "de": 0.5, "ed": 0.5}
    assert sure == pytest.approx({tuple(arc): way for arc, way in expected.items()}, abs=0.15)


def test_strength_equals_arc_probability_in_resample():
    counts = np.array([14, 6, 6, 14])
    tables = np.random.default_rng(1).multinomial(40, counts / 40, 20_000).reshape(-1, 2, 2)
    independent = tables.sum(1, keepdims=True) * tables.sum(2, keepdims=True) / 40
    gains = (tables * np.log(np.maximum(tables, 1e-9) / independent)).sum(axis=(1, 2))
    data = {"a": list("ppqq"), "b": list("pqpq")}
    actual = bk.arc_confidence(data, 400, sample_weight=counts, search="hc")
    assert actual["strength"][0] == pytest.approx((gains > np.log(40) / 2).mean(), abs=0.07)


def test_result_depends_only_on_rows_and_seed(monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_CELLS", 100)
    data = table(40)
    doubled = pd.concat([data, data])[::-1]
    expected = bk.arc_confidence(doubled, 8, n_jobs=1)
    assert bk.arc_confidence(doubled, 8, n_jobs=3).equals(expected)
    assert bk.arc_confidence(data, 8, sample_weight=np.full(40, 2)).equals(expected)
    assert not bk.arc_confidence(doubled, 8, random_state=1).equals(expected)


def test_constraints_progress_and_errors():
    jobs = []
    with show_progress(lambda steps, total, doing: jobs.append((doing, total)) or iter(steps)):
        assert bk.arc_confidence(table(50), 3, max_parents=0).shape == (0, 4)
    assert ("Resampling", 3) in jobs
    for n in (0, True, 10**12):
        with pytest.raises(bk.InputError, match="n must be a whole number"):
            bk.arc_confidence(table(50), n)

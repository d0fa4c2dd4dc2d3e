"""The rows outside a fold take no part in encoding it."""

from numpy.testing import assert_allclose

import bayeskit as bk


def test_ambiguous_date_outside_fold_is_ignored(tmp_path):
    rows = ["06/06/2021,a,1", "09/06/2021,b,2"]
    rows += [f"{13 + day // 2}/0{1 + day % 3}/2021,{'ab'[day % 2]},{day % 3}" for day in range(30)]
    for name, part in {"1.csv": rows[:2], "2.csv": rows[2:]}.items():
        (tmp_path / name).write_text("\n".join(["date,y,fold", *part]))
    scan = bk.scan_table(tmp_path)
    streamed, in_memory = (
        bk.evaluate(bk.NaiveBayes(), table, "y", groups="fold", cv=3)
        for table in (scan, scan.collect_frame())
    )
    assert_allclose(streamed.probabilities, in_memory.probabilities)

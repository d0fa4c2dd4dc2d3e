import numpy as np
import polars as pl
import pytest

import bayeskit as bk


@pytest.mark.filterwarnings("ignore:.*'(line|row)'")
def test_loaded_parts_merge_to_the_row_indices_of_a_whole_fit(tmp_path):
    indices = np.arange(30)
    columns = {"line": indices, "row": 7 * indices % 30, "hour": indices % 24, "y": indices % 2}
    frame, models = pl.DataFrame(columns), []
    for part in (frame[:4], frame[4:15], frame[15:]):
        bk.save(bk.NaiveBayes().fit(part, "y"), tmp_path / "model")
        models.append(bk.load(tmp_path / "model"))
    expected = {"line": "identifier", "row": "identifier", "hour": "gaussian"}
    assert bk.merge(models).kinds_ == expected


@pytest.mark.filterwarnings("ignore:.*only identifies rows")
@pytest.mark.parametrize(
    ("model_class", "name"), [(bk.NaiveBayes, "card_number"), (bk.AutoBayes, "price_index")]
)
def test_file_omits_the_bounds_of_a_private_column(tmp_path, model_class, name):
    values = np.random.default_rng(0).integers(10**9, 10**10, 40)
    model = model_class().fit({name: values, "x": np.arange(40) % 3}, np.arange(40) % 2)
    bk.save(model, tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert not [value for value in values if str(value).encode() in content]

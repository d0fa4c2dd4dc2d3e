"""Parsing only examples of each shape gives the result of parsing every string."""

import warnings

import numpy as np
import polars as pl
import pytest

import bayeskit as bk
from bayeskit.io import numeral_shapes
from bayeskit.io.number_parsing import parse_numbers

EUROPEAN = str.maketrans(",.", ".,")
FORMATS = [
    "{:.0f}".format,
    "{:07.0f}".format,
    "{:,.0f}".format,
    "{:,.2f}".format,
    "{:.3f}".format,
    "${:,.2f}".format,
    "-${:,.2f}".format,
    "({:,.0f})".format,
    "{:.0f}-".format,
    "+{:.1f}%".format,
    "{:.1f}K".format,
    "${:.1f}M".format,
    "{:.1f} kg".format,
    "{:.1f} lb".format,
    "{:.0f} m2".format,
    "{:.0f} m7".format,
    "{:.2e}".format,
    "<{:.1f}".format,
    "A{:.0f}".format,
    lambda value: f"{value:,.2f} €".translate(EUROPEAN),
    lambda value: f"{value:,.0f},-".replace(",", ".", 1),
    lambda value: f"{value:.1f}".replace("2", "２"),
    lambda value: f"{value:.0f}.5M",
]


def get_outcome(labels, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            parsed = parse_numbers(labels, str, **options)
        except bk.InputError as error:
            return str(error)
    messages = [str(warning.message) for warning in caught]
    return parsed and (parsed.values.dtype, parsed.values.to_list(), *parsed[1:]), messages


@pytest.mark.parametrize("seed", range(60))
def test_equals_parsing_every_string(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    values = rng.uniform(0, 10.0 ** rng.integers(1, 7), 400)
    formats = rng.choice(FORMATS, rng.integers(1, 4))
    row_formats = rng.choice(formats, len(values), p=rng.dirichlet(np.full(len(formats), 0.4)))
    cells = [format_cell(value) for format_cell, value in zip(row_formats, values, strict=True)]
    labels = pl.Series("amount", [*cells, None])
    options = {"required": rng.random() < 0.2, "separator": rng.choice([None, ",", ";"])}

    monkeypatch.setattr(numeral_shapes, "_MIN_GROUPED_TEXTS", np.inf)
    expected = get_outcome(labels, **options)
    monkeypatch.setattr(numeral_shapes, "_MIN_GROUPED_TEXTS", 0)
    assert get_outcome(labels, **options) == expected


def test_reads_many_amounts_from_few_examples():
    cents = np.random.default_rng(0).integers(-(10**7), 10**7, 20_000)
    labels = pl.Series([f"${c / 100:,.2f}" if c >= 0 else f"(${-c / 100:,.2f})" for c in cents])
    assert len(numeral_shapes.NumeralShapes(labels).examples) < len(labels) / 5
    assert parse_numbers(labels, str).values.to_list() == (cents / 100).tolist()

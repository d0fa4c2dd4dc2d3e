import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeskit as bk
from bayeskit._runtime.exceptions import BayeskitWarning, InputError
from bayeskit.io.number_parsing import parse_numbers

ELEVEN_NUMERALS = [str(n) for n in range(11)]


def parse_texts(texts, **options):
    numbers = parse_numbers(pl.Series("x", texts, pl.String), lambda i: f"entry {i}", **options)
    return numbers and numbers.values


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1", None, "-2"], [1, None, -2]),
        (["+1", " 2 "], [1, 2]),
        (["1e3", ".5", "2."], [1000.0, 0.5, 2.0]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,234", "1,234,567", None], [1234, 1234567, None]),
        (["1,234", "0.5"], [1234.0, 0.5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "2.345,5"], [1234.0, 2345.5]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000.0]),
        (["12,34,567"], [1234567]),
        (["１２．５", "−3"], [12.5, -3.0]),
        (["7%", "12.3 %", "0"], [0.07, 0.123, 0.0]),
        (["$1,200.50", "-$3", "$-4", "5"], [1200.5, -3.0, -4.0, 5.0]),
        (["0.73-", "1,200.5-", "3"], [-0.73, -1200.5, 3.0]),
        (["0,73-", "1.200,5"], [-0.73, 1200.5]),
        (["120-", "7-", "35"], [-120, -7, 35]),
        (["(120)", "（7）", "35"], [-120, -7, 35]),
        (["(0.5)", "( 12 )", "(1,200)", "1"], [-0.5, -12.0, -1200.0, 1.0]),
        (["(0,5)", "(1 200)", "3"], [-0.5, -1200.0, 3.0]),
        (["(2.5%)", "(4)%", "5%-", "1%"], [-0.025, -0.04, -0.05, 0.01]),
        (["3,50- €", "4 €-", "(5) €"], [-3.5, -4.0, -5.0]),
        (["12,-", "1.200,– €", "3,50"], [12.0, 1200.0, 3.5]),
        (["–3", "- 4", "‑5"], [-3, -4, -5]),
        (["١٢٫٥", "۳"], [12.5, 3.0]),
        (["$1.5M", "$20K", "($2B)", "$7"], [1.5e6, 2e4, -2e9, 7.0]),
        ([*ELEVEN_NUMERALS, "1.5k"], [*map(float, range(11)), 1500.0]),
        ([*ELEVEN_NUMERALS, "1-", "(2)"], [*range(11), -1, -2]),
        (["(1,200.00)", "(3.50)", "7.25-"], [-1200.0, -3.5, -7.25]),
        (["£1.5m", "(£2m)", "£30k"], [1.5e6, -2e6, 3e4]),
        (["1.5M$", "2M$"], [1.5, 2.0]),
        (["3,50 €", "4 €"], [3.5, 4.0]),
        ([f"{n}-" for n in range(101, 990, 17)], [*range(-101, -990, -17)]),
        ([f"{n:,}-" for n in range(999_901, 1_000_100, 7)], [*range(-999_901, -1_000_100, -7)]),
        (["500", *(f"{n}-" for n in range(101, 990, 17))], [500, *range(-101, -990, -17)]),
        (["9007199254740993"], [9007199254740993]),
    ],
)
def test_parses_formatted_numbers(texts, numbers):
    column = parse_texts(texts)
    assert column.equals(pl.Series("x", numbers), check_dtypes=True, check_names=True)


@pytest.mark.parametrize(
    "texts",
    [
        [None],
        ["2", "3", "4", "5more"],
        ["007", *ELEVEN_NUMERALS],
        ["12345678901234567890", "12345678901234567891"],
        ["2024-01-31", "31.01.2024"],
        ["inf", "sup"],
        ["10²"],
        ["1", "1-", "2", "2-"],
        [f"{n}{sign}" for n in range(1, 7) for sign in ("", "-")],
        [f"{n}{sign}" for n in range(1, 16) for sign in ("+", "", "-")],
        ["(1)", "(2)", "3"],
        ["(101)", "(205)"],
        [f"({n})" for n in range(1, 30)],
        [f"({n})" for n in range(1990, 2020)],
        [f"({n},{n + 1})" for n in range(20)],
        ["4K", "8K"],
        ["１Ｋ", "２Ｋ"],
        ["3-", "5", "12", "7"],
        ["100-", "200", "300"],
        ["$100-", "$200-"],
        ["10%-", "20%-"],
        ["0", *(f"{n}－" for n in range(5, 90, 5))],
        [*(f"{n}-" for n in range(1000, 15000, 1000)), "500", "15000+"],
        [f"{n}-" for n in range(150, 190, 2)],
        [f"{n}-" for n in (0, 1, *range(5, 125, 5))],
        [f"{n}{'-' * (n % 2)}" for n in range(1950, 2020)],
        [f"({n})" for n in range(201, 990, 7)],
        [f"({n})" if n % 2 else str(n) for n in range(201, 990, 7)],
        [f"({n})" for n in range(1, 990, 7)],
        [f"(0.{n})" for n in range(101, 130)],
        [f"({n},{n + 1})" for n in range(100, 130)],
        [f"{n}{letter}" for n in range(1, 15) for letter in "KM"],
        [f"{n}{letter}" for n in range(1, 8) for letter in "JKLM"],
        [*(f"{n}M" for n in range(18, 40)), "28F"],
        [f"{n / 2:g}M" for n in range(12, 28)],
        [f"{n / 2:g} {width}" for n in range(8, 32) for width in "MW"],
        [*(f"{n}s" for n in range(1900, 2030, 10)), "earlier"],
        [*(f"{n}m" for n in range(100, 1300, 100)), "5K"],
        [f"{n}{unit}" for n in range(1, 15) for unit in ("ms", "m")],
        [f"{n}{suffix}" for n in range(1, 15) for suffix in ("", "+")],
        [f"CAD{n}" for n in range(100, 130)],
        [f"{n}{seat}" for n in range(1, 31) for seat in "ABCHKL"],
        [f"1.{n} {engine}" for n in range(10) for engine in ("TDI", "TSI")],
        ["0.5-1.5", "1.5-"],
        ["1 day", "2 day"],
        [f"{n}A" for n in ELEVEN_NUMERALS],
        ["1st", "2nd", *(f"{n}th" for n in range(4, 20))],
        [*ELEVEN_NUMERALS, *(f"PC {n}" for n in ELEVEN_NUMERALS)],
    ],
)
def test_returns_none_for_labels(texts):
    assert parse_texts(texts) is None


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([*ELEVEN_NUMERALS, None, "ten"], "entry 12: 'ten' is not a number, but 11 other"),
        (["1", "-inf"], "entry 1: '-inf' is infinite"),
        (["1", "1e999"], "entry 1: '1e999' is too large"),
        (["12", "1,234"], "entry 1: '1,234' may mean 1234 or 1.234"),
        (["1.5", "2,5"], "entry 1: '2,5' and '1.5' have different decimal marks"),
        (["5%", "6"], "entry 1: '6' is not in the same unit as '5%'"),
        ([f"{n} {'CR' if n % 2 else 'DR'}" for n in range(12)], "'0 DR' is a credit or debit"),
        ([f"{n}.5{'万' if n % 2 else '亿'}" for n in range(30)], "'1.5万' is not in the same unit"),
        ([*ELEVEN_NUMERALS, *(f"<0.{n}" for n in range(20))], "'<0.0' is not a number, but 11"),
        ([*(f"{n}-" for n in range(100, 130)), "5", "ten"], "'ten' is not a number, but 31"),
        ([*map(str, range(19, 40)), "18-"], "'18-' is not a number, but 21"),
        ([*(f"{n}cm" for n in range(150, 170)), "2m"], "'2m' is not a number, but 20"),
        ([*(f"{n}k" for n in range(20, 40)), "5m"], "'5m' is not in the same unit as '20k'"),
        ([f"{n / 20}M" for n in range(1, 15)], r"'0.05M' may mean 50000, or 0.05 in the unit M"),
        ([*ELEVEN_NUMERALS, "1.25M"], "entry 11: '1.25M' may mean 1250000, or 1.25 in the unit M"),
        (["0", *(f"{n}.15K" for n in range(273, 290))], "or 273.15 in the unit K"),
        (["$5", "€6"], "entry 1: '€6' is not in the same unit"),
        ([*ELEVEN_NUMERALS, "3 kg"], "entry 11: '3 kg' is not in the same unit"),
    ],
)
def test_rejects_ambiguous_numbers(texts, message):
    with pytest.raises(InputError, match=message):
        parse_texts(texts)


def test_applies_explicit_decimal_mark():
    assert parse_texts(["1,234"], decimal=",").to_list() == [1.234]
    assert parse_texts(["1,234"], decimal=".").to_list() == [1234]
    assert parse_texts(["1.234"], decimal=",").to_list() == [1234]
    with pytest.raises(InputError, match=r"'0\.5' is not a number where the decimal mark is ','"):
        parse_texts(["0.5"], decimal=",")


def test_drops_common_unit_with_warning():
    with pytest.warns(BayeskitWarning, match="entry 0: '0 kg' and the rest were read as numbers"):
        assert parse_texts([f"{n} kg" for n in ELEVEN_NUMERALS]).to_list() == list(range(11))


@pytest.mark.parametrize(
    "template",
    ["{} km/h", "{}元/月", "{} m2", "{}g", "{} sq ft", "EUR {}", "Rs. {}", "{} CR", "${}bn"],
)
def test_reads_numbers_with_other_units(template):
    with pytest.warns(BayeskitWarning, match="without their unit"):
        assert parse_texts([*map(template.format, range(11))]).to_list() == list(range(11))


def test_warns_about_uppercase_multipliers():
    with pytest.warns(BayeskitWarning, match="'1.2K' and the rest were read with K as thousands"):
        numbers = parse_texts([*ELEVEN_NUMERALS, "1.2K", "3M"])
    assert numbers.to_list() == [*range(11), 1200, 3_000_000]


@pytest.mark.filterwarnings("ignore:.*K as thousands")
@pytest.mark.parametrize(
    ("text", "suffix", "scale"), [("950", "K", 1e3), ("950k", "M", 1e6), ("950000", "M", 1e6)]
)
def test_reads_multipliers_beside_another_scale(text, suffix, scale):
    numbers = parse_texts([text, *(f"{n}.25{suffix}" for n in range(12))])
    assert numbers.to_list()[1:] == [(n + 0.25) * scale for n in range(12)]


@pytest.mark.filterwarnings("ignore:.*K as thousands")
def test_reads_chunks_that_have_only_one_multiplier(tmp_path, chunked):
    views = [f"{n}.25{suffix}" for suffix in "MK" for n in range(100)]
    pl.DataFrame({"views": views, "y": [*"ab"] * 100}).write_csv(path := tmp_path / "train.csv")
    expected = bk.NaiveBayes().fit(bk.read_table(path), "y").means_["views"]
    chunked(300)
    for data in (bk.scan_table(path), pl.scan_csv(path)):
        assert bk.NaiveBayes().fit(data, "y").means_["views"] == pytest.approx(expected)


def test_rejects_ambiguous_point_after_currency_code():
    with pytest.raises(InputError, match=r"'Rp 5\.000' may mean 5\.000 or 5000"):
        parse_texts([f"Rp {n}.000" for n in range(5, 20)])


@pytest.mark.filterwarnings("ignore:.*without their unit")
@pytest.mark.parametrize("template", ["{}k", "${}M", "{}s", "{} km/h"])
def test_model_of_labels_predicts_from_the_parsed_numbers(read, template):
    content = "x,y\n" + "".join(f"{template.format(n)},{'ab'[n % 2]}\n" for n in range(1, 13))
    labels = read(content, labels=["x"])
    model = bk.NaiveBayes(categorical=["x"]).fit(labels, "y")
    assert read(content)["x"].dtype.is_numeric()
    assert model.predict_proba(read(content)) == pytest.approx(model.predict_proba(labels))


def test_treats_plural_as_the_same_unit():
    with pytest.warns(BayeskitWarning, match="without their unit"):
        numbers = parse_texts(["1 year", *(f"{n} years" for n in range(2, 13))])
    assert numbers.to_list() == list(range(1, 13))


@pytest.mark.slow
@pytest.mark.parametrize("template", ["{}-", "({})"])
def test_accounting_negatives_train_and_predict_as_signed_numbers(tmp_path, chunked, template):
    amounts = [*range(-150, 50)]  # sorted, so that some chunks have only negatives
    clean = pl.DataFrame({"amount": amounts, "y": ["ab"[n % 3 == 0 or n > 0] for n in amounts]})
    spelled = clean.with_columns(
        amount=pl.Series([template.format(-n) if n < 0 else str(n) for n in amounts])
    )
    spelled.write_csv(path := tmp_path / "train.csv")
    expected = bk.NaiveBayes().fit(clean, "y").predict_proba(clean)
    chunked(60)
    for data in (spelled, bk.read_table(path), bk.scan_table(path)):
        model = bk.NaiveBayes().fit(data, "y")
        assert model.predict_proba(spelled) == pytest.approx(expected)
    spelled[138].write_csv(path)
    assert model.predict_proba(bk.read_table(path))[0] == pytest.approx(expected[138])


def test_parses_required_numbers():
    assert parse_texts(["007", "8"], required=True).to_list() == [7, 8]
    assert parse_texts([None], required=True).dtype == pl.Float64
    with pytest.raises(InputError, match=r"entry 1: 'x' is not a number$"):
        parse_texts(["1", "x", "y"], required=True)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_round_trips_floats(numbers):
    assert parse_texts([*map(repr, numbers)]).to_list() == numbers
    assert (
        parse_texts([repr(n).replace(".", ",") for n in numbers], decimal=",").to_list() == numbers
    )

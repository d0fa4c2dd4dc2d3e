"""The page's JSON routes and static files, without a browser."""

import gzip
import io
import json
import math
import re
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeskit as bk
from bayeskit.server.page import STATIC_DIRECTORY
from bayeskit.server.page.bodies import Finding
from bayeskit.server.page.conflicts import find_conflict
from tests.server.clients import create_client


def create_finding(variable, value, kind="given"):
    return {"variable": variable, "kind": kind, "value": value}


def request_centers(post, variable_count, status=200):
    sizes = {"widths": [150] * variable_count, "heights": [60] * variable_count}
    layout = post("layout", {"variables": [*range(variable_count)], **sizes}, status)
    return np.array(layout["centers"])


def count_overlaps(centers):
    return sum((abs(a - b) < [150, 60]).all() for a, b in combinations(centers, 2))


def encode_upload(content, **options):
    return json.dumps(options).encode() + b"\n" + content


@given(st.lists(st.sets(st.integers(0, 11), min_size=1), min_size=1, max_size=4))
def test_conflict_is_impossible_and_minimal(conflicts):
    def is_impossible(findings):
        return any(conflict <= {finding.variable for finding in findings} for conflict in conflicts)

    found = find_conflict([Finding(**create_finding(v, 0)) for v in range(12)], is_impossible)
    assert is_impossible(found)
    assert not any(map(is_impossible, combinations(found, len(found) - 1)))


def test_conflict_includes_only_the_interventions_that_cause_it(connect, clinic):
    findings = [create_finding(1, 0, "do"), create_finding(2, 0, "do"), create_finding(6, 0)]
    findings.append(create_finding(4, [0, 1], "soft"))
    assert connect(clinic)("posteriors", {"findings": findings}) == {"conflict": [2, 4]}


def test_explanation_has_its_posterior_probability_under_a_likelihood(connect, clinic):
    findings = [create_finding(6, 0), create_finding(5, [3, 0.5], "soft")]
    explanation = connect(clinic)("explanation", {"findings": findings})
    unobserved = [*clinic.states][:6]
    joint = clinic.query(unobserved, {"dysp": "yes", "xray": {"yes": 3, "no": 0.5}})
    assert tuple(["yes", "no"][item["state"]] for item in explanation["states"]) == joint.mode
    assert math.exp(explanation["logProbability"]) == pytest.approx(joint[joint.mode])


def test_target_loss_reads_the_evidence_or_reports_its_absence(connect, plant):
    post = connect(plant, loss={"replace": "2*light", "keep": {"intact": 0, "defect": 10}})
    body = {"variable": 0, "state": 0}
    assert "'light'" in post("target", body)["lossError"]
    decision = post("target", body | {"findings": [create_finding(2, 0.3)]})["decision"]
    risks = [0.6, 10 * plant.query("filter", {"light": 0.3})["defect"]]
    assert (decision["risks"], decision["index"]) == (pytest.approx(risks), np.argmin(risks))


def test_large_table_is_paged_and_filtered(connect):
    parents = [f"p{index}" for index in range(10)]
    table = np.random.default_rng(0).dirichlet([1, 1], [2] * 10)
    tables = dict.fromkeys(parents, (0.5, 0.5)) | {"child": table}
    post = connect(bk.Network(dict.fromkeys(tables, ("a", "b")), {"child": parents}, tables))
    page = post("table", {"variable": 10, "offset": 1000})
    assert page["rowCount"] == 1024
    assert np.allclose([row["values"] for row in page["rows"]], table.reshape(-1, 2)[1000:])
    page = post("table", {"variable": 10, "parent_states": [1, None] * 5})
    assert np.allclose(
        [row["values"] for row in page["rows"]], table[1, :, 1, :, 1, :, 1, :, 1].reshape(-1, 2)
    )
    assert page["rows"][1]["states"] == [1, 0, 1, 0, 1, 0, 1, 0, 1, 1]


def test_noisy_table_lists_links_without_expanding_them(connect):
    links = {f"cause{index}": (index + 1) / 100 for index in range(80)}
    tables = dict.fromkeys(links, (0.9, 0.1)) | {"fever": bk.NoisyOr(links, leak=0.001)}
    network = bk.Network(dict.fromkeys(tables, ("no", "yes")), {"fever": [*links]}, tables)
    rows = connect(network)("table", {"variable": 80})["rows"]
    assert [row["values"][1] for row in rows] == pytest.approx([*links.values(), 0.001])
    assert [rows[2]["cause"], rows[-1]["cause"]] == [{"variable": 2, "state": 1}, None]


def test_gaussian_and_utility_tables_hold_their_parameters(connect, plant, wildcatter):
    post = connect(plant)
    assert [row["values"] for row in post("table", {"variable": 1})["rows"]] == [
        [3, 0.2],
        [6.5, 0.5],
    ]
    assert post("table", {"variable": 2})["rows"] == [{"states": [], "values": [3, -0.5, 0.25]}]
    rows = connect(wildcatter)("table", {"variable": 5})["rows"]
    assert [row["values"] for row in rows] == [[-70], [50], [200], [0], [0], [0]]


@pytest.mark.slow
@pytest.mark.parametrize("variable_count", [1, 90, 260])
def test_automatic_layout_has_no_overlaps(connect, create_tree, variable_count):
    centers = request_centers(connect(create_tree(variable_count)), variable_count)
    assert count_overlaps(centers) == 0
    assert np.ptp(centers, axis=0).max() <= 400 * math.sqrt(variable_count)


def test_layout_of_unconnected_variables_has_no_overlaps(connect):
    tables = {f"v{index}": [0.5, 0.5] for index in range(260)}
    network = bk.Network(dict.fromkeys(tables, ("a", "b")), {}, tables)
    assert count_overlaps(request_centers(connect(network), 260)) == 0


def test_dense_graph_is_laid_out_without_graphviz(connect, monkeypatch):
    causes = dict.fromkeys((f"cause{index}" for index in range(23)), 0.1)
    effects = {f"effect{index}": bk.NoisyOr(causes) for index in range(23)}
    tables = dict.fromkeys(causes, (0.9, 0.1)) | effects
    parents = {name: [*causes] for name in effects}
    network = bk.Network(dict.fromkeys(tables, ("no", "yes")), parents, tables)
    monkeypatch.setattr("bayeskit.server.page.layout.compute_layout", None)
    assert count_overlaps(request_centers(connect(network), 46)) == 0


def test_layout_keeps_the_arrangement_of_the_file(connect, create_tree):
    positions = np.array([[40, 90], [0, 10], [25, 30], [70, 0]])
    nodes = {f"v{v}": bk.NodeMetadata(position=tuple(xy)) for v, xy in enumerate(positions)}
    centers = request_centers(
        connect(create_tree(4).replace_metadata(bk.NetworkMetadata(variables=nodes))), 4
    )
    assert count_overlaps(centers) == 0
    assert (centers.argsort(axis=0) == positions.argsort(axis=0)).all()


def test_rejects_invalid_network_bodies(connect, clinic):
    post = connect(clinic)
    cases = [
        ("posteriors", [], "must be an object"),
        ("posteriors", {"findings": [create_finding(7, 0)]}, "below 7"),
        ("posteriors", {"findings": [create_finding(0, -1)]}, "no state at index -1"),
        ("posteriors", {"findings": [create_finding(0, 0.5, "do")]}, "no state at index 0.5"),
        ("posteriors", {"findings": [create_finding(0, [1], "soft")]}, "2 numbers"),
        ("posteriors", {"findings": [create_finding(0, [1, -1], "soft")]}, "0 or more"),
        ("posteriors", {"findings": [create_finding(0, 0), create_finding(0, 1, "do")]}, "twice"),
        ("explanation", {"findings": [create_finding(0, [0, 0], "soft")]}, "probability 0"),
        ("target", {"variable": 0, "state": 2}, "no state at index 2"),
        ("table", {"variable": 2, "parent_states": [0, 0]}, "parent_states"),
        ("table", {"variable": 2, "parent_states": [2]}, "no state at index 2"),
        ("layout", {"variables": [0, 0], "widths": [9, 9], "heights": [9, 9]}, "distinct"),
        ("layout", {"variables": [9], "widths": [9], "heights": [9]}, "below 7"),
    ]
    for route, body, message in cases:
        assert message in post(route, body, 422)["detail"]


def test_unusable_loss_is_reported_beside_the_posterior(connect, lender):
    post = connect(lender)
    for cells, message in [(["1"], "2 classes"), (["", "1"], "blank"), (["2*", "1"], "arithmetic")]:
        result = post("prediction", {"loss": [{"action": "lend", "cells": cells}]})
        assert message in result["lossError"]
        assert sum(result["probabilities"]) == pytest.approx(1)
    assert "loss" in post("prediction", {"loss": "loss.csv"}, 422)["detail"]


def test_upload_obeys_the_limits(connect, lender, loans):
    post = connect(lender, limits={"max_rows": 10})
    assert post("upload", encode_upload(loans[:10].write_csv().encode()))["rowCount"] == 10
    assert post("upload", encode_upload(loans[:0].write_csv().encode()))["rowCount"] == 0
    assert (
        "max_rows" in post("upload", encode_upload(loans[:11].write_csv().encode()), 413)["detail"]
    )
    assert "a.csv" in post("upload", encode_upload(b"", name="a.csv"), 422)["detail"]


def test_upload_is_rejected_before_it_expands_beyond_the_limits(connect, lender, loans):
    post = connect(lender, limits={"max_table_bytes": 50_000, "max_rows": 100})
    small_table, large_table = loans[:5], loans[:60].with_columns(note=pl.lit("a" * 1000))

    def write_file(write):
        write(buffer := io.BytesIO())
        return buffer.getvalue()

    def encode_files(table):
        categorical = table.with_columns(pl.col(pl.String).cast(pl.Categorical))
        writers = [table.write_parquet, categorical.write_ipc]
        return [gzip.compress(write_file(table.write_csv)), *map(write_file, writers)]

    for content in encode_files(small_table):
        assert post("upload", encode_upload(content, name="../*.csv"))["rowCount"] == 5
    workbook = write_file(pl.DataFrame({"age": range(3000)}).write_excel)
    for content in [*encode_files(large_table), workbook, gzip.compress(workbook)]:
        assert "max_table_bytes" in post("upload", encode_upload(content), 413)["detail"]
    # The reader would reject the lists, so this error shows that no row was read.
    lists = write_file(pl.DataFrame({"age": [[1]] * 101}).write_parquet)
    assert "max_rows" in post("upload", encode_upload(lists), 413)["detail"]
    nested = gzip.compress(encode_files(small_table)[0])
    assert "twice" in post("upload", encode_upload(nested), 422)["detail"]
    for content in [*encode_files(small_table), workbook]:
        post("upload", encode_upload(content[:-30]), 422)


def test_mixture_gives_the_posterior_of_its_clusters(connect):
    melons = bk.read_example("watermelon4.0")
    mixture = bk.GaussianMixture(2, random_state=0).fit(melons)
    cells = {name: str(value) for name, value in melons.row(0, named=True).items()}
    result = connect(mixture)("prediction", {"cells": cells})
    assert result["probabilities"] == pytest.approx(mixture.predict_proba(melons[:1])[0])


def test_serves_only_its_static_files(clinic):
    client = create_client(clinic)
    assert client.get("/static/main.js").headers["content-type"].startswith("text/javascript")
    for name in ["absent.js", "network", "..%2F__init__.py"]:
        assert client.get(f"/static/{name}").status_code == 404


def test_every_message_has_a_chinese_translation_with_its_placeholders():
    sources = "".join(path.read_text("utf-8") for path in STATIC_DIRECTORY.rglob("*.js"))
    catalog = (STATIC_DIRECTORY / "messages_zh.js").read_text("utf-8")
    entries = re.findall(r'^  "?([^"\n]+?)"?:\s+"(.+)",$', catalog, re.MULTILINE)
    assert {*dict(entries)} == {*re.findall(r'translate\(\s*"([^"]+)"', sources)}
    for pair in entries:
        english, chinese = (sorted(re.findall(r"\{\w+\}", text)) for text in pair)
        assert english == chinese

"""The package's modules form no import cycle, and import only at module level."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import bayeskit as bk

ROOT = Path(bk.__file__).parent


@pytest.fixture(scope="module")
def statements():
    """The statements of each module, at any depth."""
    paths = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path
        for path in ROOT.rglob("*.py")
    }
    return {
        name.removesuffix(".__init__"): [*walk_statements(ast.parse(path.read_bytes()))]
        for name, path in paths.items()
    }


def walk_statements(node):
    """Yield the descendants of `node`, except expressions, which contain no statement."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from walk_statements(child)


@pytest.mark.slow
@pytest.mark.slow
def test_modules_form_no_cycle(statements):
    def list_imported_modules(nodes):
        for node in nodes:
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    yield submodule if submodule in statements else node.module

    graph = {
        name: {*list_imported_modules(nodes)} & statements.keys()
        for name, nodes in statements.items()
    }
    assert len([*TopologicalSorter(graph).static_order()]) == len(statements)


@pytest.mark.slow
def test_no_function_imports_a_module(statements):
    offenders = [
        f"{name}.{function.name}"
        for name, nodes in statements.items()
        for function in nodes
        if isinstance(function, ast.FunctionDef)
        and any(isinstance(node, ast.Import | ast.ImportFrom) for node in walk_statements(function))
    ]
    assert offenders == []

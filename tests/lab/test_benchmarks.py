"""The benchmarks are too slow to run here, but a renamed function should not break one unseen."""

import ast

import pytest
from helpers import ROOT

from mibes_cli import PACKAGES


@pytest.mark.parametrize("script", sorted((ROOT / "benchmarks").rglob("*.py")), ids=lambda path: path.name)
def test_what_a_benchmark_imports_from_mibes_exists(script):
    for statement in ast.walk(ast.parse(script.read_text())):
        if isinstance(statement, ast.ImportFrom) and statement.module.split(".")[0] in (*PACKAGES, "rigs"):
            names = [alias.name for alias in statement.names]
            module = __import__(statement.module, fromlist=names)
            assert [name for name in names if not hasattr(module, name)] == []

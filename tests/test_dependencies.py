"""pyproject.toml declares what the source imports, and nothing else."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support import ROOT

# Several packages share the folder `google`.
SHARED = {"google.protobuf": "protobuf", "google.rpc": "googleapis-common-protos"}
# Pulumi's Python host runs it.
NEVER_IMPORTED = {"pip"}


def normal(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def imported_modules():
    for file in (ROOT / "sovereign").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_dependencies_are_what_the_source_imports():
    installed = packages_distributions()
    imported = set()
    for parts in (module.split(".") for module in imported_modules()):
        if parts[0] not in (*sys.stdlib_module_names, "sovereign"):
            imported.add(SHARED.get(".".join(parts[:2])) or normal(installed[parts[0]][0]))
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {normal(re.match(r"[\w.-]+", line)[0]) for line in declared} == imported | NEVER_IMPORTED

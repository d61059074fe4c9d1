"""The public API is what `sovereign` and `sovereign.testing` declare, and the manual shows nothing else."""

import ast
import importlib
import re

import pytest

from tests.support import MANUAL, ROOT, blocks

PUBLIC = ("sovereign", "sovereign.testing")
# These pages are for contributors, and name the modules that a change goes into.
INTERNAL = ("architecture.md", "sandbox-internals.md")
PAGES = [page for page in MANUAL if page.name not in INTERNAL]
TEXT = "\n".join(re.sub(r"<!--.*?-->", "", page.read_text()) for page in PAGES)


def declared():
    return {f"{module}.{name}" for module in PUBLIC for name in importlib.import_module(module).__all__}


def imports(code):
    found = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.ImportFrom))
    return {f"{node.module}.{each.name}" for node in found for each in node.names}


def test_the_manual_uses_only_declared_names():
    used = {name for page in PAGES for code in blocks(page, "python") for name in imports(code)}
    used |= set(re.findall(r"`(sovereign(?:\.\w+)+)[`(]", TEXT)) - {"sovereign.json", *PUBLIC}
    ours = {name for name in used if name.startswith("sovereign.")}
    assert "sovereign.Sovereign" in ours and ours <= declared()


@pytest.mark.parametrize("name", sorted(declared()))
def test_each_declared_name_exists_and_is_in_the_manual(name):
    module, _, short = name.rpartition(".")
    assert getattr(importlib.import_module(module), short)
    assert re.search(rf"`(sovereign\.)?(testing\.)?{short}[`(]", TEXT)


def test_each_attribute_of_a_sovereign_in_the_manual_exists():
    from sovereign import Sovereign

    table = (ROOT / "docs/library.md").read_text().partition("| Attribute |")[2].partition("\n\n")[0]
    shown = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[1])}
    assert shown and shown <= {*Sovereign.__annotations__, *vars(Sovereign)}


def test_no_test_file_is_imported():
    files = (file for file in (ROOT / "tests").rglob("*.py") if "released" not in file.parts)
    assert [name for file in files for name in imports(file.read_text()) if ".test_" in name] == []

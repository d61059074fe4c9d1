"""The docs say what the code does."""

import re

import pytest

from sovereign import pins, plan
from sovereign.plan import diagram
from tests.support import MANUAL, PAGES, ROOT

PINNED = {
    value.removeprefix("v") for name, value in vars(pins).items() if name.isupper() and isinstance(value, str)
}
PINNED |= {
    *pins.FLUX_OF_CHART.values(),
    *(spec.split("==")[1] for specs in pins.PROGRAMS.values() for spec in specs),
}
VERSION = re.compile(r"(?<![\d.])v?([0-3]\.\d+\.\d+(?:\+k3s\d+)?)(?!\.?\d)")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*MANUAL, *sorted(ROOT.glob("stacks/Pulumi.*.yaml"))], ids=lambda page: page.name
)
def test_every_version_named_is_a_pin(page):
    assert set(VERSION.findall(page.read_text())) - PINNED == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), anchor


def test_every_runbook_section_that_a_message_names_exists():
    source = "".join(file.read_text() for file in ROOT.glob("sovereign/**/*.py"))
    named = set(re.findall(r"'([A-Z][^'\n]+)' in the runbook", source))
    headings = set(re.findall(r"^## (.*)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE))
    assert len(named) > 5 and named <= headings


def test_the_readme_shows_the_examples_diagram_and_a_stack_file_that_gives_it(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    (tmp_path / "Pulumi.readme.yaml").write_text(blocks["yaml"])
    for file in (tmp_path / "Pulumi.readme.yaml", ROOT / "stacks/Pulumi.three-regions.yaml"):
        assert diagram.mermaid(plan.load(file)).strip() == blocks["mermaid"].strip()

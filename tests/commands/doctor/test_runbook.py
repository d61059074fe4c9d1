import re

from sovereign.commands.doctor.report import RUNBOOK, Section
from tests.support import ROOT


def test_every_link_leads_to_a_heading_of_the_runbook():
    text = re.sub(r"(?ms)^```.*?^```", "", (ROOT / RUNBOOK).read_text())
    headings = re.findall(r"(?m)^#+ (.+)$", text)
    anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    assert {section.link for section in Section} - {f"{RUNBOOK}#{anchor}" for anchor in anchors} == set()

"""`sovereign check`: builds a GitOps repository as each region's Flux will, and says what will break."""

from sovereign.fluxcheck.engine import check
from sovereign.fluxcheck.given import GivenVariables
from sovereign.fluxcheck.model import RULES, ClusterInputs, Report
from sovereign.fluxcheck.stack import check_plan

__all__ = ["RULES", "ClusterInputs", "GivenVariables", "Report", "check", "check_plan"]

"""What the operator wrote: frozen models that refuse unknown keys."""

from sovereign.config.models import RegionStackConfig, SovereignConfig
from sovereign.config.regions import RegionConfig
from sovereign.config.secret import Secret

__all__ = ["RegionConfig", "RegionStackConfig", "Secret", "SovereignConfig"]

"""Settings, from flags, then arguments, then WAKEFUL_* variables, then wakeful.toml."""

from wakeful.settings.field_types import without_password
from wakeful.settings.routes import Route
from wakeful.settings.sources import Settings, flags, load_settings, needing_extra

__all__ = ["Route", "Settings", "flags", "load_settings", "needing_extra", "without_password"]

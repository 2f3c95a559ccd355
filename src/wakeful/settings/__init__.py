"""Settings, from flags, then arguments, then WAKEFUL_* variables, then wakeful.toml."""

from wakeful.settings.routes import Route
from wakeful.settings.sources import Settings, flags, load_settings, needing_extra
from wakeful.settings.urls import without_password

__all__ = ["Route", "Settings", "flags", "load_settings", "needing_extra", "without_password"]

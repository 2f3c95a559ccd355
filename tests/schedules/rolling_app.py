"""The app of the workers that are killed."""

from wakeful import Registry

registry = Registry()
registry.service("work")(lambda call: None)

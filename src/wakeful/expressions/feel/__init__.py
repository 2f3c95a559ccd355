"""FEEL, as Camunda 8 evaluates it."""

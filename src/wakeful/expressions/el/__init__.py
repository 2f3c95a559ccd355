"""The Unified Expression Language, as jBPM and Camunda 7 use it."""

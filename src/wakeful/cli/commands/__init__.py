"""The commands, by subject. Each calls the engine's operations, and prints through `output`."""

"""The service bus: calls that leave the program, and messages that come in."""

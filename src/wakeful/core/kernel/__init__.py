"""One step of one instance: its tokens, variables and expressions."""

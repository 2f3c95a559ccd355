"""The resume job: a frozen selection, cut into blocks that any worker takes from the bus."""

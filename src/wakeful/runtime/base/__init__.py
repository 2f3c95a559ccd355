"""What the group commit and the worker share."""

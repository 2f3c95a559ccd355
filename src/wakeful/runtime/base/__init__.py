"""What the step loop and the worker share."""

"""What is stored of an instance, and what a step asks the store to do."""

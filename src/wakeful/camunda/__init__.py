"""Work that is done from outside, as Camunda 7's clients do it: calls under a lock, and messages by correlation."""

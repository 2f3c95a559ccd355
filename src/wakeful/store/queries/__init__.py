"""The SQL that both databases run, by table."""

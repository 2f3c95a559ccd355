"""A resume is a fixed selection, cut into batches that any worker takes from the bus. The API calls them blocks."""

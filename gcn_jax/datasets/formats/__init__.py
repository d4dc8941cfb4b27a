"""One reader for each format in which graphs are stored."""

"""Users' tables of nodes and edges, read and written by DuckDB."""

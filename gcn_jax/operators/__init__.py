"""Sparse matrices that act on node features by message passing."""

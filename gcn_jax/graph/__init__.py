"""Building, checking, batching and padding `jraph.GraphsTuple`s."""

"""One file for each way to get through a part of the data. `gcn_jax.training.loader` has their protocols."""

"""Vectorised, threaded CPU kernels, compiled by LLVM for the widths at hand."""

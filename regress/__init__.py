"""Hit rates, compiler-bump gates and bisection for GPU kernels that fail only sometimes.

The public modules are `regress.api`, `regress.extending` and `regress.testing`. All others may change.
"""

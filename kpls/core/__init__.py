"""The training data, and the protocol between methods and inference.

A `Design` holds the work that depends on X alone. Given y it returns a `Path`: fits of increasing
complexity, each with its Jacobians. Inference uses nothing else.

Jacobians are taken with respect to √w·y, where w are the precision weights. The noise of √w·y has
constant variance, so inference never sees the weights. `MatrixPath` makes that conversion.
"""

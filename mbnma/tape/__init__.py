"""Fast values and gradients of any function written over the array namespace, with nothing to compile.

Tracing the function records its array operations on a tape. One small numba kernel, the same for every
model and cached on disk, plays a tape forwards for values and backwards for the gradient.
"""

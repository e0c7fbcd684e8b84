"""The compiled loops behind the CPU path.

Kernels allocate nothing and hold no state. Those that run on several threads take the range of
their work as the first two arguments, and no result depends on how that range is cut.
"""

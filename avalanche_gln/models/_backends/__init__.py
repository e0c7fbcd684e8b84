"""Where weights live and what multiplies them: compiled kernels, or PyTorch on any device."""

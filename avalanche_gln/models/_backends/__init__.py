"""Where weights live and what multiplies them: compiled kernels, PyTorch or Triton."""

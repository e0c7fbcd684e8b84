"""The backend of fused Triton kernels. Its modules import Triton, so only `choice` imports them."""

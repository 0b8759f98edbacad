"""Kernels for sliding windows and recurrent state (appendix 35)."""

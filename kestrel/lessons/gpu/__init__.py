"""The memories of a GPU: lesson kernels, access tracing, compile reports and NumPy models."""

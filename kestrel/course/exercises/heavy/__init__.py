"""The exercises that need PyTorch, numba, Triton or a tokenizer. Their days list them."""

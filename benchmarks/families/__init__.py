"""Models with windows, state or experts, beside llama.cpp."""

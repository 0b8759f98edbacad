"""The model: its settings, weights, tokenizer and forward pass."""

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

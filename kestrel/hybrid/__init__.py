"""Models whose layers do not all keep KV for every token (appendix 35)."""

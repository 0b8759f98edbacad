"""The builder's own words."""


def say(text: str) -> str:
    """A whole sentence or label, in the language of the edition. Fill its fields afterwards."""
    return text

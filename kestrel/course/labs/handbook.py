"""A long document for the demo and the chapters to ask questions about."""

from pathlib import Path

HANDBOOK = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")


def about_handbook(question: str) -> list[dict[str, str]]:
    """A conversation with the document first and the question last."""
    return [{"role": "user", "content": f"{HANDBOOK}\nAnswer in one sentence. {question}"}]

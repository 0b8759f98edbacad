"""Where a machine keeps what it has found out about the kernels (day 21)."""

import hashlib
from pathlib import Path

from huggingface_hub import constants


def verdict_path(folder: str, facts: object) -> Path:
    """The file's name changes with `facts`, and with any kernel's source."""
    key = hashlib.sha256(str(facts).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        key.update(source.read_bytes())
    return Path(constants.HF_ASSETS_CACHE, "kestrel", folder, f"{key.hexdigest()[:32]}.json")

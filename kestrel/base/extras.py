"""Say how to get PyTorch, which a plain installation leaves out (day 18)."""

from importlib.util import find_spec


def torch_obstacle() -> str | None:
    if find_spec("torch"):
        return None
    return 'PyTorch is not installed. It comes with the extra "kestrel-course[gpu]".'


def require_torch(what: str) -> None:
    if obstacle := torch_obstacle():
        raise ValueError(f"{what} cannot run. {obstacle}")

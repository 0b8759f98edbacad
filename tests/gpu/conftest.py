"""These tests run on a card, or in Triton's interpreter when TRITON_INTERPRET=1."""

import gc
import os
from contextlib import ExitStack

import pytest
import torch


@pytest.fixture(scope="session")
def device():
    if os.environ.get("TRITON_INTERPRET") == "1":
        pytest.importorskip("triton", reason="Triton has no wheel for this system")
        return "cpu"
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU, or TRITON_INTERPRET=1")
    return "cuda"


@pytest.fixture(scope="session")
def card(device):
    if device != "cuda":
        pytest.skip("needs a GPU")


@pytest.fixture(params=["float32", "float16", "bfloat16"])
def dtype(request, device):
    if request.param == "bfloat16" and (
        device == "cpu" or torch.cuda.get_device_capability()[0] < 8
    ):
        pytest.skip("bfloat16 needs an sm_80 GPU or newer")
    return request.param


@pytest.fixture
def pretend(device, monkeypatch):
    """Puts a stand-in for a T4 in place until the test ends. The first-use check is left out."""
    if device == "cuda":
        pytest.skip("the stand-in for a card needs Triton's interpreter")
    from pretend_card import Card

    monkeypatch.setattr("kestrel.kernels.first_use.faults", lambda kernels: {})
    with ExitStack() as stack:
        gc.freeze()  # an engine collects garbage as it starts and ends, which is then quick
        stack.callback(gc.unfreeze)
        yield lambda **how: stack.enter_context(Card(**how).installed(monkeypatch))

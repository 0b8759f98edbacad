import numpy as np
import pytest
import torch

pytest.importorskip("triton", reason="Triton has no wheel for this system")

from kestrel.lessons.gpu.cuda_c import MEMORIES, Module, texture
from kestrel.lessons.gpu.filters import filtered
from kestrel.lessons.gpu.softmax import online_softmax, unfused_softmax
from kestrel.lessons.gpu.strided import every_nth
from kestrel.lessons.gpu.tiled import product


@pytest.fixture
def random(device):
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator).to(device)


@pytest.fixture(scope="module")
def memories(card):
    return Module(MEMORIES.read_text())


@pytest.mark.parametrize("stride", [1, 2, 7])
def test_every_nth(random, stride):
    x = random(3001)
    assert torch.equal(every_nth(x, stride), x[::stride])


def test_product_at_ragged_sizes(random):
    a, b = random(70, 45), random(45, 33)
    torch.testing.assert_close(product(a, b, tile=32), a @ b, atol=1e-4, rtol=0)


def test_filter(random):
    x = random(300)
    torch.testing.assert_close(filtered(x, (0.5, -2.0), tile=128), 0.5 * x[:-1] - 2 * x[1:])


def test_softmax_with_large_and_masked_values(random):
    x = 50 * random(3, 700)
    x[0, :300] = -torch.inf
    torch.testing.assert_close(online_softmax(x, tile=256), x.softmax(1))
    torch.testing.assert_close(unfused_softmax(x), x.softmax(1))


@pytest.mark.parametrize("stride", [1, 32, 33])
def test_shared_reads(memories, stride):
    memories.launch("read_shared", 2, 64, out := torch.empty(128, device="cuda"), stride, 5)
    assert out.tolist() == [5 * stride * (thread % 32) for thread in range(128)]


def test_constant_reads(memories):
    memories.set_constant("table", np.arange(256, dtype=np.float32) ** 2)
    memories.launch("read_constant", 1, 32, out := torch.empty(32, device="cuda"), 4, 2)
    assert out.tolist() == [1, 5, 13, 25] * 8


def test_a_texture_interpolates(memories, random):
    image, out = random(16, 32), torch.empty(32, 64, device="cuda")
    with texture(image) as handle:
        memories.launch("read_texture", 32, 64, out, handle, 64, 2.0)
    right = torch.nn.functional.interpolate(image[None, None], scale_factor=2, mode="bilinear")
    torch.testing.assert_close(out, right[0, 0], atol=1e-5, rtol=0)

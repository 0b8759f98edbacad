"""What happens on a machine with a GPU, with stand-ins for PyTorch's view of the card."""

import gc
import itertools
import os
import sys
import sysconfig
import warnings
import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from support import bits, greedy, prompt
from typer.testing import CliRunner

from kestrel import Parts, devices
from kestrel.cli import app
from kestrel.course import demo
from kestrel.course.labs import gpu_lab
from kestrel.course.reader.sampling import Sampling
from kestrel.devices import choose_device, choose_kernels
from kestrel.engine.runner import Runner
from kestrel.engine.sampler import sample
from kestrel.kernels.triton import needs
from kestrel.kernels.triton.graphs import CudaGraphs
from kestrel.lessons.gpu.timing import gpu_seconds
from kestrel.parallel import group, leader


@pytest.fixture
def t4(monkeypatch):
    """A card that is ready, on this machine's real compiler and headers."""
    driver = pytest.importorskip("triton.backends.nvidia.driver", reason="Triton needs Linux")
    monkeypatch.setattr(driver, "libcuda_dirs", list)
    monkeypatch.setattr(needs, "driver_cuda", lambda: 13)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 5))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "The card")
    for name in ("CC", "CPATH", "C_INCLUDE_PATH"):
        monkeypatch.delenv(name, raising=False)
    devices._warn_once.cache_clear()


FAULTS = {
    "C compiler, and there is none": lambda patch: patch.setenv("PATH", ""),
    "CC='no-cc' is not a program": lambda patch: patch.setenv("CC", "no-cc"),
    "Python.h": lambda patch: patch.setattr(sysconfig, "get_paths", lambda _: {"include": "none"}),
    "Triton 3.6 or later is not installed": lambda patch: patch.setitem(
        sys.modules, "triton", None
    ),
    "TRITON_LIBCUDA_PATH": lambda patch: patch.setattr(
        "triton.backends.nvidia.driver.libcuda_dirs", Mock(side_effect=AssertionError)
    ),
    "The card is too old": lambda patch: patch.setattr(
        torch.cuda, "get_device_capability", lambda: (7, 0)
    ),
}


def test_a_ready_card_is_used(t4):
    assert [choose_device(device) for device in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]
    assert choose_device("auto", "cpu") == "cpu" and gpu_lab.has("gpu")


@pytest.mark.parametrize("cause", FAULTS)
def test_auto_warns_once_and_uses_the_cpu_but_cuda_is_refused(t4, monkeypatch, cause):
    FAULTS[cause](monkeypatch)
    with warnings.catch_warnings(record=True, action="always") as given:
        assert [choose_device(), choose_device()] == ["cpu", "cpu"]
    assert [cause in str(warning.message) for warning in given] == [True]
    for asked in ({"device": "cuda"}, {"kernels": "triton"}):
        with pytest.raises(ValueError, match=cause):
            choose_kernels(**asked)
    assert not gpu_lab.has("gpu")


def test_headers_count_wherever_the_compiler_finds_them(t4, monkeypatch):
    monkeypatch.setenv("CPATH", sysconfig.get_path("include"))
    FAULTS["Python.h"](monkeypatch)
    assert needs.gpu_obstacle() is None


def test_the_reference_kernels_need_no_compiler(t4, monkeypatch):
    monkeypatch.setenv("CC", "no-cc")
    assert choose_device("auto", "reference") == "cuda"


@pytest.mark.parametrize(
    ("driver", "said"),
    [(12, "runs CUDA 12, and this PyTorch needs CUDA 13. Install driver 580"), (13, "sees no GPU")],
)
def test_doctor_names_an_old_driver_and_checks_the_cpu(t4, monkeypatch, driver, said):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(needs, "driver_cuda", lambda: driver)
    monkeypatch.setattr("kestrel.kernels.check.errors", lambda k: {k.device: 0.0})
    first, _, check = CliRunner().invoke(app, ["doctor"]).stdout.splitlines()
    assert first.startswith("No GPU is used.") and said in first
    assert check.split()[0] == "cpu"


@pytest.fixture
def captures(monkeypatch):
    """The stream of each recording. As in PyTorch, new streams come in turn from a pool of 32."""
    numbers, streams = itertools.cycle(range(32)), []

    class Stream:
        def __init__(self, priority):
            self.cuda_stream, self.wait_stream = next(numbers), Mock()

    def graph(_, pool, stream, mode):
        streams.append(stream.cuda_stream)
        return nullcontext()

    stand_ins = {"Stream": Stream, "graph": graph, "CUDAGraph": Mock, "graph_pool_handle": Mock}
    stand_ins |= {"current_stream": Mock, "stream": nullcontext}
    stand_ins["Event"] = Mock(return_value=Mock(elapsed_time=lambda _: 1.0))
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    gc.collect()  # an earlier test's error may still hold a stream
    return streams


def test_no_two_live_recorders_share_a_stream(captures):
    engine = CudaGraphs()
    replay, other = engine(list), weakref.ref(engine(list).args[0])
    del engine
    for _ in range(70):
        gpu_seconds(list)
    assert captures[:2] == [0, 0] and set(captures[2:]) == set(range(1, 32))
    assert other() is not None  # freeing it would free the workspace that `replay` uses
    more = [CudaGraphs() for _ in range(31)]
    with pytest.raises(ValueError, match="At most 32"):
        CudaGraphs()
    del replay
    assert (CudaGraphs().stream.cuda_stream, len(more)) == (0, 31)


@pytest.mark.parametrize("was_on", [True, False])
@pytest.mark.parametrize("recorder", [lambda step: CudaGraphs()(step), gpu_seconds])
def test_no_garbage_is_collected_while_a_graph_is_recorded(monkeypatch, captures, recorder, was_on):
    collecting = []

    @contextmanager
    def graph(*_, **__):
        yield
        collecting.append(gc.isenabled())
        raise RuntimeError("The recording failed.")

    monkeypatch.setattr(torch.cuda, "graph", graph)
    gc.enable() if was_on else gc.disable()
    try:
        with pytest.raises(RuntimeError, match="recording failed"):
            recorder(lambda: None)
        assert (collecting, gc.isenabled()) == ([False], was_on)
    finally:
        gc.enable()


class OnACard:
    """Like a GPU's tensor, it gives NumPy nothing until it is copied."""

    def __init__(self, array):
        self.cpu = lambda: torch.tensor(array)

    def __array__(self, *_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")


@pytest.mark.parametrize("sampler", [sample, Sampling()], ids=["engine", "reader"])
def test_a_numpy_sampler_reads_a_cards_logits(make, alone, sampler):
    class CardRunner(Runner):
        def forward(self, spans):
            return OnACard(super().forward(spans))

    [result] = make(parts=Parts(runner=CardRunner, sampler=sampler)).generate([prompt(9)], greedy())
    assert bits(result) == alone(prompt(9), greedy())


def test_the_demo_promises_the_same_bits_on_a_cpu_only():
    first, rounded = (SimpleNamespace(token_ids=[5], logprobs=[p]) for p in (-1.0, -1.001))
    other = SimpleNamespace(token_ids=[6], logprobs=[-1.0])
    assert demo.verdict([first, first], "cpu").endswith("bit for bit: yes")
    assert demo.verdict([first, rounded], "cpu").endswith("bit for bit: no")
    assert demo.verdict([first, rounded], "cuda").startswith("The same tokens: yes.")
    assert demo.verdict([first, other], "cuda").startswith("The same tokens: no.")


@pytest.mark.parametrize(
    ("numerics", "is_checked"), [("triton-1/card", True), ("reference-1/card", False)]
)
def test_an_engine_has_a_cards_triton_kernels_checked(monkeypatch, numerics, is_checked):
    kernels = SimpleNamespace(device=torch.device("cuda"), numerics=numerics)
    monkeypatch.setattr(devices, "choose_kernels", lambda: kernels)
    monkeypatch.setattr(devices, "checked", lambda given: [given])
    assert devices.engine_kernels() == ([kernels] if is_checked else kernels)


def test_a_worker_with_other_kernels_makes_other_blocks(make, monkeypatch):
    for name in ("Team", "Group", "create_store"):
        monkeypatch.setattr(leader, name, MagicMock())
    own, roots = choose_kernels(device="cpu").numerics, []
    for theirs in (own, f"{own}/reference-1-for-rope"):
        leader.Team.return_value.replies.return_value = [theirs]
        with make(tensor_parallel_size=2) as llm:
            roots.append(llm.engine.scheduler.cache.identity["numerics"])
    assert roots == [own, f"{own} and {own}/reference-1-for-rope"]


def test_workers_take_the_gpus_after_the_leaders(monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    assert [group.device_of(rank, torch.device("cuda")).index for rank in (1, 2)] == [2, 0]


def test_nccl_stays_on_this_machine_raises_its_failures_and_is_aborted(monkeypatch):
    backend, settings = Mock(), {}
    work = backend.allgather.return_value
    work.is_completed.side_effect, work.wait.side_effect = [False, True], dist.DistBackendError
    nccl = Mock(side_effect=lambda *_: settings.update(os.environ) or backend)
    monkeypatch.setattr(dist, "ProcessGroupNCCL", nccl, raising=False)
    monkeypatch.setattr(os, "environ", {})
    made = group.Group(None, 0, 2, torch.device("cuda"))
    assert settings == {"NCCL_SOCKET_IFNAME": "lo", "TORCH_NCCL_BLOCKING_WAIT": "1"}
    with pytest.raises(ConnectionError):
        made.all_reduce(np.ones(3))
    made.close()
    made.close()
    assert (work.is_completed.call_count, backend.abort.call_count) == (2, 1)

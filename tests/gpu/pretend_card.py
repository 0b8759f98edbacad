"""A strict stand-in for a T4, on which `LLM(device="cuda")` runs with no change.

Its tensors are the CPU's, but say that they are on "cuda", and cannot be mixed with the host's.
A graph keeps each operation and Triton launch with its addresses and scalars, and replays those.
It holds no tensor alive, and never calls the recorded Python again. Only one thread sees the card.
"""

import itertools
import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import arg_tree_leaves, tree_map_only
from triton.runtime.interpreter import InterpretedFunction

from kestrel.base.rounding import cdiv
from kestrel.kernels.triton import needs

aten, CUDA, MIB = torch.ops.aten, torch.device("cuda", 0), 1 << 20
T4_BYTES = int(14.56 * 2**30)  # the lowest total that we have seen PyTorch report for one
CONTEXT = 512 * MIB  # an allowance for CUDA, its libraries, and the code of kernels and graphs
WORKSPACE = 32 * MIB  # an allowance for cuBLAS, on each stream
# Allowances for what an operation takes inside, in bytes for each number of its input.
HIDDEN = {aten.topk.default: 32, aten.cumsum.default: 8}
COPIES = {aten.copy_.default, aten.index.Tensor, aten.index_put_.default}  # may take host tensors
WAITS = {aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default}
FACTS = {Tensor.shape.__get__, Tensor.dtype.__get__, Tensor.T.__get__, Tensor.__len__}
READS = {Tensor.item, Tensor.tolist, Tensor.__bool__, Tensor.__int__, Tensor.__float__}


class CardError(AssertionError):
    """On a card this would be an error or a wrong answer, or would break a rule of Kestrel's."""


@contextmanager
def plainly():
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


class Pointer:
    """What a graph knows of a tensor."""

    def __init__(self, tensor):
        storage = tensor.untyped_storage()
        self.storage, self.address = weakref.ref(storage), storage.data_ptr()
        self.owner = weakref.ref(tensor if tensor._base is None else tensor._base)
        self.dtype, self.view = (
            tensor.dtype,
            (tensor.storage_offset(), tensor.shape, tensor.stride()),
        )

    def tensor(self):
        storage, owner = self.storage(), self.owner()
        holder = storage if owner is None else owner.untyped_storage()
        if holder is None:
            raise CardError("A graph uses memory that has been freed.")
        if holder is not storage or storage.data_ptr() != self.address:
            raise CardError("A graph uses a tensor whose address has changed.")
        return torch.empty(0, dtype=self.dtype).set_(storage, *self.view)


class Graph:
    def __init__(self, card):
        self.card, self.nodes, self.stream = card, [], None

    def replay(self):
        self.card.enqueue()
        self.card.replays += 1
        with plainly():
            for call, arguments in self.nodes:
                args, kwargs = tree_map_only(Pointer, Pointer.tensor, arguments)
                call(*args, **kwargs)

    def __del__(self):
        self.card.workspaces.pop(self.stream, None)  # as PyTorch does


class Stream:
    """PyTorch 2.10 and 2.11 leave a weak reference to a stream dangling, so this allows none."""

    __slots__ = ("card", "cuda_stream")

    def __init__(self, card, number):
        self.card, self.cuda_stream = card, number

    def wait_stream(self, other):
        if other.cuda_stream in self.card.up_to_date:
            self.card.up_to_date.add(self.cuda_stream)


class Card:
    """Without `computes`, tensors have sizes and no numbers, and all that is read back is 0."""

    def __init__(self, computes=True, multiprocessors=40):
        self.computes, self.multiprocessors = computes, multiprocessors
        self.backing = "cpu" if computes else "meta"
        self.sizes, self.workspaces, self.compiled = {}, {}, set()
        self.used = self.peak = CONTEXT
        self.stream, self.up_to_date = 0, set(range(33))  # the streams that no work can overtake
        self.recording, self.placing, self.replays = None, False, 0

    def holds(self, tensor):
        return id(tensor.untyped_storage()) in self.sizes

    def forbid(self, what):
        if self.recording:
            raise CardError(f"There was {what} during a capture.")

    def need(self, size):
        if self.used + size > T4_BYTES:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
        self.peak = max(self.peak, self.used + size)

    def adopt(self, tensor):
        """PyTorch rounds a small allocation up to 512 bytes, and a large one to 2 MiB."""
        if not self.holds(tensor):
            self.forbid("an allocation")
            storage = tensor.untyped_storage()
            unit = 2 * MIB if storage.nbytes() >= 10 * MIB else 512
            self.need(size := unit * cdiv(storage.nbytes(), unit))
            self.sizes[id(storage)], self.used = size, self.used + size
            weakref.finalize(storage, self.free, id(storage))
        return tensor

    def free(self, key):
        self.used -= self.sizes.pop(key)

    def enqueue(self):
        if self.stream not in self.up_to_date:
            raise CardError("A stream did not wait for the work of another.")
        self.up_to_date = {self.stream}

    def synchronize(self, *_):
        self.forbid("a synchronisation")
        self.up_to_date = set(range(33))

    def issue(self, call, args, kwargs):
        """Work that writes into tensors that exist: recorded, or else run."""
        if not self.recording:
            self.enqueue()
        if self.computes and self.recording:
            self.recording.nodes.append((call, tree_map_only(Tensor, Pointer, (args, kwargs))))
        elif self.computes:
            with plainly():
                call(*args, **kwargs)

    def operate(self, op, args, kwargs):
        tensors = [x for x in arg_tree_leaves(*args, **kwargs) if isinstance(x, Tensor)]
        if op.is_view or not (self.placing or any(map(self.holds, tensors))):
            return op(*args, **kwargs)
        if any(x.dim() and not self.holds(x) for x in tensors):
            if op not in COPIES:
                raise CardError(f"{op} was given tensors of both the card and the host.")
            self.forbid("a copy to or from the host")
        if op in WAITS:
            self.forbid("a synchronisation")
        if not op._schema.is_mutable:
            self.forbid("an allocation")
            self.enqueue()
            result = tree_map_only(Tensor, self.adopt, op(*args, **kwargs))
            self.need(HIDDEN[op] * args[0].numel() if op in HIDDEN else 0)
            return result
        if op.overloadpacket is aten.mm:
            self.issue(multiply, (*args, kwargs["out"], self.workspace()), {})
        else:
            self.issue(op, args, kwargs)
        return kwargs.get("out", args[0])

    def workspace(self):
        if self.stream not in self.workspaces:
            memory = torch.empty(WORKSPACE, dtype=torch.uint8, device=self.backing)
            self.workspaces[self.stream] = self.adopt(memory)
        return self.workspaces[self.stream]

    def launch(self, kernel, run, args, grid, constants):
        """Triton compiles a kernel anew for each `variant`, and loading it cannot be recorded."""
        if not all(self.holds(x) for x in args if isinstance(x, Tensor)):
            raise CardError(f"{kernel.__name__} was given a tensor of the host.")
        fixed = kernel.kwargs.get("do_not_specialize") or ()
        kinds = [
            kind(x) for name, x in zip(kernel.arg_names, args, strict=False) if name not in fixed
        ]
        if (variant := (kernel, *kinds, *constants.items())) not in self.compiled:
            self.forbid("a compilation")
            self.compiled.add(variant)
        self.issue(lambda *args: run(kernel, *args, grid=grid, warmup=False, **constants), args, {})

    def move(self, tensor, to_card, dtype):
        self.forbid("a copy to or from the host")
        self.enqueue()
        with plainly():
            if to_card:
                return self.adopt(tensor.to(self.backing, dtype, copy=True))
            return (
                tensor.to(dtype, copy=True)
                if self.computes
                else torch.zeros(tensor.shape).to(dtype)
            )

    def call(self, func, args, kwargs):
        if func in FACTS or (func is Tensor.reshape and args[0].is_contiguous()):
            with torch._C._DisableTorchDispatch():  # only to save time
                return func(*args, **kwargs)
        held = bool(args) and isinstance(args[0], Tensor) and self.holds(args[0])
        if held and func in (Tensor.device.__get__, Tensor.is_cuda.__get__):
            return CUDA if func == Tensor.device.__get__ else True
        if held and func in (Tensor.numpy, Tensor.__array__):
            raise TypeError("can't convert cuda:0 device type tensor to numpy.")
        if held and func in READS:
            self.forbid("a synchronisation")
            return func(self.move(args[0], False, args[0].dtype))
        if func in (Tensor.cpu, Tensor.cuda):
            func, args = Tensor.to, (args[0], func.__name__)
        if func is Tensor.to:
            copy = kwargs.pop("copy", False)
            device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **kwargs)
            if device and (device.type == "cuda") != held:
                return self.move(args[0], not held, dtype or args[0].dtype)
            return args[0].to(dtype or args[0].dtype, copy=copy)
        if torch.device(kwargs.get("device") or "cpu").type != "cuda":
            return func(*args, **kwargs)
        if func is torch.tensor:
            made = func(*args, **kwargs | {"device": "cpu"})
            return self.move(made, True, made.dtype)
        self.placing = True
        try:
            return func(*args, **kwargs | {"device": self.backing})
        finally:
            self.placing = False

    @contextmanager
    def on_stream(self, stream):
        before, self.stream = self.stream, stream.cuda_stream
        try:
            yield
        finally:
            self.stream = before

    @contextmanager
    def capture(self, cuda_graph, pool=None, stream=None, capture_error_mode="global"):
        self.synchronize()
        with self.on_stream(stream or Stream(self, 32)):
            self.recording, cuda_graph.stream = cuda_graph, self.stream
            try:
                yield
            finally:
                self.recording = None

    @contextmanager
    def installed(self, monkeypatch):
        numbers, run = itertools.cycle(range(1, 33)), InterpretedFunction.run
        facts = SimpleNamespace(
            name="Pretend T4", major=7, minor=5, multi_processor_count=self.multiprocessors
        )
        stand_ins = {
            "CUDAGraph": lambda: Graph(self),
            "Stream": lambda priority=0: Stream(self, next(numbers)),
            "current_stream": lambda: Stream(self, self.stream),
            "empty_cache": self.synchronize,
            "get_device_capability": lambda *_: (facts.major, facts.minor),
            "get_device_name": lambda *_: facts.name,
            "get_device_properties": lambda *_: facts,
            "graph": self.capture,
            "graph_pool_handle": object,
            "is_initialized": lambda: True,
            "mem_get_info": lambda: (T4_BYTES - self.used, T4_BYTES),
            "stream": self.on_stream,
            "synchronize": self.synchronize,
        }
        for name, stand_in in stand_ins.items():
            monkeypatch.setattr(torch.cuda, name, stand_in)
        monkeypatch.setattr(needs, "driver_cuda", lambda: 13)
        monkeypatch.setattr(needs, "gpu_obstacle", lambda: None)

        def launch(kernel, *args, grid, warmup, **constants):
            with torch._C.DisableTorchFunction():
                self.launch(kernel, run, args, grid, constants)

        monkeypatch.setattr(InterpretedFunction, "run", launch)
        with Functions(self), Operations(self):
            yield self


def kind(argument):
    """All that Triton's choice of compiled code depends on."""
    if isinstance(argument, Tensor):
        return argument.dtype, argument.storage_offset() * argument.itemsize % 16 == 0
    return (argument == 1, argument % 16 == 0) if isinstance(argument, int) else type(argument)


def multiply(a, b, *rest):
    """cuBLAS sums in float32. PyTorch wants `out_dtype` for a result that is wider."""
    *out_dtype, out, _ = rest
    if a.dtype != b.dtype or [out.dtype] != (out_dtype or [a.dtype]):
        raise CardError(f"mm cannot give {out.dtype} from {a.dtype} and {b.dtype}.")
    out.copy_(a.float() @ b.float())


class Functions(TorchFunctionMode):
    """Sees PyTorch's Python interface, where devices are named."""

    def __init__(self, card):
        self.card = card

    def __torch_function__(self, func, types, args=(), kwargs=None):
        return self.card.call(func, args, dict(kwargs or {}))


class Operations(TorchDispatchMode):
    """Sees each operation that would reach the card."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return self.card.operate(op, args, kwargs or {})

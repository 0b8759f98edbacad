"""Put the reader's functions into the engine's own classes.

A seam is a field of `Parts`, "eviction", or "owner.name": one kernel of the kernel set, or one
method of a class in OWNERS. The reader's function becomes that method in a subclass, so its first
argument is the object. "kernels.attention.score" is a piece of a kernel: ours is compiled again
around it. "triton.attend" is a piece of the Triton set's attention, in the same way.
"""

import copy
import inspect
from pkgutil import resolve_name
from typing import Any

from kestrel.course.reader.triton_part import kernels_around

OWNERS = {
    "model": "kestrel.model.llama:Llama",
    "runner": "kestrel.engine.runner:Runner",
    "scheduler": "kestrel.engine.scheduler:Scheduler",
    "engine": "kestrel.engine.engine:Engine",
    "speculation": "kestrel.speculation.step:Speculating",
    "sampler": "kestrel.course.reader.sampling:Sampling",
    "tree": "kestrel.cache.tree:PrefixTree",
    "cache": "kestrel.cache.prefix:PrefixCache",
    "tiered_cache": "kestrel.cache.tiered:TieredCache",
    "api": "kestrel.serve.app:Api",
    "chat_reply": "kestrel.serve.replies:ChatReply",
}
SHAPE_KV = "kernels.", "triton.", "model.", "runner."  # a part at one decides a block's bits


def of_owner(owner: str, seams: dict[str, Any]) -> dict[str, Any]:
    return {s.partition(".")[2]: part for s, part in seams.items() if s.startswith(f"{owner}.")}


def subclass(owner: str, seams: dict[str, Any]) -> Any:
    """The owner's class, with those of the seams that are its own filled in."""
    base, methods = seams.get(owner) or resolve_name(OWNERS[owner]), {}
    for name, function in of_owner(owner, seams).items():
        static = isinstance(inspect.getattr_static(base, name), staticmethod)
        methods[name] = staticmethod(function) if static else function
    return type(f"My{base.__name__}", (base,), methods) if methods else base


def parts_for(seams: dict[str, Any]) -> dict[str, Any]:
    """The fields of `Parts`."""
    if of_owner("tree", seams):
        seams = seams | {"cache.new_tree": subclass("tree", seams)}
    fields = {seam: part for seam, part in seams.items() if "." not in seam and seam != "eviction"}
    owners = [o for o in OWNERS if o not in ("tree", "api", "chat_reply") and of_owner(o, seams)]
    fields |= {owner: subclass(owner, seams) for owner in owners}
    if "sampler" in owners:  # `Parts` takes a sampler, not a class of them
        fields["sampler"] = fields["sampler"]()
    return fields


def kernel_set(seams: dict[str, Any], digest: str, options: dict[str, Any]) -> Any:
    """The set that `options` choose, with the reader's kernels in it."""
    from kestrel.devices import CPU_SETS, choose_kernels

    methods = {name: x for name, x in of_owner("kernels", seams).items() if "." not in name}
    if pieces := of_owner("attention", of_owner("kernels", seams)):
        from kestrel.course.reader.compiled import rebuilt, with_parts
        from kestrel.kernels.cpu.attention import attention
        from kestrel.kernels.cpu.target import helper

        helpers = {name: helper(rebuilt(piece)) for name, piece in pieces.items()}
        methods["paged_attention"] = with_parts(attention, **helpers)
    kind, device = options.get("kernels", "auto"), "cpu" if methods else options["device"]
    if "matmul" in methods or (methods and kind not in ("auto", *CPU_SETS)):
        kind = "cpu"  # a reader's product is that set's, and their other kernels suit any CPU set
    given = "dtype", "num_threads", "quantization", "kv_cache_dtype"
    ours = choose_kernels(
        kind, device, **{name: options[name] for name in given if name in options}
    )
    in_triton = kernels_around(seams["triton.attend"]) if "triton.attend" in seams else {}
    yours = with_kernels(ours, methods | in_triton, digest)
    if methods:
        yours.warm_up()
    return yours


def with_kernels(ours: Any, kernels: dict[str, Any], digest: str) -> Any:
    """Other code may give other bits, so it gets a `numerics` id, and so blocks, of its own."""
    yours, methods = copy.copy(ours), {name: staticmethod(x) for name, x in kernels.items()}
    yours.__class__ = type("MyKernels", (type(ours),), methods)
    yours.numerics = f"{ours.numerics}/my-{digest}"
    return yours

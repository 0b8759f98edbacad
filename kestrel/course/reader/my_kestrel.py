"""The reader's own engine: the parts that they have saved, and ours for the rest."""

from typing import TYPE_CHECKING, Any

from kestrel.course.reader import saved
from kestrel.course.reader.parts import Part, require_parts, saved_answers, saved_parts
from kestrel.course.reader.seams import SHAPE_KV, kernel_set, parts_for, subclass
from kestrel.course.reader.triton_part import chooses_triton, is_triton_part

if TYPE_CHECKING:
    from kestrel import LLM
    from kestrel.serve import Server

ROUTES = "api.", "chat_reply."
READ_KV = {"kernels.attention", "kernels.write_kv"}  # a piece of attention reads any KV, by `load`
FOR_TRITON = "it is for the Triton kernels, which device='cuda' chooses"


def my_engine(*names: str, **options: Any) -> "LLM":
    """An `LLM` on the CPU that runs the parts you have saved: all of them, or those named.

    It prints which parts are whose. A file that has changed since it passed is checked again, and
    ours stands in if it fails. `options` are `LLM`'s. Your kernels go into any CPU set,
    except your matrix product. That chooses the `cpu` set, unless you name another or quantise.
    With `device="cuda"` or `kernels="triton"`, your Triton kernel runs, and not your CPU ones.
    """
    from kestrel import LLM

    arguments, said = my_arguments(*names, **options)
    llm = LLM(**arguments)
    print(said)
    return llm


def my_arguments(*names: str, **options: Any) -> tuple[dict[str, Any], str]:
    """All of `LLM`'s arguments for `my_engine`, and the line that says which parts are whose."""
    from kestrel import Parts
    from kestrel.devices import choose_device

    if names:  # it imports every day's exercises
        require_parts(names)
    if on_triton := chooses_triton(options):
        choose_device(options.get("device", "cpu"), "triton")  # what is missing, before any import
    passing, failing = saved_parts(names, on_triton)
    parts = [part for part in passing if not part.is_at(ROUTES)]
    idle = {part.name: why for part in parts if (why := _why_idle(part, options))}
    if not on_triton:
        idle |= {
            name: FOR_TRITON for day, name in saved_answers(names) if is_triton_part(day, name)
        }
    seams = {seam: x for p in parts if p.name not in idle for seam, x in p.seams.items()}
    options.setdefault("device", "cpu")
    if shaping := [part.path for part in parts if part.is_at(SHAPE_KV)]:
        options["kernels"] = kernel_set(seams, saved.edition(*shaping), options)
    if "eviction" in seams:
        options.setdefault("eviction", seams["eviction"])
    yours = [part.name for part in parts if part.name not in idle]
    missing = [name for name in names if name not in (*yours, *idle, *failing)]
    ours = f" Ours will stand in for {', '.join(missing)}." if missing else ""
    resting = "".join(f" {name} does not run: {why}." for name, why in idle.items())
    said = f"Your parts: {_listed([p for p in parts if p.name in yours])}{ours}{resting}"
    return options | {"parts": Parts(**parts_for(seams), names=(*yours,))}, said + _refused(failing)


def my_server(llm: "LLM", **settings: Any) -> "Server":
    """A `Server` whose chat route is yours, as far as you have saved it."""
    from kestrel.course.checking.exercise import exercises_of
    from kestrel.serve import Server

    passing, failing = saved_parts(exercises_of(30).keys())
    parts = [part for part in passing if part.is_at(ROUTES)]
    seams = {seam: x for part in parts for seam, x in part.seams.items()}
    print(f"Your route: {_listed(parts)}{_refused(failing)}")
    seams["api.chat_reply"] = subclass("chat_reply", seams)
    return Server(llm, api=subclass("api", seams), **settings)


def _listed(parts: list[Part]) -> str:
    older = ", ".join(part.name for part in parts if saved.is_outdated(part.path))
    warning = older and f" For {older}, an older answer runs, because your newest failed."
    return f"{', '.join(part.name for part in parts) or 'none yet'}.{warning}"


def _refused(failing: dict[str, str]) -> str:
    return "".join(f"\nOurs stands in for {name}, because {why}" for name, why in failing.items())


def _why_idle(part: Part, options: dict[str, Any]) -> str:
    if part.is_at("kernels.") and chooses_triton(options):
        return "it is for the CPU kernels"
    if part.replaced_by:
        return f"{part.replaced_by.name} takes its place"
    below = ("store",) if options.get("cache_url") else ("store", "tiered_cache.")
    if part.is_at(below) and options.get("cache_dir") is None:
        return "there is no cache_dir"
    if part.is_at(("kernels.matmul", "kernels.embed")) and options.get("quantization"):
        return "the weights are quantised"
    if part.is_at("kernels.matmul") and str(options.get("kernels")).startswith("cpu-"):
        return f"{options['kernels']} has a product of its own"
    if READ_KV & part.seams.keys() and options.get("kv_cache_dtype") == "int8":
        return "the KV is quantised"
    if part.is_at("proposer") and options.get("draft") != "ngram":
        return "draft is not 'ngram'"
    if part.is_at("speculation.") and options.get("draft") is None:
        return "there is no draft"
    if "eviction" in part.seams and isinstance(options.get("eviction"), str):
        return "another policy was named"
    return ""

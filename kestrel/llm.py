"""`LLM`: the engine as most programs want it."""

import os
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

from kestrel.assembly import assemble
from kestrel.base.bars import Bar
from kestrel.base.forks import refuse_a_fork
from kestrel.devices import release_device_memory
from kestrel.engine.engine import Engine
from kestrel.engine.guard import uninterrupted
from kestrel.engine.intake import Prompt, is_chat
from kestrel.engine.params import SamplingParams
from kestrel.engine.request import Request, Result
from kestrel.model.template import Chat, Messages, Tools
from kestrel.model.tokenizer import Tokenizer
from kestrel.options import Options, takes
from kestrel.parts import Parts


@dataclass(frozen=True)
class Piece:
    """One generated token's worth of a streamed reply."""

    text: str  # may be empty, while half a character or a possible stop string is held back
    token_id: int
    result: Result | None  # on the last piece


class LLM:
    """A model, loaded into an engine. docs/api.md describes every argument."""

    @takes(Options)
    def __init__(self, *model: Any, **options: Any) -> None:
        self.options = Options(*model, **options)
        self._engine: Engine | None = assemble(self.options, self.options.parts or Parts())
        self.name = os.fspath(self.options.model)
        self._last_stats: dict[str, int] = {}

    @property
    def engine(self) -> Engine:
        """For driving by hand, with `add_request`, `step` and `abort`."""
        if self._engine is None:
            raise ValueError("This LLM is closed. Make a new one.")
        refuse_a_fork()
        return self._engine

    @property
    def tokenizer(self) -> Tokenizer:
        """The model's `Tokenizer`."""
        if self.engine.intake.tokenizer is None:
            raise ValueError("This model has no tokenizer.json.")
        return self.engine.intake.tokenizer

    def generate(
        self,
        prompts: str | Sequence[int] | Sequence[Prompt],
        params: SamplingParams | Sequence[SamplingParams] | None = None,
        *,
        cache_salt: str | None = None,
        use_tqdm: bool = False,
    ) -> list[Result]:
        """Continue each prompt, in one batch. If any is bad, none is queued."""
        engine, batch = self.engine, _as_batch(prompts)
        each = params if isinstance(params, Sequence) else [params] * len(batch)
        if len(each) != len(batch):
            raise ValueError(f"There are {len(batch)} prompts, but {len(each)} SamplingParams.")
        requests: list[Request] = []
        try:
            for prompt, how in zip(batch, each, strict=True):
                requests.append(engine.intake(prompt, how, cache_salt))
        except ValueError as error:
            if len(batch) > 1 and len(error.args) == 1:
                error.args = (f"prompts[{len(requests)}]: {error}",)
            raise
        try:
            for request in requests:
                engine.submit(request)
            for request in Bar(requests, unit="prompt") if use_tqdm else requests:
                while request.finish_reason is None:
                    engine.step()
                if request.error:
                    raise request.error
        except BaseException:
            engine.abort(*requests)
            raise
        return [result for request in requests if (result := request.result)]

    def chat(
        self,
        messages: Messages,
        params: SamplingParams | None = None,
        *,
        cache_salt: str | None = None,
        tools: Tools | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> Result:
        """Write the assistant's next turn. The chat template gets `tools` and the keywords."""
        chat = Chat(messages, tools, chat_template_kwargs)
        return self.generate([chat], params, cache_salt=cache_salt)[0]

    def stream(
        self,
        prompt: Prompt,
        params: SamplingParams | None = None,
        *,
        cache_salt: str | None = None,
        tools: Tools | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> Generator[Piece, None, None]:
        """Yield a reply to text, token ids or messages as it is made. Leaving early aborts it."""
        if tools or chat_template_kwargs:
            prompt = Chat(prompt, tools, chat_template_kwargs)  # type: ignore[arg-type]
        return self._pieces(self.engine.intake(prompt, params, cache_salt))

    def _pieces(self, request: Request) -> Generator[Piece, None, None]:
        engine, sent, shown = self.engine, request.prompt_tokens, 0
        try:
            engine.submit(request)
            while True:
                with engine.lock:  # other calls step the engine too, and may get ahead of this one
                    while len(request.tokens) == sent and request.finish_reason is None:
                        engine.step()
                    if len(request.tokens) == sent:
                        if request.error:
                            raise request.error
                        return
                    token, sent = request.tokens[sent], sent + 1
                    text, shown = request.text[shown:], len(request.text)
                    last = sent == len(request.tokens) and not request.error
                    result = request.result if last else None
                yield Piece(text, token, result)
        finally:
            engine.abandon(request)

    def stats(self) -> dict[str, int]:
        """Counts since the start, and the state of the queues and the pool now."""
        return self.engine.stats() if self._engine else dict(self._last_stats)

    def flush(self) -> None:
        """Wait until all that can be saved under `cache_dir` or at `cache_url` has been."""
        self.engine.flush()

    def reset_prefix_cache(self, *, cache_salt: str | None = None, unsalted: bool = False) -> None:
        """Clear this model's blocks from every tier: everyone's, a salt's, or those with none."""
        if unsalted and cache_salt is not None:
            raise ValueError("Give cache_salt or unsalted=True, not both.")
        if not isinstance(cache_salt, str | None):
            raise ValueError(f"cache_salt must be a string, not {type(cache_salt).__name__}.")
        scheduler, everyone = self.engine.scheduler, cache_salt is None and not unsalted
        with self.engine.lock, uninterrupted():
            scheduler.cache.reset(cache_salt, everyone, scheduler.preempt)

    def close(self) -> None:
        """Abort what is unfinished, finish writing to disk, and let go of the model's memory."""
        if self._engine:
            with uninterrupted():  # it runs only once, so it cannot be tried again
                self._engine.close()
            self._last_stats, self._engine = self._engine.stats(), None
            release_device_memory()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _as_batch(prompts: str | Sequence[int] | Sequence[Prompt]) -> list[Prompt]:
    """A lone prompt is a batch of one."""
    if (
        isinstance(prompts, str | bytes | Mapping)
        or is_chat(prompts)
        or not hasattr(prompts, "__iter__")
    ):
        return [prompts]  # type: ignore[list-item]
    items = list(prompts)
    return [prompts] if items and isinstance(items[0], Integral) else items  # type: ignore

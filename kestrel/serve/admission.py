"""Turn the body of a request into a job for the engine (day 30)."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from kestrel.engine.intake import Prompt, PromptTooLong
from kestrel.engine.params import SamplingParams, model_defaults
from kestrel.engine.request import Request, Text
from kestrel.engine.text import TextStream
from kestrel.model.template import Chat
from kestrel.serve.calls import MARKERS, call_grammar, format_of, with_earlier_calls
from kestrel.serve.errors import ApiError
from kestrel.serve.job import Job
from kestrel.serve.protocol import ChatCompletionRequest, CompletionRequest, GenerationRequest
from kestrel.serve.replies import Decoder
from kestrel.serve.thinking import Thinking, ThinkingText, can_think
from kestrel.serve.tools import CallingText, Openings

if TYPE_CHECKING:
    from kestrel.llm import LLM

NewText = Callable[[], Text]


class Admission:
    """This tokenises and compiles grammars, so it does not run on the HTTP thread."""

    def __init__(self, llm: "LLM") -> None:
        self.intake, self.tokenizer = llm.engine.intake, llm.tokenizer
        self.defaults = model_defaults(self.tokenizer.folder)
        self.decode = Decoder(self.tokenizer.decode_inside, self.intake.grammars.bytes_of)

    def job(self, body: GenerationRequest) -> Job:
        arrived, each = time.perf_counter(), body.params(self.intake.max_len, self.defaults)
        with ApiError.blaming("logit_bias"):
            self.intake.check(each[0])
        requests, echoes = list[Request](), list[str]()
        for prompt, tokens in self.prompt_tokens(body):
            new_text: Any = partial(self.intake.reply, prompt, tokens, each[0])
            with ApiError.blaming("response_format"):
                new_text()
            if isinstance(body, ChatCompletionRequest) and isinstance(prompt, Chat):
                new_text = self._chatting(body, prompt, tokens, each[0], new_text)
            requests += [
                Request(list(tokens), p, body.cache_salt, new_text(), arrived) for p in each
            ]
            if isinstance(body, CompletionRequest) and body.echo:
                text = prompt if isinstance(prompt, str) else self.tokenizer.decode(tokens)
                echoes += [text] * len(each)
        return Job(requests, bool(body.stream), isinstance(body, ChatCompletionRequest), echoes)

    def prompt_tokens(self, body: GenerationRequest) -> list[tuple[Prompt, list[int]]]:
        if isinstance(body, ChatCompletionRequest):
            return [(chat := self.chat(body), self._tokens(chat, "messages"))]
        return [(prompt, self._tokens(prompt, "prompt")) for prompt in body.prompts()]

    def chat(self, body: ChatCompletionRequest) -> Chat:
        chat = body.chat()
        with ApiError.blaming("tools" if chat.tools else "messages"):
            template = self.tokenizer.template(bool(chat.tools)).source
        if (asked := body.thinking_asked()) and asked.enabled and not can_think(template):
            message = f"This model does not think before it answers. Leave {asked.field} out."
            raise ApiError(400, message, param=asked.field, code="unsupported_parameter")
        return with_earlier_calls(chat, template)

    def _tokens(self, prompt: Prompt, param: str) -> list[int]:
        try:
            return self.intake.tokens(prompt)
        except ValueError as error:
            code = "context_length_exceeded" if isinstance(error, PromptTooLong) else None
            raise ApiError(400, str(error), param=param, code=code) from None

    def _chatting(
        self,
        body: ChatCompletionRequest,
        chat: Chat,
        tokens: list[int],
        params: SamplingParams,
        new_answer: NewText,
    ) -> NewText:
        if body.callable_functions():
            with ApiError.blaming("tools"):
                (new_answer := self._calling(body, chat, tokens, params))()
        in_text = body.separate_reasoning is False
        thinking = Thinking.after(chat, tokens, self.tokenizer, self.intake.grammars, in_text)
        return partial(ThinkingText, thinking, new_answer)

    def _calling(
        self, body: ChatCompletionRequest, chat: Chat, tokens: list[int], params: SamplingParams
    ) -> NewText:
        tokenizer, functions = self.tokenizer, body.callable_functions()
        how, optional = format_of(tokenizer.template(True).source), body.calls_are_optional
        schema = params.json_schema if optional else None
        grammar = call_grammar(how, tokenizer, functions, body.may_call_several, schema)
        openings = Openings(how, [function.name for function in functions])
        decode_words = tokenizer.showing([how.marker], self.intake.decoder(chat, tokens))
        decode_calls, read = tokenizer.showing(MARKERS.values()), partial(how.read, functions)

        def new_text() -> CallingText:
            held = self.intake.grammars.text(decode_calls, grammar)
            free = optional and schema is None
            words = TextStream(decode_words, params.stop or ()) if free else None
            return CallingText(read, openings, held, words, or_json=schema is not None)

        return new_text

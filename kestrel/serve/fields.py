"""Decide what to do with a field of a request that Kestrel does not implement (day 30)."""

import difflib
import json
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from kestrel.base.rounding import is_whole
from kestrel.serve.errors import ApiError

log = logging.getLogger("kestrel")
T = TypeVar("T")
MOST_LOGGED = 256  # names, since a client can make up new ones without end
MOST_UNKNOWN = 256  # different fields in one request. Each is compared with all the known ones

# Options that could change an answer, each with the values at which it asks for nothing.
NEUTRAL: dict[str, list[Any]] = {
    # OpenAI's. Some are honoured by one of the two routes.
    "top_logprobs": [0], "best_of": [1], "echo": [False], "suffix": [""], "modalities": [["text"]],
    "tools": [[]], "functions": [[]], "tool_choice": ["none", "auto"], "tool_calls": [[]],
    "function_call": ["none", "auto"], "audio": [None], "parallel_tool_calls": [True, False],
    "verbosity": ["medium"],
    # vLLM's and SGLang's
    "use_beam_search": [False], "length_penalty": [1], "early_stopping": [False], "min_tokens": [0],
    "stop_token_ids": [[]], "bad_words": [[]], "include_stop_str_in_output": [False],
    "skip_special_tokens": [True], "spaces_between_special_tokens": [True], "documents": [[]],
    "no_stop_trim": [False], "allowed_token_ids": [[]], "logprob_token_ids": [[]],
    "return_token_ids": [False], "return_tokens_as_token_ids": [False], "extra_body": [{}],
    "return_hidden_states": [False], "add_generation_prompt": [True],
    "continue_final_message": [False], "separate_reasoning": [True, False],
    "include_reasoning": [True], "reasoning_effort": ["none"],
    # llama.cpp's, Ollama's and others'
    "typical_p": [1], "tfs_z": [1], "top_a": [0], "repeat_penalty": [1], "mirostat": [0],
    "dry_multiplier": [0], "xtc_probability": [0], "dynatemp_range": [0], "n_probs": [0],
    "grammar": [""], "lora": [[]], "options": [{}], "images": [[]], "transforms": [[]],
    "prefix": [False], "partial": [False], "safe_prompt": [False], "top_n_sigma": [-1, 0],
    "reasoning_format": ["auto", "deepseek", "parsed"], "n_predict": [-1], "num_predict": [-1],
    "plugins": [[]], "models": [[]], "enable_search": [False], "truncation": ["disabled"],
    "post_sampling_probs": [False],
}  # fmt: skip
# Labels, hints about speed or billing, and settings of an option above. None changes an answer.
HARMLESS = {
    *("user", "metadata", "safety_identifier", "service_tier", "prediction", "store"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    *(
        "include_obfuscation",
        "request_id",
        "priority",
        "rid",
        "stream_reasoning",
        "kv_transfer_params",
    ),
    *("cache_prompt", "cache_control", "id_slot", "slot_id", "n_keep", "n_cache_reuse"),
    *("timings_per_token", "return_progress", "keep_alive", "ttl", "timeout", "max_retries"),
    *("mirostat_tau", "mirostat_eta", "repeat_last_n", "xtc_threshold", "dynatemp_exponent"),
    *("dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers"),
    *("provider", "route", "usage", "session_id", "chat_id", "conversation_id", "user_id"),
    *("trace", "trace_id", "tags", "litellm_call_id", "litellm_trace_id", "litellm_session_id"),
    *("min_keep", "tool_stream", "reasoning_text", "reasoning_opaque", "reasoning_details"),
    *("max_tool_calls", "storage_routing", "inference_geo", "speed", "diagnostics"),
    *("user_profile_id", "workspace_id"),
}


def _whole(value: object) -> object:
    """JSON has one kind of number, and a spreadsheet or pandas writes 1 as 1.0."""
    return int(value) if isinstance(value, float) and is_whole(value) else value


Whole = Annotated[int, BeforeValidator(_whole)]
Items = Annotated[
    list[T], Field(fail_fast=True)
]  # or else a million bad items make a million errors


class Fields(BaseModel):
    """A JSON object. Types are exact, and fields with no declaration are judged by `vet`."""

    model_config = ConfigDict(strict=True, extra="allow")
    remedies: ClassVar[Mapping[str, str]] = {}  # what to do in place of a field that is refused

    def declared(self, names: Collection[str] | None = None) -> dict[str, Any]:
        """The declared fields that were given, or those of them that are named, as plain data."""
        return {
            about.alias or name: _plain(value)
            for name, about in type(self).model_fields.items()
            if (names is None or name in names) and (value := getattr(self, name)) is not None
        }

    def vet(self, path: str = "", ignore: Collection[str] = ()) -> list[str]:
        """Raise for a field that could change the answer, at any depth. Return the ignored ones."""
        met: dict[tuple[type, str], str] = {}
        for place, fields in self._with_parts(path):
            for name, value in (fields.model_extra or {}).items():
                if value is None or ((type(fields), name) in met and name not in NEUTRAL):
                    continue
                if name not in ignore:
                    fields._refuse_if_it_matters(place, name, value)
                met[type(fields), name] = name
                if len(met) > MOST_UNKNOWN:
                    raise ApiError(400, f"The limit is {MOST_UNKNOWN} different unknown fields.")
        return list(met.values())

    def _with_parts(self, path: str) -> Iterator[tuple[str, "Fields"]]:
        yield path, self
        for place, inner in self.parts():
            yield from inner._with_parts(f"{path}{place}.")

    def parts(self) -> Iterator[tuple[str, "Fields"]]:
        """The objects inside this one, and where each is."""
        for name, value in vars(self).items():
            if isinstance(value, Fields):
                yield name, value
            elif isinstance(value, list) and value and isinstance(value[0], Fields):
                yield from ((f"{name}.{index}", item) for index, item in enumerate(value))

    def _refuse_if_it_matters(self, path: str, name: str, value: object) -> None:
        """At the top, a new name may be any server's sampler. Further in, it is a client's note."""
        if name in HARMLESS or value in NEUTRAL.get(name, []):
            return
        declared = [about.alias or known for known, about in type(self).model_fields.items()]
        if name in self.remedies:
            remedy = self.remedies[name]
        elif name in NEUTRAL:
            remedy = f"Leave it out, or send {json.dumps(NEUTRAL[name][0])}."
        elif meant := difflib.get_close_matches(name[:64].lower(), declared, 1, 0.8):
            remedy = f"Did you mean {meant[0]!r}?"
        elif not path:
            remedy = "Leave it out, or start the server with --ignore-field."
        else:
            return
        param = path + name[:64]
        message = f"Kestrel does not implement {param!r}. {remedy}"
        raise ApiError(400, message, param=param, code="unsupported_parameter")


def _plain(value: object) -> object:
    if isinstance(value, list) and value and isinstance(value[0], Fields):
        return [item.declared() for item in value]
    return value.declared() if isinstance(value, Fields) else value


def log_once(names: Iterable[str], logged: set[str]) -> None:
    """Say which fields are being ignored, each the first time that it comes."""
    for name in (name[:64] for name in names):
        if name not in logged and len(logged) < MOST_LOGGED:
            logged.add(name)
            log.warning("Ignoring the field %r, in this request and in later ones.", name)

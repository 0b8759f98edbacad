"""What a caller may ask of one request, checked before anything is queued (day 22)."""

import copy
import json
import math
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from kestrel.model.generation import FILE, read_sampling

MAX_STOPS, MAX_STOP_LENGTH = 64, 1024
LARGEST = 1e38  # of a temperature or a bias. Logits are float32, which ends at 3e38.


def require_int(name: str, value: object, least: int | None = 1, most: int | None = None) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or (least is not None and value < least):  # type: ignore[operator]
        bound = "" if least is None else f" of at least {least}"
        raise ValueError(f"{name} must be a whole number{bound}, not {_brief(value)}.")
    if most is not None and value > most:  # type: ignore[operator]
        raise ValueError(f"{name} must be at most {most:,}, not {_brief(value)}.")


def require_number(name: str, value: object, least: float, most: float) -> None:
    if not isinstance(value, Real) or not least <= value <= most:  # type: ignore[operator]
        too_small = most == LARGEST and isinstance(value, Real) and value < least
        bounds = f"{least:g} or more" if too_small else f"from {least:g} to {most:g}"
        raise ValueError(f"{name} must be {bounds}, not {_brief(value)}.")


def require_one_of(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; not {value!r}.")


def _brief(value: object) -> str:
    """Python refuses to print a whole number of thousands of digits."""
    huge = isinstance(value, int) and value.bit_length() > 128
    return "a number that large" if huge else reprlib.repr(value)


@dataclass(frozen=True, kw_only=True)
class SamplingParams:
    """How to choose each token, and when to stop. docs/api.md describes every field."""

    max_tokens: int = 256
    temperature: float = 1.0  # 0 always takes the likeliest token
    top_k: int = 0  # keep the k likeliest tokens; 0 (or vLLM's -1) keeps all
    top_p: float = 1.0  # then keep the fewest that hold this much of the probability
    seed: int | None = None
    stop: str | Sequence[str] | None = ()  # end before any of these strings
    ignore_eos: bool = False
    logprobs: bool = False
    top_logprobs: int = 0  # also report this many of the likeliest tokens, at each place
    prompt_logprobs: bool = False
    # These change the logits before the sampler sees them.
    logit_bias: Mapping[int, float] | None = field(default=None, hash=False)
    repetition_penalty: float = 1.0
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    json_schema: Mapping[str, Any] | None = field(default=None, hash=False)
    min_p: float = 0.0

    def __post_init__(self) -> None:
        require_int("max_tokens", self.max_tokens, least=0 if self.prompt_logprobs else 1)
        require_int("top_k", self.top_k, least=-1)
        require_int("top_logprobs", self.top_logprobs, least=0)
        if self.seed is not None:
            require_int("seed", self.seed, least=None)
        require_number("temperature", self.temperature, 0, LARGEST)
        if not isinstance(self.top_p, Real) or not 0 < self.top_p <= 1:
            raise ValueError(f"top_p must be above 0 and at most 1, not {_brief(self.top_p)}.")
        require_number("repetition_penalty", self.repetition_penalty, 0.01, 100)
        require_number("frequency_penalty", self.frequency_penalty, -2, 2)
        require_number("presence_penalty", self.presence_penalty, -2, 2)
        require_number("min_p", self.min_p, 0, 1)
        # Copies, so that what has been checked cannot change.
        object.__setattr__(self, "stop", _stops(self.stop))
        object.__setattr__(self, "logit_bias", _biases(self.logit_bias))
        object.__setattr__(self, "json_schema", _schema(self.json_schema))

    @property
    def greedy(self) -> bool:
        """Whether the likeliest token is always taken."""
        return self.temperature < 1e-6  # dividing logits by less could overflow

    def with_seed(self, seed: int | None) -> Self:
        """Unlike `dataclasses.replace`, this does not copy and check a large schema again."""
        object.__setattr__(other := copy.copy(self), "seed", seed)
        return other


def model_defaults(folder: Path) -> dict[str, Any]:
    """What the model in a folder recommends, as checked arguments for `SamplingParams`."""
    try:
        SamplingParams(**(stated := read_sampling(folder)))
    except ValueError as error:
        raise ValueError(f"In {folder / FILE}: {error}") from None
    return stated


def _stops(stop: object) -> tuple[str, ...]:
    stops = [stop] if isinstance(stop, str) else stop or ()
    if not isinstance(stops, Sequence) or len(stops) > MAX_STOPS:
        raise ValueError(f"stop must be a string, or a list of at most {MAX_STOPS}.")
    if not all(isinstance(s, str) and 0 < len(s) <= MAX_STOP_LENGTH for s in stops):
        raise ValueError(f"Each stop must be a string of 1 to {MAX_STOP_LENGTH} characters.")
    return tuple(stops)


def _biases(biases: object) -> dict[int, float] | None:
    if biases is None:
        return None
    if not isinstance(biases, Mapping):
        raise ValueError("logit_bias must be a dictionary from token ids to numbers.")
    for token, bias in biases.items():
        require_int("A token id in logit_bias", token, least=0, most=2**31)
        if bias != -math.inf:
            require_number(f"logit_bias[{token}]", bias, -LARGEST, LARGEST)
    return {int(token): float(bias) for token, bias in biases.items()}


def _schema(schema: object) -> dict[str, Any] | None:
    if schema is None:
        return None
    if not isinstance(schema, Mapping):
        raise ValueError('json_schema must be a dictionary, such as {"type": "object"}.')
    try:
        return dict(json.loads(json.dumps(dict(schema), allow_nan=False)))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"json_schema cannot be written as JSON: {error}") from None

"""The many ways in which clients say whether a model should think (day 30)."""

from typing import Any, Literal, NamedTuple

from kestrel.serve.fields import Fields

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Reasoning(Fields):
    enabled: bool | None = None
    effort: Effort | None = None
    exclude: bool | None = None  # think, but leave it out of the reply
    max_tokens: Literal[0] | None = None  # no other budget is implemented


class ThinkingSwitch(Fields):
    type: Literal["enabled", "disabled", "adaptive"]


class Asked(NamedTuple):
    field: str
    enabled: bool
    effort: str | None = None

    def for_template(self) -> dict[str, Any]:
        effort = {"reasoning_effort": self.effort} if self.effort else {}
        return {"enable_thinking": self.enabled} | effort


class ReasoningFields(Fields):
    """Those of a chat request."""

    reasoning_effort: Effort | None = None  # OpenAI's
    reasoning: Reasoning | None = None  # OpenRouter's
    thinking: ThinkingSwitch | None = None  # Anthropic's and DeepSeek's
    enable_thinking: bool | None = None  # Qwen's
    think: bool | None = None  # Ollama's
    include_reasoning: bool | None = None  # vLLM's
    separate_reasoning: bool | None = None  # SGLang's

    def thinking_asked(self) -> Asked | None:
        """None leaves it to the model."""
        inner = self.reasoning or Reasoning()
        if inner.enabled is False or inner.max_tokens == 0:
            return Asked("reasoning", False)
        for field, effort in (
            ("reasoning_effort", self.reasoning_effort),
            ("reasoning", inner.effort),
        ):
            if effort:
                return Asked(field, effort != "none", effort)
        switches = {"reasoning": inner.enabled, "enable_thinking": self.enable_thinking}
        switches["think"] = self.think
        if self.thinking and self.thinking.type != "adaptive":
            switches["thinking"] = self.thinking.type == "enabled"
        return next((Asked(name, on) for name, on in switches.items() if on is not None), None)

    @property
    def hides_reasoning(self) -> bool:
        return self.include_reasoning is False or bool(self.reasoning and self.reasoning.exclude)

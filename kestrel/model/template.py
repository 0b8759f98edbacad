"""A conversation, and the chat template that writes it out as a model expects (day 17)."""

import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2.ext
import jinja2.sandbox
from jinja2 import nodes

from kestrel.model.jsonfile import read_json
from kestrel.model.tokenizer_files import named_tokens, read_settings

Messages = Sequence[Mapping[str, Any]]
Tools = Sequence[Mapping[str, Any]]
EXAMPLE = 'such as [{"role": "user", "content": "Hello"}]'


@dataclass(frozen=True)
class Chat:
    """Messages, and what else their template is given."""

    messages: Messages
    tools: Tools | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if not _is_list_of_mappings(self.messages) or not self.messages:
            raise ValueError(f"A chat is a list of one or more messages, {EXAMPLE}.")
        for index, message in enumerate(self.messages):
            content = message.get("content")
            if not isinstance(content, str) and not (content is None and message.get("tool_calls")):
                raise ValueError(f"Message {index} needs a string as its content, {EXAMPLE}.")
            if message.get("role") not in ("system", "user", "assistant", "tool"):
                raise ValueError(f"Message {index} needs a role: system, user, assistant or tool.")
        if not _is_list_of_mappings(self.tools or []):
            raise ValueError("tools must be a list of dictionaries, in OpenAI's form.")
        extra = self.chat_template_kwargs or {}
        if not isinstance(extra, Mapping) or extra.keys() & {"messages", "tools", "chat_template"}:
            raise ValueError(
                "chat_template_kwargs must be a dictionary of the template's own variables. It "
                "cannot replace the messages, the tools or the template."
            )

    def variables(self, change: Callable[[str], str] = str) -> dict[str, Any]:
        """The template's variables, as plain data, with `change` applied to every string."""
        messages = [{k: v for k, v in each.items() if v is not None} for each in self.messages]
        given = {"messages": messages, "tools": self.tools or None, "documents": None}
        given |= {"add_generation_prompt": True, **(self.chat_template_kwargs or {})}  # type: ignore[dict-item]
        try:
            return dict(_plain(given, change))
        except RecursionError:
            raise ValueError("The messages or the tools are nested too deeply.") from None

    @property
    def continues(self) -> bool:
        """Whether the reply goes on from the last message, and is not a new turn."""
        return bool((self.chat_template_kwargs or {}).get("continue_final_message"))


def _is_list_of_mappings(value: object) -> bool:
    return isinstance(value, Sequence) and all(isinstance(item, Mapping) for item in value)


def _plain(value: Any, change: Callable[[str], str]) -> Any:
    """A template could call an object's methods, so it gets only a description of one."""
    if isinstance(value, Mapping):
        return {_plain(key, change): _plain(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, change) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    return change(value if isinstance(value, str) else str(value))


class _Generation(jinja2.ext.Extension):
    """`{% generation %}` marks the text that a model is trained on. It prints what it holds."""

    tags = {"generation"}  # noqa: RUF012 (jinja's own attribute)

    def parse(self, parser: jinja2.parser.Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), True), lineno=line)


class Template:
    """The folder's chat template. Some have a second one, for chats with tools."""

    def __init__(self, folder: Path, with_tools: bool) -> None:
        settings = read_settings(folder)
        # A template arrives with a download, so it runs in a sandbox.
        jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _Generation]
        )
        jinja.filters["tojson"] = lambda x, **how: json.dumps(x, **{"ensure_ascii": False} | how)
        helpers = {"raise_exception": _refuse, "strftime_now": _strftime_now}
        try:
            sources = _sources(folder, settings.get("chat_template"))
            self.source = (with_tools and sources.get("tool_use")) or sources.get("default") or ""
            tree = jinja.parse(self.source)
            self.reads = {name.name for name in tree.find_all(nodes.Name)}
            self._template = jinja.from_string(tree, named_tokens(settings) | helpers)
        except (jinja2.TemplateError, KeyError, TypeError) as error:
            raise ValueError(f"Cannot read the chat template in {folder}: {error}") from error
        if not self.source:
            raise ValueError("This model has no chat template. Pass plain text to generate().")
        if with_tools and "tools" not in self.reads:
            raise ValueError(
                "This model's chat template has no place for tools, so the model would never see "
                "them. Leave them out, or use a model that was trained to call tools."
            )

    def render(self, variables: dict[str, Any]) -> str:
        if not variables.get("continue_final_message"):
            return self._run(variables)
        *earlier, last = variables["messages"]
        end = str(secrets.randbits(128))
        messages = [*earlier, last | {"content": f"{last.get('content', '')}{end} "}]
        text = self._run(variables | {"messages": messages, "add_generation_prompt": False})
        text, found, rest = text.rpartition(end)
        if not found:
            raise ValueError("The chat template leaves out the last message, so it cannot go on.")
        return text if rest.startswith(" ") else text.rstrip()  # as the template trims it

    def _run(self, variables: dict[str, Any]) -> str:
        try:
            return self._template.render(variables)
        except Exception as error:  # a template is a program, and can fail as any can
            raise ValueError(f"The model's chat template refused the messages: {error}") from error


def _sources(folder: Path, in_settings: Any) -> dict[str, str]:
    files = {
        "default": folder / "chat_template.jinja",
        "tool_use": folder / "additional_chat_templates/tool_use.jinja",
    }
    if found := {name: f.read_text("utf-8-sig") for name, f in files.items() if f.exists()}:
        return found
    if not in_settings:  # a multimodal folder may keep it with its processor's files
        in_settings = read_json(folder / "chat_template.json", needed=False).get("chat_template")
    if isinstance(in_settings, list):
        return {entry["name"]: entry["template"] for entry in in_settings}
    return in_settings if isinstance(in_settings, dict) else {"default": in_settings}


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _strftime_now(format: str) -> str:
    return datetime.now().strftime(format)

"""Prompts that hit."""

from functools import cache
from typing import Any

from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief
from kestrel.course.figures.day25 import strips
from kestrel.course.labs.helpdesk import RULES, Visit, visits
from kestrel.lessons.traffic.log import Sent
from kestrel.lessons.traffic.report import describe, summarise
from kestrel.lessons.traffic.reuse import study
from kestrel.model.hub import DEFAULT_MODEL, locate
from kestrel.model.tokenizer import Tokenizer

# The goals ask for the right order, and leave room for any wording of the labels.
GOAL = 0.66  # of all tokens, reused


MOST_LOST = 400  # tokens


def help_desk_prompt(visit: Visit) -> str:
    account = "".join(f"{field}: {value}\n" for field, value in sorted(visit.account.items()))
    history = "".join(visit.history)
    return f"{RULES}\n{account}{history}Customer: {visit.question}\nTime: {visit.time}\nShop:"


@cache
def _tokenizer() -> Tokenizer:
    return Tokenizer(locate(DEFAULT_MODEL, weights=False))


def _check_prompt(template: Any) -> Any:
    prompts = []
    for visit in visits():
        prompt = attempt(template, visit)
        if not isinstance(prompt, str):
            raise Wrong(f"It gave {brief(prompt)}. Return the prompt as one string.")
        for fact in (RULES, visit.time, *visit.account.values(), *visit.history, visit.question):
            if fact.strip() not in prompt:
                raise Wrong(f"A prompt lacks {brief(fact)}. The model needs all of it, unchanged.")
        prompts.append(prompt)
    log = [Sent(line, _tokenizer().encode(prompt)) for line, prompt in enumerate(prompts, 1)]
    found = study(log)
    summary = summarise(found, _tokenizer())
    share = summary["reused"] / summary["tokens"]
    picture = strips("The first customer's five prompts", {f"line {r.line}": r for r in found[::3]})
    if summary["lost"] > MOST_LOST:
        raise Wrong(f"Repeated text follows a change.\n\n{describe(summary, top=1)}", picture)
    if share < GOAL:
        raise Wrong(f"{share:.0%} is reused, not {GOAL:.0%}. What else changes each time?", picture)
    return f"{share:.0%} of {summary['tokens']:,} tokens are reused.", picture


EXERCISES = [
    Exercise(
        name="help_desk_prompt",
        solution=help_desk_prompt,
        check=_check_prompt,
        hints=(
            "Which part never changes? Which is fixed for one customer? Which only grows?",
            "Print the first customer's accounts: `[v.account for v in visits()[::3]]`.",
            "Rules, then `sorted(visit.account.items())`, then history, question and time.",
        ),
    ),
]

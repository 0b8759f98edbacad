"""An invented help desk, whose prompts day 25 puts in order."""

from dataclasses import dataclass
from itertools import permutations

RULES = """You answer questions for a shop that sells bicycle parts by post. Be brief and polite.
Orders placed before noon leave the same day, and arrive within three working days.
Postage is free on orders over forty pounds. Below that it costs four pounds.
Anything unused may be sent back within thirty days, and we pay the postage.
Tyres and tubes that have been fitted cannot be sent back unless they are faulty.
Never guess whether a part will fit. Ask for the make and the year of the bicycle.
If you cannot help, say so, and offer to pass the question to the workshop."""

_ACCOUNTS = [
    ("a steel touring bicycle with mudguards", "two tyres and a pump", "a flat above a bakery"),
    ("a folding bicycle with small wheels", "a chain and brake pads", "a farm near the coast"),
    ("a racing bicycle with disc brakes", "a saddle and some bar tape", "an office by the river"),
]
_TURNS = [
    ("When will my order of {} arrive?", "It left us this morning, so within three working days."),
    ("Can I send back {} if I change my mind?", "Yes, within thirty days, if nothing is fitted."),
    ("Who pays the postage when I return {}?", "We do. A label is in the box with your order."),
    ("Will {} fit my other bicycle too?", "Please tell me its make and the year it was built."),
    ("Could the workshop look at {} for me?", "Of course. I have passed your question to them."),
]


@dataclass(frozen=True)
class Visit:
    """All that the help desk knows when a question comes in."""

    time: str
    account: dict[str, str]  # straight from a database
    history: list[str]  # this customer's earlier questions and answers, oldest first
    question: str


def visits() -> list[Visit]:
    """Three customers take turns, and ask five questions each."""
    found: list[Visit] = []
    for turn, (question, _) in enumerate(_TURNS):
        for values in _ACCOUNTS:
            fields = zip(("rides", "last order", "deliver to"), values, strict=True)
            account, order = dict(list(permutations(fields))[turn * 2 % 5]), values[1]
            history = [f"Customer: {q.format(order)}\nShop: {a}\n" for q, a in _TURNS[:turn]]
            time = f"09:{3 * len(found) + 2:02}:{17 * len(found) % 60:02}"
            found.append(Visit(time, account, history, question.format(order)))
    return found

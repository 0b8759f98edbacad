"""Rules for an object's or a set's members, which come in any order, and at most once (day 23).

A rule of llguidance's can carry a number of 64 bits, `rule::_`, which here says what has come.
"""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

BITS = 64


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def quoted(name: str) -> str:
    """The terminal for a JSON string."""
    return literal(json.dumps(name, ensure_ascii=False))


class Spelling(NamedTuple):
    """The terminals round an object's values. The defaults are JSON's."""

    key: Callable[[str], str] = quoted
    any_key: str = "STRING"
    colon: str = "COLON"
    open: str = "OPEN"
    comma: str = "COMMA"
    close: str = "CLOSE"


def object_rules(
    name: str,
    values: Mapping[str, str],
    required: Collection[str],
    others: str | None,
    listed: Collection[str],
    any_order: bool,
    how: Spelling,
) -> str:
    """`values` has each key's rule, and `others` the rule for keys that are not `listed`.

    In any order, each required key takes a bit. In the schema's order, the low bits count them.
    Optional keys take the bits that are left, and those that get none could come twice.
    """
    pairs = {
        key: f"{how.key(key)} {how.colon} {rule} {name}_next::" for key, rule in values.items()
    }
    needed = [pair for key, pair in pairs.items() if key in required]
    optional = [pair for key, pair in pairs.items() if key not in required]
    if any_order and len(needed) <= BITS // 2:
        low, complete = len(needed), (1 << len(needed)) - 1
        members = [_once(pair, bit) for bit, pair in enumerate(needed)]
    else:
        low, complete = len(needed).bit_length(), len(needed)
        members = [f"{x}incr([0:{low}]) %if eq([0:{low}], {n})" for n, x in enumerate(needed)]
    whole = f"eq([0:{low}], {complete})" if needed else "true"
    once, repeatable = optional[: BITS - low], optional[BITS - low :]
    members += [_once(pair, bit) for bit, pair in enumerate(once, low)]
    members += [f"{pair}_" for pair in repeatable]
    rules = []
    if others:
        unlisted = f" & ~({' | '.join(map(how.key, listed))})" if listed else ""
        rules.append(f"{name.upper()}_KEY: ({how.any_key}){unlisted}")
        members.append(f"{name.upper()}_KEY {how.colon} {others} {name}_next::_ %if {whole}")
    if not members:
        return f"{name}: {how.open} {how.close}"
    used_up = complete | ((1 << len(once)) - 1) << low
    more = "true" if others or repeatable else f"ne(_, {used_up:#x})"
    return "\n".join([
        f"{name}: {how.open} {name}_member::0" + ("" if needed else f" | {how.open} {how.close}"),
        f"{name}_member::_ : {' | '.join(members)}",
        f"{name}_next::_ : {how.close} %if {whole} | {how.comma} {name}_member::_ %if {more}",
        *rules,
    ])  # fmt: skip


def set_rules(name: str, choices: Sequence[str], least: int, most: int | None) -> str:
    members = [_once(f"{rule} {name}_next::", bit) for bit, rule in enumerate(choices)]
    enough = f"bit_count_ge(_, {least})"
    more = f"bit_count_lt(_, {min(len(choices), most or BITS)})"
    return "\n".join([
        f"{name}: BEGIN {name}_member::0" + ("" if least else " | BEGIN END"),
        f"{name}_member::_ : {' | '.join(members)}",
        f"{name}_next::_ : END %if {enough} | COMMA {name}_member::_ %if {more}",
    ])  # fmt: skip


def _once(member: str, bit: int) -> str:
    return f"{member}set_bit({bit}) %if bit_clear({bit})"

from kestrel.course.labs.helpdesk import RULES, visits


def template(layout, order=sorted):
    return lambda visit: layout.format(
        rules=RULES,
        account=order(visit.account.items()),
        history="".join(visit.history),
        time=visit.time,
        question=visit.question,
    )


def everything(visit):
    """One prompt for all, so that every token is reused."""
    facts = [[v.time, *v.account.values(), *v.history, v.question] for v in visits()]
    return RULES + "".join(map("".join, facts))


def reused(which=slice(None), end=-1, whole=True):
    def reused_tokens(earlier, prompt, size):
        lengths = range(len(prompt[:end]) + 1)
        shared = [n for other in earlier[which] for n in lengths if other[:n] == prompt[:n]]
        return max(shared, default=0) // size * size if whole else max(shared, default=0)

    return reused_tokens


MISTAKES = {
    "reused_tokens": [
        (reused(whole=False), "whole blocks only"),
        (reused(end=None), "last token always runs"),
        (reused(which=slice(-1, None)), "Every earlier prompt"),
    ],
    "help_desk_prompt": [
        (template("Time: {time}\n{rules}\n{account}\n{history}{question}"), "The time is new"),
        (template("{time}\n{rules}\n{account}\n{history}{question}", list), "in another order"),
        (template("{account}\n{rules}\n{history}{question} {time}", list), "before the rules"),
        (everything, "lacks '16:41:09'"),
        (template("{rules}\n{account}\n{question}\n{history}{time}"), "The question is new"),
        (template("{rules}\n{account}\n{history}{question} {time}", list), "last visit: 12 of 15"),
        (template("{rules}\n{account}\n{time}\n{history}{question}"), "follows a change"),
        (template("{rules}\n{account}\n{history}{question}"), "lacks '09:02:00'"),
    ],
    "tokens_saved_by_moving": [(460, "Only whole blocks"), (496, "before it too")],
    "first_turn_kept": [
        (lambda turns, limit: max(0, turns - limit), "drop more at once"),
        (lambda turns, limit: turns // limit * limit, "keeps from 1 to 2 turns"),
    ],
}

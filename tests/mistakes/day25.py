from kestrel.course.labs.helpdesk import RULES


def template(layout, order=sorted):
    return lambda visit: layout.format(
        rules=RULES,
        account=order(visit.account.items()),
        history="".join(visit.history),
        time=visit.time,
        question=visit.question,
    )


MISTAKES = {
    "help_desk_prompt": [
        (template("Time: {time}\n{rules}\n{account}\n{history}{question}"), "'Time: 09:"),
        (template("{rules}\n{account}\n{question}\n{history}{time}"), "follows a change"),
        (template("{rules}\n{account}\n{history}{question} {time}", list), "follows a change"),
        (template("{rules}\n{account}\n{time}\n{history}{question}"), "follows a change"),
        (template("{rules}\n{account}\n{history}{question}"), "lacks '09:02:00'"),
    ],
    "tokens_saved_by_moving": [(460, "Only whole blocks"), (496, "before it too")],
    "first_turn_kept": [
        (lambda turns, limit: max(0, turns - limit), "drop more at once"),
        (lambda turns, limit: turns // limit * limit, "keeps from 2 to 4 turns"),
    ],
}

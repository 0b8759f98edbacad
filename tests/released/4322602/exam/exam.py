from kestrel.course import Question

SEED = 2718


def questions(dice):
    rows = dice.randrange(100, 900)
    return [
        Question("bytes_fetched", f"What is 64 × {rows}?", 64 * rows, slips={rows: "Times 64."}),
        Question("word", "Spell `cache`.", "cache", lambda word: word == "cache"),
    ]

"""The prompts of the speculation benchmark. No constant was tuned on them."""

from kestrel.course.labs.handbook import HANDBOOK

STOCK = '''def restock(items, levels, minimum):
    """Return the items that must be ordered, with the amount of each."""
    orders = {}
    for item in items:
        have = levels.get(item.name, 0)
        if have < minimum:
            orders[item.name] = minimum - have
    if not orders:
        print("Nothing needs to be ordered today.")
    return orders
'''
QUEUE = """class Queue:
    def __init__(self, limit):
        self.limit = limit
        self.items = []

    def put(self, item):
        if len(self.items) >= self.limit:
            raise OverflowError("The queue is full.")
        self.items.append(item)

    def get(self):
        if not self.items:
            raise IndexError("The queue is empty.")
        return self.items.pop(0)
"""
GRADES = """def summarise(path):
    rows = []
    with open(path, newline="") as f:
        for r in csv.DictReader(f):
            if r["score"] == "":
                continue
            rows.append((r["student"], float(r["score"])))
    rows.sort(key=lambda pair: pair[1], reverse=True)
    mean = sum(score for _, score in rows) / len(rows)
    return {"best": rows[0][0], "worst": rows[-1][0], "mean": round(mean, 1)}
"""
SEARCH = """def find(values, target):
    low, high = 0, len(values) - 1
    while low < high:
        middle = (low + high) // 2
        if values[middle] == target:
            return middle
        elif values[middle] < target:
            low = middle + 1
        else:
            high = middle - 1
    return -1
"""
BASKET = """function renderBasket(basket) {
  var list = document.getElementById("basket");
  var total = 0;
  for (var i = 0; i < basket.length; i++) {
    var row = document.createElement("li");
    row.textContent = basket[i].name + ": " + basket[i].price;
    list.appendChild(row);
    total += basket[i].price;
  }
  return total;
}
"""
BACKUP = """def back_up(source, target):
    print("Starting the backup")
    copied = 0
    for path in source.glob("*.db"):
        if path.stat().st_size == 0:
            print(f"Skipping {path.name}, which is empty")
            continue
        shutil.copy2(path, target / path.name)
        copied += 1
    print(f"Copied {copied} files")
    return copied
"""
PARAGRAPHS = [text for text in HANDBOOK.split("\n\n") if len(text) > 250]

EDIT = [
    f"Rename the variable `orders` to `needed`. Give the whole function.\n\n```python\n{STOCK}```",
    f"Add type hints to this class. Give the whole class.\n\n```python\n{QUEUE}```",
]
CHANGE = [
    f"{task} Reply with only the code.\n\n```{language}\n{code}```"
    for task, language, code in [
        ("Rename `rows` to `results` in this function.", "python", GRADES),
        ("This search misses the last value. Fix the bug.", "python", SEARCH),
        ("Replace `var` with `let` or `const`.", "javascript", BASKET),
        ("Use `logger.info` instead of `print`.", "python", BACKUP),
    ]
]
QUOTE = [
    "\n\n".join([*PARAGRAPHS[:2], "Quote the second paragraph above, word for word."]),
    "\n\n".join([*PARAGRAPHS[2:4], "Copy out the first paragraph above exactly as it is written."]),
]
CHAT = [
    "Why is the sky blue, and why are sunsets red?",
    "I have eggs, rice and an onion. What can I cook tonight?",
    "Write a short email that asks my landlord to repair the heating.",
    "What should I think about before I get a dog?",
    "What is the difference between a virus and a bacterium?",
    "I cannot sleep before exams. What could help?",
]

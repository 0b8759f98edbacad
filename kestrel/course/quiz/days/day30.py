"""Questions on serving (day 30)."""

from random import Random

from kestrel.course.quiz.question import Question, choice_of, sum_of


def misses_that_a_server_can_afford(dice: Random) -> Question:
    hit, miss = dice.choice([20, 40, 50, 60]), dice.choice([600, 800, 1000, 1500, 2000])
    rate = dice.choice([2, 4, 5, 8, 10])
    allowed = 1000 // rate
    answer = round(100 * (allowed - hit) / (miss - hit), 2)
    return sum_of(
        "misses_that_a_server_can_afford",
        f"A server prefills one prompt at a time. That takes {hit} ms on a hit and {miss:,} ms on "
        f"a miss, and nothing else takes any time. The traffic is open-loop, at {rate} requests a "
        "second. Above what percentage of misses does the queue grow without end? Give two decimal "
        "places.",
        answer,
        {
            round(100 * allowed / miss, 2): "That takes a hit to be free. Hits use the server too.",
            round(100 * (1000 / hit - rate) / (1000 / hit - 1000 / miss), 2): "That averages the "
            "two rates. It is the times of the requests that add up.",
            round(100 - answer, 2): "That is the percentage of hits.",
        },
        f"The server keeps up while the mean request takes less than 1,000 / {rate} = {allowed} "
        f"ms. Every request takes {hit} ms, and a miss takes {miss - hit:,} more. So the share of "
        f"misses can reach {allowed - hit} / {miss - hit:,}, which is {answer}%.",
        within=0.004,
    )


def ttft_behind_a_miss(dice: Random) -> Question:
    hit, miss = dice.choice([50, 100]), dice.choice([600, 800, 1000])
    while True:
        arrivals = [0, *sorted(dice.sample(range(100, 2500, 100), 5))]
        missed = sorted(dice.sample(range(5), 2))
        costs = [miss if n in missed else hit for n in range(6)]
        ends, free = [], 0
        for arrival, cost in zip(arrivals, costs, strict=True):
            ends.append(free := max(free, arrival) + cost)
        answer = free - arrivals[-1]
        if answer > hit and free > sum(costs):  # the last one waits, and the server was once idle
            break
    return sum_of(
        "ttft_behind_a_miss",
        f"A server prefills one prompt at a time, in order of arrival. That takes {hit} ms on a "
        f"hit and {miss:,} ms on a miss, and ends with the first token. Nothing else takes any "
        f"time. Requests 1 to 6 arrive at `{arrivals}` ms. Requests {missed[0] + 1} and "
        f"{missed[1] + 1} miss, and the others hit. What is the TTFT of request 6, in "
        "milliseconds?",
        answer,
        {
            hit: "That is its own prefill. It must first wait for the requests ahead of it.",
            answer - hit: "That is its wait in the queue. Its own prefill comes after that.",
            free: "That is the time on the clock. TTFT counts from the request's arrival.",
            sum(costs) - arrivals[-1]: "The server is idle for a while. It cannot start a request "
            "before that request arrives.",
        },
        "A prefill starts when its request has arrived and the one before has ended. So the six "
        f"end at `{ends}` ms. The last request arrived at {arrivals[-1]:,}, so its TTFT is "
        f"{answer:,} ms, although it is a hit.",
    )


def _sends(waits: list[int], a_starts: int, c_starts: int) -> list[tuple[int, str]]:
    """When each name is sent, if B keeps the thread first, and the others start at these times."""
    a, b, c = waits
    sent = [(b, "B"), (2 * b, "B")]
    for name, start, wait in [("A", a_starts, a), ("C", c_starts, c)]:
        first = max(2 * b, start + wait)
        sent += [(first, name), (first + wait, name)]
    return sorted(sent, key=lambda each: each[0])


def order_on_the_event_loop(dice: Random) -> Question:
    def order(sent: list[tuple[int, str]]) -> str:
        return f"`{' '.join(name for _, name in sent)}`"

    while True:
        a, b, c = waits = [dice.randint(3, 20), dice.randint(2, 6), dice.randint(2, 12)]
        sent = _sends(waits, 0, 2 * b)
        overlapped = sorted((n * waits[i], name) for i, name in enumerate("ABC") for n in (1, 2))
        slips = {
            order(overlapped): "`time.sleep` does not pause a task. It keeps the thread, so no "
            "other task can run.",
            "`A A B B C C`": "A task that awaits gives the thread back, so the next one can start.",
            order(_sends(waits, 2 * b, 2 * b)): "A began its first sleep before B took the thread, "
            "and that time keeps passing.",
            order(_sends(waits, 0, 0)): "C cannot begin its first sleep until B has given up the "
            "thread.",
        }
        times = [time for time, _ in sent]
        if len(set(times[2:])) == 4 and len(slips.keys() - {order(sent)}) >= 3:
            break
    return choice_of(
        dice,
        "order_on_the_event_loop",
        "`gather` starts these three tasks in order, on one event loop. Only the sleeps take any "
        "time. In which order are the names sent?\n\n"
        "```python\nasync def awaits(name, seconds):\n    for _ in range(2):\n"
        "        await asyncio.sleep(seconds)\n        send(name)\n"
        "async def blocks(name, seconds):\n    for _ in range(2):\n"
        "        time.sleep(seconds)\n        send(name)\n"
        f'await asyncio.gather(awaits("A", {a}), blocks("B", {b}), awaits("C", {c}))\n```',
        order(sent),
        slips,
        f"A begins its first sleep at time 0. B never pauses, so it keeps the thread until time "
        f"{2 * b}. Only then can C begin, or A wake up. So the names {order(sent)} are sent at the "
        f"times `{times}`.",
    )


QUESTIONS = [misses_that_a_server_can_afford, ttft_behind_a_miss, order_on_the_event_loop]

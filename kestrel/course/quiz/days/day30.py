"""Questions on serving (day 30)."""

import heapq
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


def _sends(waits: list[int], blocking: str) -> list[tuple[int, str]]:
    """When each of three tasks sends its two tokens, on one event loop."""
    ready = [(0, name, 0) for name in "ABC"]  # since when, which task, and its waits begun so far
    now, sent = 0, []
    while ready:
        due, name, begun = heapq.heappop(ready)
        now, wait = max(now, due), waits["ABC".index(name)]
        if name in blocking:
            sent += [(now + wait, name), (now + 2 * wait, name)]
            now += 2 * wait
            continue
        if begun:
            sent.append((now, name))
        if begun < 2:
            heapq.heappush(ready, (now + wait, name, begun + 1))
    return sent


def order_on_the_event_loop(dice: Random) -> Question:
    while True:
        waits, blocking = dice.sample(range(2, 12), 3), dice.choice("ABC")
        sent = _sends(waits, blocking)
        runs = [sent, _sends(waits, ""), _sends(waits, "ABC")]
        runs += [_sends(waits, other) for other in "ABC" if other != blocking]
        answer, free, serial, *others = (f"`{' '.join(name for _, name in run)}`" for run in runs)
        slips = dict.fromkeys(
            others, f"It is {blocking} that keeps the thread. The other two pause at each `await`."
        ) | {
            free: "`time.sleep` does not pause a task. It keeps the thread, so no other task runs.",
            serial: "A task that awaits gives the thread back, so the next one can start.",
        }
        times = [time for time, _ in sent]
        if len(set(times[2:])) >= 3 and times[-1] != times[-2] and len(slips.keys() - {answer}) > 2:
            break
    calls = ", ".join(
        f'{"blocks" if name == blocking else "awaits"}("{name}", {wait})'
        for name, wait in zip("ABC", waits, strict=True)
    )
    return choice_of(
        dice,
        "order_on_the_event_loop",
        "`gather` starts these three tasks in order, on one event loop. Only the sleeps take any "
        "time. Of several tasks that are ready, the one that has been ready longest runs first. In "
        "which order are the names sent?\n\n"
        "```python\nasync def awaits(name, seconds):\n    for _ in range(2):\n"
        "        await asyncio.sleep(seconds)\n        send(name)\n"
        "async def blocks(name, seconds):\n    for _ in range(2):\n"
        "        time.sleep(seconds)\n        send(name)\n"
        f"await asyncio.gather({calls})\n```",
        answer,
        slips,
        f"{blocking} never pauses, so it keeps the thread for the first {times[1]} seconds. A task "
        "that started before it has begun its first sleep, but cannot send until then. A task that "
        f"comes after it cannot even start. So the names {answer} are sent at `{times}` seconds.",
    )


QUESTIONS = [misses_that_a_server_can_afford, ttft_behind_a_miss, order_on_the_event_loop]

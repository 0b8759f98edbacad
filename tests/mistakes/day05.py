import numpy as np


def off_the_edge(threads, counters, line):
    width = -(-8 * counters // line) * line // 8
    memory = np.zeros(threads * width + line, np.int64)
    start = -memory.ctypes.data % line // 8 + 2
    return memory[start : start + threads * width].reshape(threads, width)[:, :counters]


def one_counter_a_row(threads, counters, line):
    memory = np.zeros(threads * line // 8, np.int64)
    return np.lib.stride_tricks.as_strided(memory, (threads, counters), (line, 0))


MISTAKES = {
    "padded_counters": [
        (lambda threads, counters, line: np.zeros((threads, counters), np.int64), "Round each row"),
        (lambda threads, counters, line: np.zeros((threads, 8), np.int64), "Slice the padding"),
        (lambda t, counters, line: np.zeros((t, 9999), np.int64)[:, :counters], "Less padding"),
        (off_the_edge, "line's edge"),
        (one_counter_a_row, "8 bytes of its own"),
    ],
    "huge_pages_for_weights": [(135, "2,097,152"), (128, "left over")],
}

import numpy as np


def mlp(x, gate, up, down):
    return (x @ gate.T / (1 + np.exp(-x @ gate.T)) * (x @ up.T)) @ down.T


def even_shares(x, gate, up, down, rank, size):
    mine = slice(rank * (len(gate) // size), (rank + 1) * (len(gate) // size))
    return mlp(x, gate[mine], up[mine], down[:, mine])


def cuts_afterwards(x, gate, up, down, rank, size):
    units = x @ gate.T / (1 + np.exp(-x @ gate.T)) * (x @ up.T)
    return units[:, rank::size] @ down[:, rank::size].T


MISTAKES = {
    "mlp_share": [
        (even_shares, "left over"),
        (cuts_afterwards, "Cut the weights first"),
        (lambda x, gate, up, down, rank, size: mlp(x, gate, up, down) / size, "Share the work"),
        (lambda x, gate, up, down, rank, size: mlp(x, up, gate, down), "check the formula"),
        (lambda x, gate, up, down, rank, size: mlp(x, gate, up, down[rank::size]), "its inputs"),
    ],
    "bytes_sent_per_token": [(5_242_880, "How many others"), (41_943_040, "nothing to itself")],
    "break_even_microseconds": [(125, "two sums"), (4000, "How many hops")],
}

import math


def fetch(slip):
    def fetch_seconds(tokens, token_bytes, bandwidth, latency, per_trip):
        blocks = tokens // 16
        trips = {"each": blocks, "floor": blocks // per_trip}.get(
            slip, math.ceil(blocks / per_trip)
        )
        return (
            trips * latency + (tokens if slip == "all" else 16 * blocks) * token_bytes / bandwidth
        )

    return fetch_seconds


def always_eight(matches, loads):
    return max(range(8), key=lambda n: matches[n] - loads[n] / 10)


MISTAKES = {
    "break_even_megabits": [(16.1, "in bits")],
    "fetch_seconds": [
        (fetch("each"), "One trip carries"),
        (fetch("floor"), "not full"),
        (fetch("all"), "whole blocks"),
        (lambda *arguments: fetch(None)(*arguments[:4], 2), "all five"),
    ],
    "choose_replica": [
        (lambda matches, loads: max(matches) + 8, "from 0 to 7"),
        (lambda matches, loads: matches.index(max(matches)), "the same block"),
        (lambda matches, loads: loads.index(min(loads)), "A long match"),
        (always_eight, "but not for 2"),
    ],
    "decode_side_tokens": [(0, "Logits"), (1, "fetched whole"), (2048, "shared tier")],
}

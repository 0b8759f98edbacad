def hit(slip):
    def longest_hit(has_kv, has_state, reach):
        def works(n):
            kv = has_kv[n - 1 : n] if slip == "last kv" else has_kv[:n]
            back = {"every state": n, "one state": 1, "too far": reach + 1}.get(slip, reach)
            if slip == "whole window" and 0 < n < reach:
                return False
            return all(kv) and all(has_state[max(n - back, 0) : n])

        return max(filter(works, range(len(has_kv) + 1)))

    return longest_hit


def negative_start(has_kv, has_state, reach):
    every = range(len(has_kv) + 1)
    return max(n for n in every if (all(has_kv[:n]) and all(has_state[n - reach : n])) or not n)


MISTAKES = {
    "blocks_per_snapshot": [(48, "float32"), (192, "a key and a value"), (1536, "tokens")],
    "longest_hit": [
        (lambda has_kv, has_state, reach: None, "from 0 to 0"),
        (lambda has_kv, has_state, reach: 0, "([True], [True], 1) gave 0"),
        (lambda has_kv, has_state, reach: [*has_kv, False].index(False), "state of block 0"),
        (hit("last kv"), "Block 0 has no KV"),
        (hit("every state"), "does no harm"),
        (hit("too far"), "does no harm"),
        (hit("one state"), "To skip 2 takes the state of block 0"),
        (hit("whole window"), "shorter than `reach`"),
        (negative_start, "which is not cached"),
    ],
    "place_snapshots": [
        (lambda blocks, shared: blocks, "a list of whole numbers"),
        (lambda blocks, shared: range(blocks + 1), "never resumed from"),
        (lambda blocks, shared: [shared], "next turn"),
        (lambda blocks, shared: [blocks], "only its system prompt"),
        (lambda blocks, shared: [blocks, 2], "With long system prompts"),
    ],
}

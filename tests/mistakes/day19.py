import torch

from kestrel.kernels.interface import Span, make_batch
from kestrel.lessons.decoding.contiguous import ContiguousCache
from kestrel.lessons.decoding.naive import generate_afresh


class Grows:
    def __init__(self, layers, *sizes):
        self.kept = [[] for _ in range(layers)]

    def store(self, layer, start, keys, values):
        self.kept[layer].append(torch.stack([keys, values]))
        return tuple(torch.cat(self.kept[layer], dim=2))


class OneLayer(ContiguousCache):
    def store(self, layer, start, keys, values):
        return super().store(0, start, keys, values)


class ReturnsAll(ContiguousCache):
    def store(self, layer, start, keys, values):
        super().store(layer, start, keys, values)
        return self.keys[layer], self.values[layer]


class NeverFull(ContiguousCache):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.capacity = float("inf")


def loop(room=None, restarts=False, uploads=True, guards=True):
    """With no arguments it is right."""

    def generate(model, prompt, new_tokens):
        size, k = len(prompt) + new_tokens, model.kernels
        if guards and size > model.max_len:
            raise ValueError("too long")
        kv, tokens, done = k.new_kv(model.config.kv_shape(1, size)), list(prompt), 0
        for _ in range(new_tokens):
            while piece := tokens[done : done + (room or model.max_tokens)]:
                batch = make_batch([Span(piece, 0 if restarts else done, [0], True)], size)
                logits = model.forward(batch.map(k.upload) if uploads else batch, kv)
                done += len(piece)
            tokens.append(int(logits.argmax()))
            yield tokens[-1]

    return generate


MISTAKES = {
    "next_span": [
        (lambda t, done, n, table: Span(t[done : done + n], done, table, True), "reaches the end"),
        (lambda t, done, n, table: Span(t[done:], done, table, True), "`count` tokens"),
        (lambda t, done, n, table: Span(t[done:][:n], 0, table, done + n == len(t)), "position"),
    ],
    "generate_cached": [
        (generate_afresh, "has a new cache"),
        (loop(room=1), "as much of the prompt as fits"),
        (loop(room=99), "`model.max_tokens` is 4"),
        (loop(restarts=True), "at its own position"),
        (loop(uploads=False), "model.kernels.upload"),
        (loop(guards=False), "Raise ValueError"),
        (lambda *arguments: list(loop()(*arguments)), "Use `yield`"),
        (lambda *arguments: iter(list(loop()(*arguments))), "before it yielded"),
        (lambda model, prompt, count: iter([0] * count), "the loop with no cache gives"),
    ],
    "MyContiguousCache": [
        (Grows, "copy the whole cache"),
        (OneLayer, "room of its own"),
        (ReturnsAll, "of shape [3, 2, 4]"),
        (NeverFull, "the token was lost"),
    ],
    "kv_mebibytes": [(4096, "Queries are not kept"), (512, "a key and a value")],
    "batch_limit": [
        (lambda b, w, kv, contexts: len(contexts) * b / w, "reads the KV"),
        (lambda b, w, kv, contexts: b / (w + kv * sum(contexts)), "for each conversation"),
        (lambda b, w, kv, contexts: len(contexts) * b / (100 + 2 * sum(contexts)), "Use all four"),
    ],
}

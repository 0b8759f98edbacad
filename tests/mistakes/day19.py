import torch

from kestrel.lessons.decoding.contiguous import ContiguousCache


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


MISTAKES = {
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
    ],
}

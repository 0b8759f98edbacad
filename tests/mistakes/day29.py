from kestrel.kernels.interface import Span


def padder(block=None, strict=False, front=False, looks=True, logits=True):
    def pad_to_graph(spans, sizes, spare_block):
        roomy = [size for size in sizes if size >= len(spans) + strict]
        if not roomy or (looks and any(len(span.token_ids) > 1 for span in spans)):
            return None
        row = Span([0], 0, [spare_block if block is None else block], logits)
        padding = [row] * (roomy[0] - len(spans))
        return padding + spans if front else spans + padding

    return pad_to_graph


def looks_at_the_last(spans, sizes, spare_block):
    decoding = len(spans[-1].token_ids) == 1 and spans[-1].wants_logits
    return padder(looks=False)(spans, sizes, spare_block) if decoding else None


def commonest(steps, count):
    return [
        *sorted(set(steps) - {max(steps)}, key=steps.get, reverse=True)[: count - 1],
        max(steps),
    ]


MISTAKES = {
    "pad_to_graph": [
        (padder(block=0), "only the spare block"),
        (padder(strict=True), "smallest that fits has 1"),
        (padder(front=True), "the real rows moved"),
        (padder(logits=False), "the padding wants no logits"),
        (padder(looks=False), "a span of 3 tokens"),
        (padder(), "wants no logits"),
        (padder(block=99), "only the spare block"),
        (looks_at_the_last, "A step of 2 has a span of 3 tokens"),
    ],
    "launch_bound_rate": [(159, "overlap"), (833, "the card's limit")],
    "best_graph_sizes": [
        (commonest, "adds 30 rows of padding. 9 is possible"),
        (lambda steps, count: sorted(steps)[:count], "needs a graph too"),
        (lambda steps, count: list(steps)[-count:], "For {4: 1, 1: 9} and 1 graph, it gave [1]"),
    ],
}

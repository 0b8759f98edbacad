import torch

from kestrel.lessons.decoding.attention import attention_weights


def attention(power=0.5, hidden=-torch.inf, diagonal=1, dim=-1):
    def causal_attention(queries, keys, values):
        scores = queries @ keys.mT / queries.shape[-1] ** power
        future = torch.ones_like(scores).triu(diagonal) > 0
        return scores.masked_fill(future, hidden).softmax(dim) @ values

    return causal_attention


def overflows(queries, keys, values):
    weights = (queries @ keys.mT / queries.shape[-1] ** 0.5).exp().tril()
    return weights / weights.sum(-1, keepdim=True) @ values


def asks_pytorch(queries, keys, values):
    return torch.nn.functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)


MISTAKES = {
    "causal_attention": [
        (attention(diagonal=99), "no mask"),
        (attention(diagonal=0), "may look at itself"),
        (attention(hidden=0), "Mask with -inf"),
        (attention(power=0), "Divide the scores"),
        (attention(power=1), "not by head_dim"),
        (attention(dim=-2), "along each row"),
        (overflows, "large scores"),
        (asks_pytorch, "does the whole job"),
        (lambda queries, keys, values: attention_weights(queries, keys) @ values, "Write your own"),
        (lambda queries, keys, values: queries @ keys.mT, "of shape [1, 2, 4]"),
    ],
    "scores_needed": [(270_000_000, "whole square"), (134_865_000, "at itself")],
    "look_one_back": [
        (lambda n: (torch.eye(n, 64).roll(-1, 1), torch.eye(n, 64)), "widen the gap"),
        (lambda n: (100 * torch.eye(n, 64), torch.eye(n, 64)), "Which key"),
    ],
}

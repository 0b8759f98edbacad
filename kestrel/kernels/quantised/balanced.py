"""A checkpoint that computes the same function, and loses less when quantised (appendix 32)."""

from typing import Any

import numpy as np
from numpy import ndarray

from kestrel.kernels.floats import to_float32
from kestrel.kernels.quantised.balancing import TINY, factors, scaled, squares

QKV = "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"
GATE, UP, DOWN = "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"
ATTENTION_NORM, MLP_NORM = "input_layernorm", "post_attention_layernorm"


class Balanced:
    """A large input is divided where it is made: in a norm's scale, or in a row of the MLP's up.

    The residual stream's large channels are those that earlier MLPs write the most to. So layers
    are balanced in order, and a layer's tensors are held until they are asked for. A layer with
    other tensors than Llama's is left as it is.
    """

    def __init__(self, source: Any) -> None:
        self.source, c = source, source.config
        self._stream = np.full(c.hidden_size, TINY)  # each channel's mean square, as estimated
        self._ready: dict[str, ndarray] = {}
        self._shapes: dict[str, tuple[int, ...]] = {
            ATTENTION_NORM: (c.hidden_size,),
            QKV[0]: (c.num_heads * c.head_dim, c.hidden_size),
            **dict.fromkeys(QKV[1:], (c.num_kv_heads * c.head_dim, c.hidden_size)),
            MLP_NORM: (c.hidden_size,),
            **dict.fromkeys((GATE, UP), (c.mlp_size, c.hidden_size)),
            DOWN: (c.hidden_size, c.mlp_size),
        }
        self._waiting = [  # for each layer, the part that each tensor's name stands for
            names
            for index in range(c.num_layers)
            for names in [{f"model.layers.{index}.{part}.weight": part for part in self._shapes}]
            if names.keys() <= source.unread.keys()
        ]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    def read(self, name: str, *shape: int) -> ndarray:
        while any(name in names for names in self._waiting):
            self._balance_layer(self._waiting.pop(0))
        if name not in self._ready:
            return self.source.read(name, *shape)
        if (found := self._ready[name].shape) != shape:
            raise ValueError(f"{name} has shape {found}, not {shape}.")
        return self._ready.pop(name)

    def _balance_layer(self, names: dict[str, str]) -> None:
        w = {part: self.source.read(name, *self._shapes[part]) for name, part in names.items()}
        attention_norm, mlp_norm = to_float32(w[ATTENTION_NORM]), to_float32(w[MLP_NORM])

        q, k, v = (squares(w[part], attention_norm**2)[1] * len(w[part]) for part in QKV)
        before_qkv = factors(self._stream, q + k + v)

        (gate, gate_columns), (up, up_columns) = (squares(w[x], mlp_norm**2) for x in (GATE, UP))
        before_mlp = factors(self._stream, gate_columns + up_columns)

        written, columns = squares(w[DOWN], neurons := gate * up)
        before_down = factors(neurons, columns)
        self._stream = self._stream + written

        balanced = {
            ATTENTION_NORM: attention_norm / before_qkv,
            **{part: scaled(w[part], before_qkv) for part in QKV},
            MLP_NORM: mlp_norm / before_mlp,
            GATE: scaled(w[GATE], before_mlp),
            UP: scaled(w[UP], before_mlp, rows=1 / before_down),
            DOWN: scaled(w[DOWN], before_down),
        }
        self._ready |= {name: balanced[part] for name, part in names.items()}

from kestrel.model.weights import Layer
from kestrel.model.llama import Buffers


def mlp_half(self, layer: Layer, b: Buffers) -> None:
    """Add attention's output to the stream, and leave the MLP's in `b.update`.

    No row looks at another here, so the rows may be any of the batch's.
    """
    k = self.kernels
    k.matmul(b.mixed, layer.output, b.update)
    k.rms_norm(b.residual, b.update, layer.mlp_norm, self.config.norm_eps, b.normed)
    k.matmul(b.normed, layer.gate_up, b.gate_up)
    k.swiglu(b.gate_up, b.gated)
    k.matmul(b.gated, layer.down, b.update)

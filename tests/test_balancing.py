"""Balancing changes no result of the model, and shrinks the inputs that spoil rounding."""

import hashlib
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import FAMILIES, bits, greedy, prompt

from kestrel.browser.checkpoint import QuantisedCheckpoint, write_quantised
from kestrel.devices import choose_kernels
from kestrel.kernels.floats import to_bfloat16, to_float32
from kestrel.kernels.quantised.balanced import Balanced
from kestrel.kernels.quantised.balancing import factors, scaled, squares
from kestrel.kernels.quantised.rounding import quantise
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.weights import load_weights
from kestrel.parts import Parts

GOLDEN = "62249082a25f9b9b"  # of the default model. If it changes, raise `format.VERSION`
UP, DOWN = "model.layers.0.mlp.up_proj.weight", "model.layers.0.mlp.down_proj.weight"


def tensors(checkpoint):
    return {n: checkpoint.read(n, *shape) for n, (*_, shape) in sorted(checkpoint.unread.items())}


def with_outliers(source, folder):
    """The first layer gets a large neuron, and writes a large channel."""
    weights = {name: to_float32(tensor) for name, tensor in tensors(Checkpoint(source)).items()}
    weights[UP][3] *= 64
    weights[DOWN][:, 3] /= 64
    weights[DOWN][5] *= 16
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors*"))
    save_file(weights, folder / "model.safetensors")
    return folder


def test_a_factor_is_the_fourth_root_of_the_ratio_from_1_to_16():
    inputs = np.array([1, 1, 1, 1, 1, 1, 3, 5, 256, 1, 1e20, 0, 1, np.nan])
    columns = np.array([1, 1, 1, 1, 1, 1, 1, 1, 1, 1 / 16, 1, 1, 0, 1])
    assert factors(inputs[:-1], columns[:-1]).tolist() == [1] * 7 + [2, 4, 2, 16, 1, 16]
    assert set(factors(inputs, columns)) == set(factors(np.zeros(3), np.zeros(3))) == {1}


@pytest.mark.parametrize("convert", [to_bfloat16, np.float16, np.float64])
def test_squares_and_scaling_in_each_dtype_and_past_a_whole_tile(convert):
    random = np.random.default_rng(0)
    weight, inputs = convert(random.normal(size=(7, 70))), random.uniform(size=70)
    weight[0, 0] = 0
    values, (outputs, columns) = to_float32(weight), squares(weight, inputs)
    np.testing.assert_allclose(outputs, values**2 @ inputs, rtol=1e-5)
    np.testing.assert_allclose(columns, (values**2).mean(0), rtol=1e-5)
    across, down = (np.float32(2.0 ** random.integers(-4, 5, size)) for size in (70, 7))
    assert np.array_equal(to_float32(scaled(weight, across, down)), values * across * down[:, None])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_balanced_model_gives_the_same_bits(make, families, family, tmp_path):
    folder = with_outliers(families[family], tmp_path / "model")
    plain, balanced = tensors(Checkpoint(folder)), tensors(Balanced(Checkpoint(folder)))
    assert np.array_equal(balanced[DOWN][:, 3], 16 * plain[DOWN][:, 3])
    norm = "model.layers.1.input_layernorm.weight"
    assert plain[norm][5] / balanced[norm][5] == 4
    parts = Parts(checkpoint=lambda *named, **how: Balanced(Checkpoint(*named, **how)))
    [right], [found] = (
        make(folder, kernels="cpu", **how).generate([prompt(40)], greedy(4))
        for how in ({}, {"parts": parts})
    )
    assert bits(found) == bits(right)


def test_a_tensor_is_given_once_and_only_in_its_own_shape(tiny):
    balanced = Balanced(Checkpoint(tiny))
    shape = balanced.unread[UP][-1]
    with pytest.raises(ValueError, match="weight has shape"):
        balanced.read(UP, 1, 1)
    assert balanced.read(UP, *shape).shape == shape
    with pytest.raises(ValueError, match="lacks the tensor"):
        balanced.read(UP, *shape)


def test_a_layer_that_lacks_one_of_llamas_tensors_is_left_as_it_is(tiny, tmp_path):
    folder = with_outliers(tiny, tmp_path / "model")
    plain, source = tensors(Checkpoint(folder)), Checkpoint(folder)
    del source.unread[UP]
    assert np.array_equal(tensors(Balanced(source))[DOWN], plain[DOWN])


def test_a_browser_gets_the_weights_that_int8_has(tiny, tmp_path):
    folder = with_outliers(tiny, tmp_path / "model")
    write_quantised(Balanced(Checkpoint(folder)), tmp_path / "sent", quantise)
    sent, kernels = (
        QuantisedCheckpoint(tmp_path / "sent"),
        choose_kernels("cpu", quantization="int8"),
    )
    layers, shape = load_weights(Checkpoint(folder), kernels).layers, sent.config.matrix_shapes()
    rows, values = sent.read(DOWN, *shape["down"]), kernels.buffer(*shape["down"])
    kernels.embed(layers[0].down, np.arange(len(values), dtype=np.int32), values)
    roots = np.repeat(rows["roots"].astype(int), 32, axis=1)
    whole = (rows["codes"].view(np.uint8) - np.int64(128)) * roots * abs(roots)
    assert np.array_equal(
        values, (np.float32(whole) * rows["scale"][:, None])[:, : values.shape[1]]
    )
    norm = sent.read("model.layers.1.input_layernorm.weight", len(values))
    assert np.array_equal(norm, layers[1].attention_norm)


def test_the_real_models_factors_change_only_with_the_formats_version(smollm):
    found = hashlib.sha256()
    for tensor in tensors(Balanced(Checkpoint(smollm))).values():
        found.update(np.ascontiguousarray(tensor[:2] if tensor.ndim == 2 else tensor))
    assert found.hexdigest()[:16] == GOLDEN

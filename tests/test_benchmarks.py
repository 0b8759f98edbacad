import argparse
import json
import time

import pytest
import torch
import transformers

from benchmarks.cpu.rounds import Rounds, ratio
from benchmarks.cpu.throughput import throughput
from benchmarks.cpu.work import Work, count_weights
from benchmarks.families.files import Files
from benchmarks.families.shapes import SHAPES, first_layers
from benchmarks.record import record
from kestrel.model.config import read_config


def test_rounds_alternate_and_a_slow_contestant_sits_out(monkeypatch):
    order, clock = [], [0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def run(seconds):
        order.append(seconds)
        clock[0] += seconds
        return seconds

    samples = Rounds(3, patience=10).take_turns({"a": lambda: run(2), "b": lambda: run(6)})
    assert order == [2, 6, 6, 2, 2]
    assert ratio(samples["b"], samples["a"]) == {"median": 3, "spread": 0, "runs": 2}


def test_rates_and_ratios_follow_from_the_seconds(smollm, monkeypatch):
    monkeypatch.setattr("benchmarks.cpu.throughput.read_bandwidth", lambda threads: 27e9)
    engines, config = {"kestrel": lambda work: 2.0, "peer": lambda work: 3.0}, read_config(smollm)
    assert count_weights(config) == 134_515_008 - 61 * 576  # all but the norms' scales
    row = throughput(Work(prompt=1, steps=128), engines, config, 2, Rounds(1))
    assert row["tokens/s"]["kestrel"]["median"] == 64
    assert row["tokens/s"]["limit"]["median"] == pytest.approx(100, rel=0.01)
    assert row["kestrel's speed over"]["peer"]["median"] == 1.5


def test_a_record_is_extended_only_by_its_own_commit(tmp_path):
    def rows_after(commit, row):
        arguments = argparse.Namespace(out=tmp_path, commit=commit)
        record(arguments, "cpu", "A CPU", [], {row: 1}, extend=True)
        return list(json.loads((tmp_path / "cpu-a-cpu.json").read_text())["figures"])

    assert rows_after("old", "decode") == ["decode"]
    assert rows_after("old", "prefill") == ["decode", "prefill"]
    assert rows_after("new", "start-up") == ["start-up"]


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        *[("gemma-3-270m", 268), ("gemma-3-1b", 1000), ("lfm2-350m", 354)],
        *[("qwen3.5-0.8b", 752), ("qwen3-30b-a3b", 30_532)],  # Qwen3.5 without its vision encoder
    ],
)
def test_each_shape_has_its_models_size(name, millions):
    config = transformers.AutoConfig.for_model(**SHAPES[name])
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    assert round(model.num_parameters() / 1e6) == millions


def test_a_checkpoint_is_seeded_and_made_once_for_each_shape(tmp_path):
    def weights(folder, layers):
        shape = first_layers(SHAPES["qwen3-30b-a3b"] | small, layers)
        return Files(tmp_path / folder, shape, tmp_path, None).checkpoint() / "model.safetensors"

    small = {"hidden_size": 8, "head_dim": 2, "num_experts": 8, "moe_intermediate_size": 4}
    made = weights("a", 1).stat().st_mtime_ns
    assert weights("a", 1).read_bytes() == weights("b", 1).read_bytes()
    assert weights("a", 1).stat().st_mtime_ns == made
    config = read_config(weights("a", 2).parent)
    assert (config.experts.layers, config.vocab_size) == ((0, 1), 6272)

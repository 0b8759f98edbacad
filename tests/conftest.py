import functools
import signal

import pytest
from hybrids import HYBRIDS, save_hybrid
from hypothesis import settings
from support import FAMILIES, bits, save_model

from kestrel import LLM
from kestrel.model.hub import DEFAULT_MODEL, locate

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored


def pytest_itemcollected(item):
    if {"smollm", "mooncake"}.intersection(item.fixturenames):
        item.add_marker("download")


@pytest.fixture(scope="session")
def families(tmp_path_factory):
    """One tiny checkpoint of each family. Those of Llama 3 and Qwen3 are in several shards."""
    return {
        name: save_model(tmp_path_factory.mktemp(name), name, "200KB" if "3" in name else "1GB")
        for name in FAMILIES
    }


@pytest.fixture(scope="session")
def tiny(families):
    return families["llama"]


@pytest.fixture(scope="session")
def make(tiny):
    """An engine on the tiny Llama, with the numba kernels."""
    return lambda model=tiny, **options: LLM(model, **{"device": "cpu", "num_blocks": 64} | options)


@pytest.fixture(scope="session")
def alone(make):
    """What "the same" means: the bits of one request, on its own, with caching off."""
    llm = make(enable_prefix_caching=False, max_num_batched_tokens=1024)
    run = functools.cache(lambda ids, params: bits(llm.generate([ids], params)[0]))
    return lambda ids, params: run(tuple(ids), params)


@pytest.fixture(scope="session")
def hybrids(tmp_path_factory):
    """One tiny checkpoint of each family that has windows or recurrent layers."""
    return {name: save_hybrid(tmp_path_factory.mktemp(name), name) for name in HYBRIDS}


@pytest.fixture(scope="session")
def alone_on(make):
    """`alone`, for any folder and options."""

    @functools.cache
    def on(folder, **options):
        llm = make(folder, enable_prefix_caching=False, num_blocks=600, **options)
        run = functools.cache(lambda ids, params: bits(llm.generate([ids], params)[0]))
        return lambda ids, params: run(tuple(ids), params)

    return on


@pytest.fixture(scope="session")
def smollm():
    return locate(DEFAULT_MODEL)


@pytest.fixture(scope="session")
def talker(tmp_path_factory, smollm):
    """A tiny random model with the real tokenizer and chat template."""
    folder = save_model(tmp_path_factory.mktemp("talker"), vocab_size=49152)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).write_bytes((smollm / name).read_bytes())
    return folder

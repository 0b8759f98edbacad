import errno
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support import bits, greedy, prompt

from kestrel import Parts
from kestrel.cache import blockfile
from kestrel.cache.store import DiskStore
from kestrel.lessons.crashes.faults import files_in
from kestrel.upkeep.records import QUOTA_RECORD
from kestrel.upkeep.tally import TALLY

B = 16
IDS = prompt(4 * B + 1)


def files(folder):
    return [path for path in files_in(folder) if path.name not in (TALLY, QUOTA_RECORD)]


def size(folder):
    return sum(path.stat().st_size for path in files(folder))


@pytest.fixture
def reused(make, alone, tmp_path):
    """Start an engine on the folder, check that it answers the same, and count blocks reused."""

    def run(ids=IDS, **options):
        with make(**{"cache_dir": tmp_path} | options) as llm:
            [result] = llm.generate([ids], greedy())
        assert bits(result) == alone(ids, greedy())
        return result.cached_tokens // B

    return run


@pytest.fixture(scope="module")
def file_size(make, tmp_path_factory):
    with make(cache_dir=(folder := tmp_path_factory.mktemp("one"))) as llm:
        llm.generate([prompt(B)], greedy(1))
    return size(folder)


def test_a_restart_reuses_private_files(reused, tmp_path):
    assert [reused(), reused()] == [0, 4]
    if sys.platform != "win32":  # which has no modes
        assert [path.stat().st_mode & 0o777 for path in files(tmp_path)] == [0o600] * 4
        assert {p.stat().st_mode & 0o777 for p in tmp_path.rglob("*") if p.is_dir()} == {0o700}


def test_a_normal_exit_saves_without_close(reused, tiny, tmp_path):
    script = f"""import time, kestrel, kestrel.cache.store
class Slow(kestrel.cache.store.DiskStore):
    def save(self, *block):
        time.sleep(0.2)
        return super().save(*block)
parts = kestrel.Parts(store=Slow)
llm = kestrel.LLM({str(tiny)!r}, device="cpu", cache_dir={str(tmp_path)!r}, parts=parts)
llm.generate([{IDS}], kestrel.SamplingParams(max_tokens=1))"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert reused() == 4


def test_version_1_of_the_format():
    """These bytes are what users have on disk. Every later release must read them."""
    header = (
        b'{"checksum":{"dtype":"U8","shape":[16],"data_offsets":[0,16]},'
        b'"fingerprint":{"dtype":"U8","shape":[32],"data_offsets":[16,48]},'
        b'"kv":{"dtype":"U8","shape":[2],"data_offsets":[48,50]},'
        b'"version":{"dtype":"U8","shape":[1],"data_offsets":[50,51]}}      '
    )
    checksum = bytes.fromhex("dfd390d0b776daba1a42b32b40e48376")
    content = len(header).to_bytes(8, "little") + header + checksum + b"F" * 32 + b"KV" + b"\1"
    assert blockfile.decode(b"F" * 32, content).tobytes() == b"KV"


def test_version_1_of_the_key(make, tmp_path):
    """A change here turns every stored block into a miss."""
    identity = dict(make(cache_dir=tmp_path).engine.scheduler.cache.identity)
    assert len(identity.pop("weights")) == 64 and identity.pop("numerics").startswith("cpu-")
    assert identity == {
        "config": {
            "vocab_size": 331, "hidden_size": 120, "mlp_size": 150, "num_layers": 2,
            "num_heads": 6, "num_kv_heads": 2, "head_dim": 20, "max_len": 1024, "norm_eps": 1e-6,
            "rope_theta": 10000.0, "rope_scaling": None, "head_norm": False, "tied": True,
        },
        "dtype": "torch.bfloat16", "block_size": 16, "parallel_size": 1,
    }  # fmt: skip


def test_no_flipped_bit_and_no_cut_goes_unnoticed():
    content = blockfile.encode(b"F" * 32, np.arange(16, dtype=np.uint8))
    spoiled = [content[:end] for end in range(len(content))] + [content + b"\0"]
    for bit in range(8 * len(content)):
        flipped = bytearray(content)
        flipped[bit // 8] ^= 1 << bit % 8
        spoiled.append(bytes(flipped))
    for damaged in spoiled:
        with pytest.raises(ValueError):
            blockfile.decode(b"F" * 32, damaged)


def test_whatever_kv_depends_on_is_in_the_key(make, tiny, tmp_path):
    model, cache = shutil.copytree(tiny, tmp_path / "model"), tmp_path / "cache"

    def hits(salt=None, **options):
        with make(model, cache_dir=cache, **options) as llm:
            return llm.generate([IDS], greedy(1), cache_salt=salt)[0].cached_tokens

    assert hits() == 0
    assert hits(max_model_len=100, num_blocks=9, num_threads=1) == 4 * B
    assert [hits(dtype="float32"), hits(block_size=8), hits(kernels="reference"), hits("t")] == [
        0
    ] * 4
    config = model / "config.json"
    config.write_text(config.read_text().replace("10000.0", "20000.0"))
    assert [hits(), hits()] == [0, 4 * B]
    weights = model / "model.safetensors"
    status, content = weights.stat(), bytearray(weights.read_bytes())
    content[-5000] ^= 1
    weights.write_bytes(content)
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert hits() == 0


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "swapped"])
def test_damaged_files_miss_and_are_replaced(reused, tmp_path, caplog, damage):
    reused()
    contents = [path.read_bytes() for path in files(tmp_path)]
    for index, (path, content) in enumerate(zip(files(tmp_path), contents, strict=True)):
        flipped = content[:900] + bytes([content[900] ^ 4]) + content[901:]
        ways = {
            "empty": b"",
            "cut": content[:-9],
            "flipped": flipped,
            "swapped": contents[index - 1],
        }
        path.write_bytes(ways[damage])
    assert [reused(), reused()] == [0, 4]
    assert len(caplog.records) == 1 and "damaged" in caplog.text


def test_the_quota_takes_old_prefixes_first_and_tails_before_heads(reused, tmp_path, file_size):
    quota, other = {"cache_bytes": 6 * file_size}, prompt(4 * B + 1, seed=1)
    assert [reused(**quota), reused(other, **quota)] == [0, 0]
    assert size(tmp_path) == 6 * file_size
    assert [reused(other, **quota), reused(**quota), reused(other, **quota)] == [4, 2, 2]


def test_a_prompt_larger_than_the_quota_keeps_its_head(reused, tmp_path, file_size):
    assert [reused(cache_bytes=3 * file_size) for _ in range(3)] == [0, 3, 3]
    assert reused(cache_bytes=0) in range(4) and files(tmp_path) == []


def test_the_quota_covers_other_models_and_spares_other_files(
    make, families, reused, tmp_path, file_size
):
    reused()
    shard = files(tmp_path)[0].parent
    theirs = [tmp_path / f"{'a' * 64}.safetensors", tmp_path / "kestrel-kv/notes", shard / "x.tmp"]
    for path in theirs:
        path.touch()
    other_version = tmp_path / f"kestrel-kv/v2/00/{'0' * 64}.safetensors"
    other_version.parent.mkdir(parents=True)
    other_version.write_bytes(bytes(file_size))
    with make(families["qwen3"], cache_dir=tmp_path, cache_bytes=5 * file_size) as llm:
        llm.generate([IDS], greedy())
    assert llm.stats()["disk_saved_blocks"] == 3 and size(tmp_path) <= 5 * file_size
    make(cache_dir=tmp_path, cache_bytes=10).close()
    assert files(tmp_path) == sorted(theirs)


def test_what_a_killed_writer_left_is_cleared(reused, tmp_path):
    reused()
    old, new = (files(tmp_path)[0].with_suffix(f".{digit * 16}.tmp") for digit in "01")
    old.write_bytes(b"half")
    new.write_bytes(b"half")
    os.utime(old, (time.time() - 100,) * 2)
    assert (reused(), old.exists(), new.exists()) == (4, False, True)


def test_a_disk_that_fills_up_and_is_cleared(make, alone, reused, tmp_path, monkeypatch, caplog):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with make(cache_dir=tmp_path) as llm:
        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_bytes", write_half)
            assert bits(llm.generate([IDS], greedy())[0]) == alone(IDS, greedy())
            llm.flush()
        assert files(tmp_path) == [] and caplog.text.count("No space left") == 1
        llm.generate([IDS], greedy())
    assert reused() == 4


def test_a_folder_that_cannot_be_used_costs_a_warning(reused, tmp_path, caplog):
    (tmp_path / "file").write_text("mine")
    assert reused(cache_dir=tmp_path / "file") == 0
    assert "Disk cache" in caplog.text and (tmp_path / "file").read_text() == "mine"


def test_a_folder_deleted_under_a_running_engine(make, reused, tmp_path):
    with make(cache_dir=tmp_path) as llm:
        llm.generate([IDS], greedy())
        llm.flush()
        shutil.rmtree(tmp_path)
        llm.generate([IDS], greedy())
    assert reused() == 4


@pytest.mark.parametrize("max_jobs", [2, 4096])
def test_a_stuck_writer_stalls_nothing_and_saves_each_blocks_own_kv(
    make, reused, tmp_path, max_jobs
):
    gate = threading.Event()

    class Stuck(DiskStore):
        def save(self, *block):
            assert gate.wait(60)
            return super().save(*block)

    prompts = [prompt(2 * B + 1, seed) for seed in range(4)]
    with make(cache_dir=tmp_path, num_blocks=7, parts=Parts(store=Stuck)) as llm:
        llm.engine.scheduler.cache.max_jobs = max_jobs
        stuck = threading.Event()  # from before the first block, so that no race decides the rest
        llm.engine.scheduler.cache.writer.jobs.put(lambda: (stuck.set(), gate.wait(60)))
        assert stuck.wait(60)
        llm.generate(prompts, greedy(40))
        assert llm.stats()["preemptions"] and llm.stats()["evictions"] and not files(tmp_path)
        assert llm.engine.scheduler.cache.writer.jobs.qsize() <= 2 * max_jobs
        gate.set()
    found = [reused(ids) for ids in prompts]
    assert found[-1] == 2 and (max_jobs == 2 or found == [2] * 4)


def test_two_engines_on_one_folder(make, alone, tmp_path, file_size):
    options = {"cache_dir": tmp_path, "cache_bytes": 20 * file_size}
    with make(**options) as one, make(**options) as two:
        for seed in range(12):
            one.generate([prompt(3 * B + 1, seed)], greedy())
            one.flush()
            [result] = two.generate([ids := prompt(3 * B + 1, seed)], greedy())
            assert (result.cached_tokens, bits(result)) == (3 * B, alone(ids, greedy()))
            one, two = two, one
    assert 15 * file_size <= size(tmp_path) <= 20 * file_size

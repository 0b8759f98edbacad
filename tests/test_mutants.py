"""A seeded sample of `make test-mutants`, and the tool's own parts."""

import os
import subprocess
import sys
from pathlib import Path

from mutation.mutants import Answer

SOURCE = """
def blocks(pool, tokens):
    tokens += 1
    return pool.blocks_for(tokens) > 0
"""


def test_each_mutant_differs_in_one_place():
    answer = Answer(SOURCE)
    inputs = [variable or "block_size" for _, variable, _ in answer.inputs]
    values = {inputs.index("tokens"): 9, inputs.index("block_size"): 4}
    found = {x.name.split(" @")[0]: x.source.splitlines()[1:] for x in answer.mutants(values)}
    kept = "    return -(-tokens // pool.block_size) > 0"
    assert len(found) == 8
    assert found["drop tokens += 1"] == ["    pass", kept]
    assert found["1 -> 2"] == ["    tokens += 2", kept]
    assert found["fix tokens"] == ["    tokens = 9", "    tokens += 1", kept]
    assert found["fix pool.block_size"][1] == "    return -(-tokens // 4) > 0"
    assert found["use -(-tokens // pool.block_size) >= 0"][1].endswith(">= 0")


def mutate(*arguments):
    command = [sys.executable, "-m", "mutation", *arguments]
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_no_mutant_of_a_seeded_sample_passes_unless_it_is_harmless():
    said = mutate("--light", "--sample", "2")
    assert said.count(" mutants, ") > 70 and said.endswith(" 0 faults.\n")


def test_no_literal_size_passes_in_the_scheduler_or_the_prefix_cache():
    said = mutate("22", "24", "--match", "^fix .*block_size")
    assert "grow_table: 1 mutants, 0 pass" in said and "next_to_start: 1 mutants, 0 pass" in said

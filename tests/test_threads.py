"""Engines in several threads of one process."""

import os
import subprocess
import sys

import numba

from kestrel.kernels.cpu.kernel_set import CpuKernels

TWO_ENGINES = """
import sys
from concurrent.futures import ThreadPoolExecutor
import numba
from kestrel import LLM, SamplingParams

def run(_):
    for _ in range(2):  # so that one starts while the other is running
        with LLM(sys.argv[1], device="cpu", num_blocks=64) as llm:
            params = SamplingParams(max_tokens=4, temperature=0, ignore_eos=True, logprobs=True)
            [result] = llm.generate([list(range(65))], params)
    return result.token_ids, result.logprobs

with ThreadPoolExecutor(2) as pool:
    print(list(pool.map(run, range(2))) == [run(0)] * 2, numba.threading_layer())
"""


def test_two_engines_take_turns_on_the_workqueue_layer(tiny):
    layer = {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "2"}
    command = [sys.executable, "-c", TWO_ENGINES, tiny]
    ran = subprocess.run(command, env=os.environ | layer, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (0, "True workqueue\n"), ran.stderr


def test_the_other_layers_take_no_lock(make):
    bare = isinstance(make().engine.runner.kernels, CpuKernels)
    assert bare == (numba.threading_layer() != "workqueue")

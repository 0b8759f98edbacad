"""Fail if a mutant passes its check and is not listed as harmless, or if that list is stale."""

import argparse
import json
import os
import random
import re
import sys
from collections import Counter

# Before numba, PyTorch or Triton is imported. OpenMP's threads do not survive a fork.
os.environ |= {"NUMBA_THREADING_LAYER": "workqueue", "OMP_NUM_THREADS": "1"}
os.environ |= {"TRITON_INTERPRET": "1", "TOKENIZERS_PARALLELISM": "false"}


def main():
    from kestrel.course.checking.exercise import days_with_exercises, exercises_of
    from mutation.trial import ANY, Trial

    parser = argparse.ArgumentParser("make test-mutants", description=__doc__)
    parser.add_argument("which", nargs="*", help="days' numbers or exercises' names; else all")
    parser.add_argument("--match", default="", help="only mutants whose names match this pattern")
    parser.add_argument("--sample", type=int, help="only this many mutants of each, seeded")
    options, counts = parser.parse_args(), Counter()
    for day in days_with_exercises():
        for name in exercises_of(day):
            if options.which and not {str(day), name} & {*options.which}:
                continue
            if not callable((exercise := exercises_of(day)[name]).solution) or exercise.unavailable:
                continue
            trial = Trial(day, name)
            every = trial.mutants()
            mutants = [x for x in every if re.search(options.match, x.name)]
            if options.sample:
                mutants = random.Random(name).sample(mutants, min(options.sample, len(mutants)))
            passing = [mutant for mutant in mutants if trial.passes(mutant)]
            faults = [("passes", x.name) for x in passing if not trial.is_listed(x)]
            possible = {x.name for x in every if x in passing or x not in mutants}
            stale = trial.harmless.keys() - possible - {ANY}
            faults += [("is listed, and fails or is gone", x) for x in sorted(stale)]
            print(f"day {day} {name}: {len(mutants)} mutants, {len(passing)} pass", flush=True)
            for fault, mutant in faults:
                print(f"    {fault}: {json.dumps(mutant)}", flush=True)
            counts.update(mutants=len(mutants), passing=len(passing), faults=len(faults))
    print(f"{counts['mutants']} mutants, {counts['passing']} pass, {counts['faults']} faults.")
    sys.exit(bool(counts["faults"] or not counts["mutants"]))


main()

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

from kestrel.course.checking.exercise import days_with_exercises, exercises_of
from mutation.trial import ANY, Trial


def chosen(options):
    for day in days_with_exercises():
        for name, listed in exercises_of(day).data.items():
            is_wanted = not options.which or {str(day), name} & {*options.which}
            if is_wanted and callable(listed.solution) and not listed.unavailable:
                yield day, name


def examine(trial, options):
    """The mutants that were tried, those that pass, and (a fault, the mutant's name) pairs."""
    every = trial.mutants()
    tried = [x for x in every if re.search(options.match, x.name)]
    if options.listed:
        tried = [x for x in tried if trial.is_listed(x)]
    if options.sample:
        tried = random.Random(trial.name).sample(tried, min(options.sample, len(tried)))
    passing = [x for x in tried if trial.passes(x)]
    faults = [("passes", x.name) for x in passing if not trial.is_listed(x)]
    possible = {ANY, *(x.name for x in every if x in passing or x not in tried)}
    faults += [("is listed, and fails or is gone", x) for x in sorted({*trial.harmless} - possible)]
    for mutant in passing if options.engine and trial.exercise.fit else ():
        found = trial.differences_in_the_engine(mutant)
        faults += [(f"in the engine, differs in {what}", mutant.name) for what in found]
    return tried, passing, faults


def main():
    parser = argparse.ArgumentParser("python -m mutation", description=__doc__)
    add = parser.add_argument
    add("which", nargs="*", help="days' numbers or exercises' names; by default, all")
    add("--match", default="", help="only the mutants whose names match this pattern")
    add("--listed", action="store_true", help="only the mutants that are listed as harmless")
    add("--sample", type=int, help="only this many mutants of each answer, seeded")
    add("--engine", action="store_true", help="run a part's passing mutants in the real engine")
    options, counts = parser.parse_args(), Counter()
    for day, name in chosen(options):
        tried, passing, faults = examine(Trial(day, name), options)
        print(f"day {day} {name}: {len(tried)} mutants, {len(passing)} pass", flush=True)
        for fault, mutant in faults:
            print(f"    {fault}: {json.dumps(mutant)}", flush=True)
        counts.update(mutants=len(tried), passing=len(passing), faults=len(faults))
    print(f"{counts['mutants']} mutants, {counts['passing']} pass, {counts['faults']} faults.")
    sys.exit(bool(counts["faults"] or not counts["mutants"]))


main()

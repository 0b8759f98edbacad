"""Day 28's soak test, on the parts that the reader has saved. It needs a process of its own."""

import json
import subprocess
import sys
from dataclasses import asdict
from typing import Any


def soak_mine(*names: str, kills: int) -> list[dict[str, Any]]:
    """One record for each kill. Ours stands in for a part that is not saved."""
    command = [sys.executable, "-m", "kestrel.course.labs.kills", str(kills), *names]
    report = json.loads(subprocess.check_output(command).splitlines()[-1])
    print(f"Your parts: {', '.join(report['yours']) or 'none yet'}.")
    return list(report["rounds"])


def _main(kills: str, *names: str) -> None:
    from kestrel import Parts
    from kestrel.course.reader.parts import saved_parts
    from kestrel.course.reader.seams import parts_for
    from kestrel.lessons.crashes.soak import soak

    yours = [part for part in saved_parts(names)[0] if not part.replaced_by]
    parts = Parts(**parts_for({seam: x for part in yours for seam, x in part.seams.items()}))
    rounds = [asdict(each) for each in soak(int(kills), parts=parts)]
    print(json.dumps({"yours": [part.name for part in yours], "rounds": rounds}))


if __name__ == "__main__":
    _main(*sys.argv[1:])

"""Copy the headline rows of a `make bench` record into the package, where day 30 can read them."""

import argparse
import json
from pathlib import Path
from typing import Any

TABLE = Path(__file__).parents[1] / "kestrel/course/figures/peers.txt"
ROWS = {
    "decode": "Decode, one stream",
    "decode-after-2048": "Decode, after 2,048 tokens",
    "decode-16-streams": "Decode, 16 streams",
    "prefill-512": "Prefill, 512 tokens",
    "prefill-2048": "Prefill, 2,048 tokens",
}


def lines(record: dict[str, Any]) -> list[str]:
    figures = record["figures"]
    found = [
        f"Recorded on {record['hardware']} ({figures['instructions']['kestrel']}), "
        f"{figures['threads']} threads, {record['date']}: {figures['model']} in bf16."
        " transformers has the faster of bf16 and float32.",
        "Tokens a second\tKestrel\tllama.cpp\ttransformers\tOver the faster peer",
    ]
    for row in filter(figures.__contains__, ROWS):
        speeds = {name: runs["median"] for name, runs in figures[row]["tokens/s"].items()}
        theirs = max(speeds.get(name, 0) for name in ("transformers", "transformers-float32"))
        columns = speeds["kestrel"], speeds["llama.cpp"], theirs
        cells = (f"{speed:,.0f}" if speed else "not run" for speed in columns)
        ratio = round(columns[0]) / round(max(columns[1:]))  # of the figures that it stands beside
        found.append("\t".join([ROWS[row], *cells, f"× {ratio:.2f}"]))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path, help="from benchmarks/results, with llama.cpp in it")
    record = json.loads(parser.parse_args().record.read_bytes())
    TABLE.write_text("\n".join(lines(record)) + "\n", encoding="utf-8")

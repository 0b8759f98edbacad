"""Day 22's engine, with the second pool in its accounts (appendix 35)."""

from typing import Any

from kestrel.engine.engine import Engine
from kestrel.hybrid.scheduler import HybridScheduler


class HybridEngine(Engine):
    scheduler: HybridScheduler
    runner: Any

    def stats(self) -> dict[str, int]:
        """`kv_bytes` is all that the two pools hold, for requests and for the cache."""
        with self.lock:
            stats, slots = super().stats(), self.scheduler.slots
            total, free = slots.pool.num_blocks, slots.pool.free
            ours = {
                "total": total,
                "free": free,
                "cached": slots.idle,
                "used": total - slots.available,
            }
            stats |= {f"{state}_{slots.kind.name}": count for state, count in ours.items()}
            stats["evictions"] += slots.evictions
        blocks = stats["total_blocks"] - stats["free_blocks"]
        stats["kv_bytes"] = blocks * self.runner.kv_bytes + (total - free) * slots.kind.slot_bytes
        if not self.runner.kv_bytes:  # no layer has full attention, so slots are the only blocks
            stats |= {f"{state}_blocks": count for state, count in ours.items()}
        return stats

"""Clear from the shared tier what has been cleared from a folder (appendix 34)."""

from collections.abc import Collection, Sequence
from pathlib import Path

from kestrel.base.private import write_private
from kestrel.sharing.connection import Connection
from kestrel.sharing.store import delete_keys
from kestrel.upkeep.labels import Label, Selection
from kestrel.upkeep.notices import alone_in
from kestrel.upkeep.records import SharedTier, read_tiers
from kestrel.upkeep.tally import NOBODY

ANY_ENGINE = "?" * 16  # a pattern for keys


def clear_servers(
    home: Path,
    selections: Sequence[Selection],
    labels: Collection[Label | None],  # of the files that were deleted
    given: Sequence[Connection],  # they bring passwords, and servers that the folder did not record
) -> tuple[int, list[str]]:
    """Return how many blocks went, and a sentence about each server that still has some."""
    model, recorded = selections[0].model, read_tiers(home)
    owners = {(each.model, each.engine) for each in (*labels, *recorded) if each}
    known = {Connection(tier.url).database for tier in recorded}
    tiers = [SharedTier(link.public_url, *owner) for link in given for owner in owners]
    if None in labels:  # no engine is known for those
        strange = [link for link in given if link.database not in known]
        tiers += [SharedTier(link.public_url, model or NOBODY, ANY_ENGINE) for link in strange]
    servers: dict[str, list[SharedTier]] = {}
    for tier in dict.fromkeys(recorded + tiers):
        if model in (None, tier.model):
            servers.setdefault(Connection(tier.url).database, []).append(tier)
    links, count, left = {link.database: link for link in given}, 0, []
    for database, there in servers.items():
        link = links.get(database) or Connection(there[0].url)
        try:
            for engine in {tier.engine for tier in there}:
                count += sum(
                    delete_keys(link, engine, selection.tenant) for selection in selections
                )
        except OSError as error:
            left.append(str(error))
            for tier in set(there).difference(recorded):  # the next try will find no labels
                write_private(tier.path(home), tier.content())
        else:
            with alone_in(home.parent) as alone:
                for tier in there if alone and selections[0].tenant is None else ():
                    tier.path(home).unlink(missing_ok=True)
        finally:
            link.client.close()
    return count, left

"""`kestrel cache`: look at a disk cache, empty it, or test it against crashes."""

import json
import runpy
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from kestrel.base.files import with_room_below
from kestrel.cli.shell import ENGINE_FLAGS, app, notes

if TYPE_CHECKING:
    from kestrel.cache.store import DiskStore

cache = Typer(no_args_is_help=True, help="Look after a folder of KV blocks.")
app.add_typer(cache, name="cache")

Folder = Annotated[Path, Option(help="The folder that the engine was given.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


@cache.command()
def stats(
    cache_dir: Folder,
    verify: Annotated[bool, Option(help="Read every block, and count the damaged.")] = False,
    as_json: Json = False,
) -> None:
    """Count the blocks and bytes that Kestrel keeps in a folder. Changes nothing."""
    from kestrel.base.machine import in_bytes
    from kestrel.upkeep.records import read_quota
    from kestrel.upkeep.survey import by_model
    from kestrel.upkeep.tally import read_tally

    store = _open(cache_dir)
    try:
        files = list(store.files())
    except OSError as error:
        raise ValueError(f"Cannot read {error.filename}: {error.strerror}.") from error
    blocks = [Path(file.path) for file in files if not file.path.endswith(".tmp")]
    size, versions = sum(f.size for f in files), Counter(b.parts[-3] for b in blocks)
    found = {"blocks": len(blocks), "bytes": size, "unfinished": len(files) - len(blocks)}
    if verify:
        found["damaged"] = sum(_damaged(store, block) for block in blocks)
    tally, quota = read_tally(store.home), read_quota(store.home)
    tally.quota = tally.quota if quota is None else quota
    models = by_model((file for file in files if not file.path.endswith(".tmp")), tally)
    if as_json:
        print(json.dumps(found | {"versions": versions, "quota": tally.quota, "models": models}))
        return
    print(f"{store.home}: {len(blocks):,} blocks, {in_bytes(size)}")
    rows = {f"in format {version}": count for version, count in sorted(versions.items())}
    rows["unfinished writes"] = found["unfinished"]
    for name, count in (rows | ({"damaged": found["damaged"]} if verify else {})).items():
        print(f"  {name:<18}{count:>10,}")
    if quota is not None:
        print(f"Its quota is {in_bytes(quota)}.")
    elif tally.quota is not None:
        print(f"It has been full. Its quota then was {in_bytes(tally.quota)}.")
    for model in models:
        _describe(model)


def _describe(model: dict[str, Any]) -> None:
    from kestrel.base.machine import in_bytes

    def amount(kind: str) -> str:
        tokens = model[f"{kind}tokens"]
        return (
            f"{model[f'{kind}blocks']:,} blocks{'' if tokens is None else f', {tokens:,} tokens'}"
        )

    print(repr(model["model"]) if model["model"] else "With no owner recorded")
    print(f"  holds {amount('')}, {in_bytes(model['bytes'])}")
    if model["quota_tokens"]:
        print(f"  the whole quota would hold {model['quota_tokens']:,} of its tokens")
    for kind, meaning in {"deleted_": "deleted to make room", "declined_": "found no room"}.items():
        if model[f"{kind}blocks"]:
            print(f"  {meaning}: {amount(kind)}")


@cache.command()
def clear(
    cache_dir: Folder,
    model: Annotated[str | None, Option(help="Only this model's, as `stats` names it.")] = None,
    cache_salt: Annotated[str | None, Option(help="Only this tenant's.")] = None,
    api_key: Annotated[
        list[str] | None,
        Option(help="Only this key's. --cache-salt narrows it."),
    ] = None,
    cache_url: Annotated[
        list[str] | None,
        Option(
            help="A shared cache, with its password.",
            envvar=ENGINE_FLAGS["cache_url"].metadata["env"],
        ),
    ] = None,
) -> None:
    """Delete Kestrel's blocks from a folder, and from the shared caches that it was used with.

    Running engines forget them too. Blocks that record no owner may be anybody's, so --model and
    --cache-salt delete those as well.
    """
    from kestrel.base.machine import in_bytes
    from kestrel.cache.tenants import is_of_a_key, key_salt, scope_of
    from kestrel.sharing.clearing import clear_servers
    from kestrel.sharing.connection import Connection
    from kestrel.upkeep import clearing
    from kestrel.upkeep.labels import Selection, model_name

    store, given = _open(cache_dir), [Connection(url) for url in cache_url or ()]
    name = None if model is None else model_name(model)
    salts = [key_salt(key, cache_salt) for key in api_key] if api_key else [cache_salt]
    selections = [
        Selection(name, tenant=None if salt is None else scope_of(salt)) for salt in salts
    ]
    files = clearing.Deleted()
    try:
        for salt, selection in zip(salts, selections, strict=True):
            files |= clearing.clear(store, selection, is_of_a_key(salt))
        labels = {label for file, label in files.items() if not file.path.endswith(".tmp")}
        shared, left = clear_servers(store.home, selections, labels, given)
    except OSError as error:
        raise ValueError(
            f"Cannot change {error.filename or store.home}: {error.strerror}. Blocks may be left "
            "in the folder, in running engines and in any shared cache."
        ) from error
    print(f"Deleted {len(files):,} files, {in_bytes(sum(file.size for file in files))}.")
    if unlabelled := list(files.values()).count(None):
        print(f"Of those, {unlabelled:,} recorded no owner.")
    if shared:
        print(f"Deleted {shared:,} blocks from the shared cache.")
    if left:
        raise ValueError(
            f"{' '.join(left)} The blocks there are left, and would come back. Run this again when "
            "the server is up, with any password in KESTREL_CACHE_URL. If it is gone for good, "
            f"delete the shared-v1-*.json files that name it in {store.home}."
        )
    if len(files) == unlabelled and not shared and selections != [Selection()]:
        print("No block has that owner. `kestrel cache stats` names the models.")
        if cache_salt is not None and not api_key:
            print("If that salt was sent with an API key, give --api-key too.")


@cache.command()
def soak(
    kills: Annotated[int, Option(min=1, help="How many writers to kill.")] = 200,
    seed: Annotated[int, Option(help="For the prompts and the delays.")] = 0,
    cache_dir: Annotated[
        Path | None, Option(help="Test this folder's file system, in a temporary folder inside it.")
    ] = None,
    store: Annotated[str | None, Option(help="A store of your own, as FILE.py:CLASS.")] = None,
    as_json: Json = False,
) -> None:
    """Kill a writing engine at random moments, and check that each restart gives the same bits."""
    from kestrel.cache.store import DiskStore

    new_store = _class_in(store) if store else DiskStore
    from kestrel.lessons.crashes.soak import soak

    try:
        rounds = soak(kills, seed, cache_dir, new_store)
    except OSError as error:
        raise ValueError(f"The soak could not run: {error}") from error
    each = [asdict(round_) for round_ in rounds]
    totals = {name: sum(row[name] for row in each) for name in each[0] if name != "delay"}
    if as_json:
        print(json.dumps({"kills": kills, **totals, "rounds": each}))
    else:
        for name, count in {"kills": kills, **totals}.items():
            print(f"{name.replace('_', ' '):<20}{count:>8,}")
    if totals["wrong_answers"] or totals["disk_errors"] or totals["over_quota"]:
        raise ValueError("The store failed the soak: wrong answers, disk errors or over quota.")
    if not totals["blocks_loaded"]:
        notes.print("No restart loaded a block, so this says nothing about the store.", style="red")


def _open(folder: Path) -> "DiskStore":
    from kestrel.cache.store import DiskStore

    if not folder.expanduser().is_dir():
        raise ValueError(f"{folder} is not a folder. Give the one that the engine was given.")
    return DiskStore(with_room_below(folder.expanduser()), quota=0)  # no command saves or tidies


def _damaged(store: "DiskStore", block: Path) -> bool:
    """Files of another version of the format are not ours to judge."""
    fingerprint = bytes.fromhex(block.stem)
    try:
        if block == store.path(fingerprint):
            store.load(fingerprint)
    except (ValueError, OSError):
        return True
    return False


def _class_in(place: str) -> Any:
    file, _, name = place.rpartition(":")
    if not Path(file).is_file() or name not in (names := runpy.run_path(file)):
        raise ValueError(f"--store takes a Python file and a class in it, as FILE:CLASS: {place}")
    return names[name]

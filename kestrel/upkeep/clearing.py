"""Clear a folder so that it stays cleared, even while engines are using it (day 28)."""

from pathlib import Path

from kestrel.base.files import delete
from kestrel.cache.store import DiskStore, File
from kestrel.upkeep.labels import Label, Selection, read_header
from kestrel.upkeep.notices import EMPTY_NOTICE, NOTICE, alone_in, post, post_empty
from kestrel.upkeep.records import KEYS_UNLABELLED
from kestrel.upkeep.tally import TALLY

Deleted = dict[File, Label | None]


def clear(
    store: DiskStore, selection: Selection, of_a_key: bool = False, block_bytes: int | None = None
) -> Deleted:
    """A block with no label goes too if it may be a chosen one, or a cleared prompt could hit.

    It cannot be an API key's, since labels are older than those, nor an engine's of another size.
    """
    home, deleted = store.home, Deleted()
    may_lack_labels = not of_a_key or (home / KEYS_UNLABELLED).exists()

    def delete_chosen() -> None:
        for file in store.files():
            label, size = read_header(file.path)
            may_be = not size or (may_lack_labels and block_bytes in (None, size))
            if selection.covers(label) if label else may_be:
                delete(file.path)
                deleted[file] = label

    with alone_in(home.parent) as alone:
        if alone:
            for name in (NOTICE, EMPTY_NOTICE):
                delete(home / name)
        elif not _posted(home, selection):
            delete_chosen()  # to make room for the notice
            if not _posted(home, selection):
                post_empty(home)
        delete_chosen()
        if selection == Selection():
            for name in (TALLY, KEYS_UNLABELLED) if alone else (TALLY,):
                delete(home / name)
            store.clear()  # the empty folders
    return deleted


def _posted(home: Path, selection: Selection) -> bool:
    try:
        post(home, selection)
    except OSError:
        return False
    return True

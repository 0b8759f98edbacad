"""Each API key is a tenant, which clears its own blocks and nobody else's."""

import shutil

import pytest
from test_disk_tools import VERSION_1, cache, on_the_pinned_model
from test_shared import client, patient, server  # noqa: F401
from test_upkeep import blocks, reuse

from kestrel.cache.tenants import key_salt, tenant_id

SALTS = [key_salt("k"), key_salt("k", "x"), key_salt("k", "y"), key_salt("other", "x"), "x", None]


def test_stored_ids_never_change():
    assert [tenant_id(salt) for salt in (None, "a", key_salt("k"), key_salt("k", "x"))] == [
        "d7f4d518459762101bb5a9f3de18f8e8",
        "4c09ef0c1e647d79de6204c4cfab020f",
        "603b5b38799ed1cdaa26860b39aee8c8",
        "603b5b38799ed1cd41653e3fe33acd28",
    ]


def test_no_salt_leads_from_one_key_to_another():
    keys, salts = ["secret", "secret/", "secret/x", "secre"], [None, "", "x", "/x", "t", "\n"]
    made = [key_salt(key, salt) for key in keys for salt in [*salts, key_salt("secret")]]
    assert len(set(made)) == len({tenant_id(salt) for salt in made}) == 28
    assert len({tenant_id(salt)[:16] for salt in made}) == 4
    assert not any("secre" in salt for salt in made)


@pytest.mark.parametrize(
    ("chosen", "gone"),
    [
        ({"cache_salt": key_salt("k")}, [0, 1, 2]),
        ({"cache_salt": key_salt("k", "x")}, [1]),
        ({"unsalted": True}, [5]),
    ],
)
def test_a_reset_clears_its_own_from_every_tier(make, tmp_path, server, client, chosen, gone):  # noqa: F811
    with make(cache_dir=tmp_path, cache_url=server.url) as llm, make(cache_dir=tmp_path) as other:
        for salt in SALTS:
            reuse(llm, salt=salt), reuse(other, salt=salt)
        llm.reset_prefix_cache(**chosen)
        left = 4 * (len(SALTS) - len(gone))
        assert (llm.stats()["cached_blocks"], blocks(tmp_path), client.dbsize()) == (left,) * 3
        assert [n for n, salt in enumerate(SALTS) if not reuse(other, salt=salt).ended_at] == gone
        with pytest.raises(ValueError, match="not both"):
            llm.reset_prefix_cache(cache_salt="x", unsalted=True)


def test_the_operator_can_clear_a_key(make, tmp_path, monkeypatch):
    with make(cache_dir=tmp_path) as llm:
        for salt in SALTS:
            reuse(llm, salt=salt)
    assert "Deleted 4 files" in cache("clear", tmp_path, "--api-key", "k", "--cache-salt", "x")
    assert "Deleted 12 files" in cache("clear", tmp_path, "--api-key=k", "--api-key=other")
    monkeypatch.setenv("KESTREL_API_KEY", "k")  # the server's, which must not narrow a clearing
    assert "Deleted 8 files" in cache("clear", tmp_path)


def test_blocks_with_no_label_stay_if_they_cannot_be_the_chosen_ones(make, tmp_path):
    folder = shutil.copytree(VERSION_1 / "cache", tmp_path / "cache")
    cache("clear", folder, "--api-key", "k")
    cache("clear", folder, "--api-key", "k", "--cache-salt", "tenant")
    with make(cache_dir=folder) as llm:  # its blocks have another size
        llm.reset_prefix_cache(cache_salt="tenant")
    assert (blocks(folder), on_the_pinned_model(make, folder).cached_tokens) == (3, 12)

"""Fetching the public traces. A stand-in takes the publisher's place: no test uses the network."""

import hashlib
from pathlib import Path

import pooch
import pytest
import requests

from kestrel.course.labs import traces

CONTENT = b"TIMESTAMP,ContextTokens,GeneratedTokens\n"


class Publisher:
    def __init__(self):
        self.reply, self.asked = CONTENT, []

    def __call__(self, url, output_file, _):
        self.asked.append(url)
        if isinstance(self.reply, Exception):
            raise self.reply
        Path(output_file).write_bytes(self.reply)


@pytest.fixture
def publisher(monkeypatch, tmp_path):
    stand_in = Publisher()
    trace = traces.Trace("t.csv", "https://example.invalid/", hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setitem(traces.TRACES, "azure", trace)
    monkeypatch.setattr(pooch, "HTTPDownloader", lambda timeout: stand_in)
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.delenv("KESTREL_DATA", raising=False)
    return stand_in


def test_a_trace_is_downloaded_once_and_quietly(publisher, capfd):
    assert traces.fetch("azure").read_bytes() == traces.fetch("azure").read_bytes() == CONTENT
    assert publisher.asked == ["https://example.invalid/t.csv"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [(requests.ConnectTimeout(), "downloaded (ConnectTimeout)"), (b"Sign in", "checksum")],
)
def test_a_failed_download_costs_one_line(publisher, capsys, tmp_path, reply, reason):
    publisher.reply = reply
    assert traces.fetch("azure") is None
    [line] = capsys.readouterr().out.splitlines()
    assert reason in line
    assert not list((tmp_path / "cache").iterdir())


def test_a_named_folder_replaces_the_publisher(publisher, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("KESTREL_DATA", str(tmp_path))
    assert traces.fetch("azure") is None
    (tmp_path / "t.csv").write_bytes(CONTENT[:-5])
    assert traces.fetch("azure") is None
    (tmp_path / "t.csv").write_bytes(CONTENT)
    assert traces.fetch("azure") == tmp_path / "t.csv"
    missing, damaged = capsys.readouterr().out.splitlines()
    assert "has no t.csv" in missing and "checksum" in damaged
    assert publisher.asked == []


def test_an_unknown_trace_is_refused():
    with pytest.raises(ValueError, match="mooncake, azure"):
        traces.fetch("sharegpt")

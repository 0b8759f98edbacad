"""Fetch the public traces of production traffic that days 20 and 26 replay."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import pooch

TIMEOUT_SECONDS = 5  # how long a publisher may stay silent


@dataclass(frozen=True)
class Trace:
    file: str
    folder_url: str  # at one commit, so that the file cannot change
    sha256: str


TRACES = {
    # Qin and others, "Mooncake", FAST 2025. Apache-2.0.
    "mooncake": Trace(
        "conversation_trace.jsonl",
        "https://raw.githubusercontent.com/kvcache-ai/Mooncake/"
        "3b5a594133958449a1feaf1c9e0fc1b553e34a28/FAST25-release/traces/",
        "b8cbb061a85206d729d91cdc2981f43c9e0d99209dce588d3af5f7934408b9df",
    ),
    # Patel and others, "Splitwise", ISCA 2024. CC-BY-4.0.
    "azure": Trace(
        "AzureLLMInferenceTrace_conv.csv",
        "https://raw.githubusercontent.com/Azure/AzurePublicDataset/"
        "b469a113cedca53ddc3bdea71a143dc4b7d8700c/data/",
        "2f1e5b666d4e3055fdbba98598ce2ec307767b9064e03e2fa46676dbcc7d0bf8",
    ),
}


def fetch(name: str) -> Path | None:
    """The file of the trace "mooncake" or "azure", or None after printing why it is out of reach.

    A trace is downloaded once, into the user's cache folder. If KESTREL_DATA names a folder,
    the trace is taken from there, and nothing is downloaded.
    """
    if name not in TRACES:
        raise ValueError(f"There is no trace called {name!r}. Choose one of: {', '.join(TRACES)}.")
    trace = TRACES[name]
    folder = os.environ.get("KESTREL_DATA")
    try:
        return _find(trace, Path(folder).expanduser()) if folder else _download(trace)
    except FileNotFoundError:
        reason = f"the folder in KESTREL_DATA has no {trace.file}"
    except ValueError:
        reason = f"{trace.file} does not have its publisher's checksum"
    except OSError as error:  # every network error of `requests` is one
        reason = f"{trace.file} could not be {'read' if folder else 'downloaded'}"
        reason += f" ({type(error).__name__})"
    print(f"The {name.title()} trace is out of reach: {reason}.")
    return None


def _find(trace: Trace, folder: Path) -> Path:
    path = folder / trace.file
    if pooch.file_hash(str(path)) != trace.sha256:
        raise ValueError(f"{path} has the wrong checksum")
    return path


def _download(trace: Trace) -> Path:
    log = pooch.get_logger()
    level = log.level
    log.setLevel(logging.WARNING)  # or pooch prints this machine's paths on the page
    try:
        path = pooch.retrieve(
            trace.folder_url + trace.file,
            known_hash=f"sha256:{trace.sha256}",
            fname=trace.file,
            path=pooch.os_cache("kestrel-course"),
            downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS),
        )
    finally:
        log.setLevel(level)
    return Path(path)

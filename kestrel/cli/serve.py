"""`kestrel serve`: the engine behind OpenAI's and Anthropic's HTTP protocols."""

import logging
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from kestrel.cli.shell import IgnoreField, Mine, app, new_llm, notes, with_engine_flags

if TYPE_CHECKING:
    from kestrel import LLM


@app.command()
@with_engine_flags
def serve(
    options: dict[str, Any],
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any free one.", min=0, max=65535)] = 8000,
    api_key: Annotated[
        list[str] | None,
        Option(
            metavar="KEY",
            help="Clients must send this. Repeat it for more tenants.",
            envvar="KESTREL_API_KEY",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Answer to this host name too.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="Let this site's web pages use the server.")
    ] = None,
    served_model_name: Annotated[
        str | None, Option(help="What clients call the model.", show_default="--model")
    ] = None,
    max_queue: Annotated[int, Option(help="Unfinished replies; more get a 429.", min=1)] = 256,
    max_body_bytes: Annotated[str, Option(help="A larger body gets a 413.")] = "2MiB",
    grace_seconds: Annotated[float, Option(help="To finish in, after a signal.", min=0)] = 5,
    client_timeout: Annotated[
        float, Option(help="Seconds that a client may leave its reply unread.", min=0.1)
    ] = 60,
    ignore_field: IgnoreField = None,
    request_log: Annotated[
        Path | None, Option(help="Add every prompt to this file, for kestrel prompts and replay.")
    ] = None,
    quiet: Annotated[bool, Option("--quiet", help="Log no line for each request.")] = False,
    mine: Mine = False,
) -> None:
    """Serve a model over HTTP. Ctrl-C or SIGTERM saves the disk cache and stops."""
    from kestrel.base.sizes import to_bytes
    from kestrel.serve import Server

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kestrel.requests").setLevel(logging.WARNING if quiet else logging.INFO)
    limits: dict[str, Any] = {
        "max_queue": max_queue,
        "max_body_bytes": to_bytes("max_body_bytes", max_body_bytes),
        "grace_seconds": grace_seconds,
        "client_timeout": client_timeout,
        "ignore_fields": ignore_field or (),
        "request_log": request_log,
        "allow_hosts": allow_host or (),
        "allow_origins": allow_origin or (),
    }
    with new_llm(options, mine) as llm:
        new_server = resolve_name("kestrel.course:my_server") if mine else Server
        server = new_server(
            llm,
            host=host,
            port=port,
            served_model_name=served_model_name,
            api_key=api_key,
            **limits,
        )
        notes.print(f"Serving {server.name} at {server.url}/v1")
        _say("Engine", _settings(llm))
        _say("Server", limits | {"api_key": "***" if api_key or server.made_key else None})
        _say("Sampling, unless a request says", server.loop.admission.defaults)
        server.run()


def _settings(llm: "LLM") -> dict[str, object]:
    """What was given, and where that left a choice to the engine, what it chose."""
    from kestrel.tiers import connect

    engine, kernels = llm.engine, llm.engine.runner.kernels
    server = connect(llm.options.cache_url)
    return vars(llm.options) | {
        "parts": None,
        "device": kernels.device,
        "dtype": str(kernels.dtype).removeprefix("torch."),
        "kernels": kernels.numerics,
        "num_threads": getattr(kernels, "threads", None),
        "num_blocks": engine.stats()["total_blocks"],
        "max_model_len": engine.max_len,
        "cache_url": server and server.address,  # without the password
    }


def _say(whose: str, settings: dict[str, Any]) -> None:
    shown = (f"{name}={value}" for name, value in settings.items() if value not in (None, ()))
    if settings:
        notes.print(f"{whose}: {' '.join(shown)}", style="dim")

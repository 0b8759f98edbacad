"""`kestrel batch`: answer a file of requests, in OpenAI's batch format."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from kestrel.cli.shell import IgnoreField, Mine, app, new_llm, notes, printable, with_engine_flags

if TYPE_CHECKING:
    from kestrel.serve.batch_results import Results

IDLE_TOKENS = 16_384  # of finished rows' KV, unless --num-blocks says how much memory to use
MOST_CAUSES = 5  # in the summary


@app.command()
@with_engine_flags
def batch(
    options: dict[str, Any],
    requests: Annotated[Path, Argument(metavar="IN", help="JSON Lines: custom_id, url and body.")],
    out: Annotated[Path, Argument(metavar="OUT", help="A line is added for each result.")],
    served_model_name: Annotated[
        str | None, Option(help="What rows and replies call the model.", show_default="--model")
    ] = None,
    ignore_field: IgnoreField = None,
    mine: Mine = False,
) -> None:
    """Answer every request in a file. After a stop or a kill, the same command goes on."""
    from kestrel.base.bars import Bar
    from kestrel.hybrid.checkpoint import open_checkpoint
    from kestrel.model.hub import DEFAULT_MODEL
    from kestrel.serve.batch import Batch, weights_fingerprint
    from kestrel.serve.batch_files import read_rows, row_ids
    from kestrel.serve.batch_results import open_results

    for path in (requests, out):
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not an ordinary file. A batch reads its files twice.")
    ids, model = row_ids(requests), options.get("model", DEFAULT_MODEL)
    name = served_model_name or model
    checkpoint = open_checkpoint(model, options.get("revision"))
    fingerprint = weights_fingerprint(checkpoint, options.get("quantization"))
    try:
        with open_results(out, requests, ids) as results:
            if other := results.other_model(name, fingerprint):
                raise ValueError(
                    f"{out} has replies from other weights than these (it calls them {other!r}). "
                    "Give the same --model, --revision and --quantization, or name a new file."
                )
            if (before := len(done := results.done)) < len(ids):
                with new_llm(options, mine) as llm:
                    blocks = IDLE_TOKENS // llm.options.block_size
                    idle = None if "num_blocks" in options else blocks
                    job = Batch(llm, name, fingerprint, idle, ignore_field or ())
                    answers = job.results(read_rows(requests), done)
                    for result in Bar(answers, total=len(ids), initial=before, unit="row"):
                        results.add(result)
    except OSError as error:
        raise ValueError(f"Cannot use {error.filename or out}: {error.strerror}.") from error
    _sum_up(results, out, before)
    if results.failures:
        raise Exit(1)


def _sum_up(results: "Results", out: Path, before: int) -> None:
    total, failed = len(results.line_of), len(results.failures)
    notes.print(
        f"{out} has {total:,} results, of which {failed:,} are errors."
        + (f" {before:,} were there already." if before else "")
    )
    causes = results.causes()
    for message, count in causes[:MOST_CAUSES]:
        more = f" ({count:,} rows in all)" if count > 1 else ""
        notes.print(f"  {printable(message)}{more}", style="red")
    if rest := sum(count for _, count in causes[MOST_CAUSES:]):
        notes.print(f"  Rows that failed in other ways: {rest:,}.", style="red")
    if again := sum(failure.may_pass for failure in results.failures.values()):
        notes.print(f"The next run on these files will try {again:,} of them again.")

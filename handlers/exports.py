"""What an auditor takes away: exports and checkpoints."""

from functools import partial
from typing import Annotated, Literal

from mcpolly.events.checkpoint import Checkpoint
from mcpolly.events.export import export
from mcpolly.events.log import latest
from mcpolly.events.refusals import Invalid
from mcpolly.events.table_export import as_csv
from mcpolly.events.upkeep import LOG_STREAM, LogExported
from mcpolly.handlers.arguments import Count, Nothing, one_of
from mcpolly.handlers.audit import Filter, agent_names, refuse_past_head
from mcpolly.handlers.context import Context
from mcpolly.handlers.operation import AUDITORS, Download, operation
from mcpolly.handlers.signers import signer_of
from mcpolly.projections.erasures import unfinished

Format = Literal["jsonl", "csv"]


class Range(Filter):
    after: Count = 0
    through: Count | None = None
    format: Annotated[Format, one_of(Format)] = "jsonl"


@operation(AUDITORS, route="GET /export")
async def export_log(context: Context, given: Range) -> Download:
    """Download the log as signed JSON Lines, where a filter withholds the text of other events and
    leaves their facts; or as CSV, which has only the selected events."""
    log, selection = context.log, await given.selection(context)
    refuse_past_head(given.after, (await latest(log.database)).position)
    if given.through is not None and given.through <= given.after:
        raise Invalid(f"through is {given.through}, and must be past after, {given.after}.")
    # Text that an admin has asked to erase must not get out meanwhile.
    for position in await unfinished(log.database):
        await context.recorder.eraser.finish(position)
    signer, is_csv = await signer_of(context.recorder), given.format == "csv"
    event = LogExported(
        after=given.after, through=given.through, filter=selection.as_json(), csv=is_csv or None
    )
    record = await context.change(lambda change: change.append(LOG_STREAM, event))
    name = f"mcpolly-{log.id[:8]}-{record.position}.{given.format}"
    # A range may ask for more than there is.
    through = given.through and min(given.through, record.position)
    if is_csv:
        pieces = as_csv(log.pages(given.after, through, selection), partial(agent_names, log))
        return Download(name, "text/csv; charset=utf-8", pieces)
    pieces = export(log, signer, given.after, through, selection, context.progress)
    return Download(name, "application/x-ndjson", pieces)


@operation(AUDITORS, route="GET /checkpoint")
async def get_checkpoint(context: Context, _: Nothing) -> Checkpoint:
    """Get the end of the chain, signed. Kept elsewhere, it shows any later rewriting."""
    log = context.log
    return Checkpoint.of(log.id, await latest(log.database), await signer_of(context.recorder))

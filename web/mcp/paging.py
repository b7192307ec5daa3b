"""Cursors for MCP's lists."""

from collections.abc import Sequence

import mcp_types

from mcpolly.events.refusals import Invalid

PAGE = 200


def offset_of(params: mcp_types.PaginatedRequestParams | None) -> int:
    cursor = (params and params.cursor) or "0"
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 15):
        raise Invalid("The cursor is not one that this server gave.")
    return int(cursor)


def page_of[T](
    items: Sequence[T], params: mcp_types.PaginatedRequestParams | None
) -> tuple[list[T], str | None]:
    end = offset_of(params) + PAGE
    return list(items[end - PAGE : end]), str(end) if len(items) > end else None

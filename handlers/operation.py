"""An operation is declared once, and every door calls it. Roles are enforced here alone."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import GenericAlias
from typing import (
    Any,
    Protocol,
    TypedDict,
    Unpack,
    cast,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

from pydantic import TypeAdapter

from mcpolly.events.access import Role
from mcpolly.events.batch import Batch
from mcpolly.events.log import Progress, unwatched
from mcpolly.events.refusals import Forbidden
from mcpolly.events.writer import Job
from mcpolly.handlers.arguments import Arguments, Model
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.keyring import Caller
from mcpolly.handlers.offloading import run_by_size
from mcpolly.handlers.recorder import Recorder

EVERYONE: tuple[Role, ...] = ("agent", "viewer", "operator", "auditor", "admin")
REPORTERS: tuple[Role, ...] = ("agent", "admin")
VIEWERS: tuple[Role, ...] = ("viewer", "operator", "auditor", "admin")
OPERATORS: tuple[Role, ...] = ("operator", "admin")
AUDITORS: tuple[Role, ...] = ("auditor", "admin")
ADMINS: tuple[Role, ...] = ("admin",)


@dataclass(frozen=True)
class Tool:
    """How an operation appears over MCP."""

    always_load: bool = False
    destructive: bool = False
    # It writes, though it takes a `Context`.
    changes: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Arguments that work, but are not worth a place in every model's context.
    unlisted: tuple[str, ...] = ()
    # Entries of a call's `_meta`, and the argument that each one fills.
    from_meta: Mapping[str, str] = field(default_factory=dict)
    # It is listed only when there are too many skills for each to be a tool.
    for_many_skills: bool = False


# Where clients put the id that their hooks know a call by.
CALL_IDS = {"claudecode/toolUseId": "tool_use_id", "callId": "tool_use_id"}


class Prose(Model):
    """A result that a model is given as it stands, and not as JSON."""

    text: str
    note: str | None = None


class Noted[T](list[T]):
    """A list with something that its reader should know. The list itself stays a bare array."""

    def __init__(self, items: Iterable[T], note: str | None) -> None:
        super().__init__(items)
        self.note = note


class ObjectWithHeaders(dict[str, Any]):
    """A JSON object in a client's own format and the HTTP response headers to send with it."""

    def __init__(self, fields: Mapping[str, Any], headers: Mapping[str, str]) -> None:
        super().__init__(fields)
        self.headers = headers


def note_of(result: object) -> str | None:
    return result.note if isinstance(result, Noted) else None


def first_of[T](items: list[T], limit: int) -> Noted[T]:
    """`items` holds one more than the limit if more exist."""
    return Noted(items[:limit], format_truncation_note(limit) if len(items) > limit else None)


def format_truncation_note(item_count: int) -> str:
    """Return the note for a list that was cut after `item_count` items."""
    return f"More exist than these {item_count}. Narrow the call, or pass limit or offset."


@dataclass
class PagedList[T]:
    """A list that may be too large for memory. Its operation's declared result is `list[T]`."""

    pages: AsyncIterator[list[T]]
    note: str | None


@dataclass
class Download:
    """A result that is sent as a file, piece by piece."""

    filename: str
    media_type: str
    pieces: AsyncIterator[bytes]


@dataclass
class Stream:
    """A result without end: lists of JSON documents, each with the position to resume after."""

    pages: AsyncIterator[list[tuple[int, bytes]]]
    # Where it starts, if the caller did not say, and so could not ask for the same place again.
    after: int | None


class Operation[T]:
    """The function's name, docstring and annotations are the operation's name, help and types.

    A function that takes a `Change` runs under the write lock; one that takes a `Context` does not.
    """

    def __init__(
        self,
        function: Callable[[Any, Any], Awaitable[T]],
        roles: tuple[Role, ...],
        route: str | None = None,
        status: int | Callable[[Any], int] = 200,
        tool: Tool | None = None,
        body: str | None = None,
    ) -> None:
        self.function = function
        self.roles = roles
        self.route = route
        self.status = status
        self.tool = tool
        # The argument that takes the whole body of a request, if its format is not ours.
        self.body = body
        self.name = function.__name__
        self.description = " ".join(str(inspect.getdoc(function)).split())
        context, arguments, self.result = get_type_hints(function).values()
        if get_origin(self.result) is PagedList:
            self.result = GenericAlias(list, get_args(self.result))
        self.arguments: type[Arguments] = arguments
        self.writes = context is Change

    @cached_property
    def adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.result)

    async def __call__(
        self, recorder: Recorder, caller: Caller, given: object, progress: Progress = unwatched
    ) -> T:
        result = await self.execute(recorder, caller, given, progress)
        if isinstance(result, PagedList):
            items = [item async for page in result.pages for item in page]
            return cast(T, Noted(items, result.note))
        return result

    async def execute(
        self,
        recorder: Recorder,
        caller: Caller,
        raw_arguments: object,
        progress: Progress = unwatched,
    ) -> T | PagedList[Any]:
        """Run the operation, and leave the pages of a `PagedList` unread."""
        arguments = await self.parse_arguments(caller, raw_arguments)
        if self.writes:
            return await recorder.writer.run(self.create_job(recorder, caller, arguments))
        return await self.function(Context(recorder, caller, progress), arguments)

    def parse_arguments(self, caller: Caller, raw_arguments: object) -> Awaitable[Arguments]:
        """Check the role, then validate and redact; large arguments off the event loop."""
        size = self.arguments.estimate_input_size(raw_arguments)
        return run_by_size(size, self._admit, caller, raw_arguments)

    def job(self, recorder: Recorder, caller: Caller, given: object) -> Job[T]:
        return self.create_job(recorder, caller, self._admit(caller, given))

    def create_job(self, recorder: Recorder, caller: Caller, arguments: Arguments) -> Job[T]:
        """Return the write job for `arguments`, which `parse_arguments` has returned."""

        async def confirm_then_decide(batch: Batch) -> T:
            change = Change(recorder, caller, batch)
            await change.confirm_caller()
            batch.last_context = change
            return await self.function(change, arguments)

        def decide(batch: Batch) -> Awaitable[T]:
            change = batch.last_context
            if change is None or change.caller is not caller:
                return confirm_then_decide(batch)
            return self.function(change, arguments)

        return decide

    def _admit(self, caller: Caller, given: object) -> Arguments:
        if caller.role not in self.roles:
            raise Forbidden(
                f"{self.name} needs a key with the role {' or '.join(self.roles)}, "
                f"and this key has the role {caller.role}."
            )
        return self.arguments.read(given)


class _Doors(TypedDict, total=False):
    route: str
    status: int | Callable[[Any], int]
    tool: Tool
    body: str


class _Decorator(Protocol):
    @overload
    def __call__[T](
        self, function: Callable[[Any, Any], Awaitable[PagedList[T]]], /
    ) -> Operation[list[T]]: ...
    @overload
    def __call__[T](self, function: Callable[[Any, Any], Awaitable[T]], /) -> Operation[T]: ...


def operation(roles: tuple[Role, ...], **doors: Unpack[_Doors]) -> _Decorator:
    return cast(_Decorator, lambda function: Operation(function, roles, **doors))

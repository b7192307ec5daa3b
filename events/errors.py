"""What people do about errors. The stream is `error_group/<id>`."""

from mcpolly.events.event import Event, event


def group_stream(group_id: str) -> str:
    return f"error_group/{group_id}"


@event("error_group.resolved")
class ErrorGroupResolved(Event):
    """A person marked a group of errors as resolved. Its next error reopens it."""

    group: int


@event("error_group.reopened")
class ErrorGroupReopened(Event):
    """A person undid the resolution of a group of errors."""

    group: int

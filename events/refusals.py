"""The ways a request can be refused. Each message names the cause and what to do next."""


class Refusal(Exception):
    """The request was not carried out, and nothing was stored."""


class Invalid(Refusal):
    """The request itself is wrong."""


class WrongArguments(Invalid):
    """An argument is wrong in itself, whatever the log holds."""


class Unauthenticated(Refusal):
    """The caller has no valid key or login."""


class Forbidden(Refusal):
    """The caller is known, but may not do this."""


class NotFound(Refusal):
    """The request names something that does not exist."""


class Conflict(Refusal):
    """The request does not fit the present state."""


class TooLarge(Refusal):
    """The request is past a size limit."""


class Busy(Refusal):
    """Too much is waiting; the same request will work shortly."""


class Unavailable(Refusal):
    """The database cannot be used as it is now."""


class Fault(Unavailable):
    """MCPolly itself failed on this request, and would again."""

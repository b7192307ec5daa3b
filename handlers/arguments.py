"""Operations' arguments: read generously, and refused with a message that says how to mend them."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Self, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, ValidationError

from mcpolly.events.refusals import WrongArguments
from mcpolly.events.text import quote
from mcpolly.events.times import to_micros
from mcpolly.handlers.offloading import estimate_size

MAX_PAGE = 1000
# The largest whole number that every JSON reader takes exactly.
MAX_NUMBER = 2**53 - 1


class Model(BaseModel):
    # Built on first use, so that a command pays only for what it calls.
    model_config = ConfigDict(defer_build=True)


class Arguments(Model):
    @classmethod
    def estimate_input_size(cls, raw_arguments: object) -> int:
        """Return about how many characters `read` would scan."""
        return estimate_size(raw_arguments)

    @classmethod
    def read(cls, given: object) -> Self:
        if not isinstance(given, dict):
            raise WrongArguments(f"The arguments must be a JSON object, not {quote(given)}.")
        present = {
            name: value
            for name, value in given.items()
            if value is not None and (type(value) is not str or value.strip())
        }
        try:
            return cls.model_validate(present)
        except ValidationError as error:
            raise WrongArguments(" ".join(map(_explain, error.errors()[:5]))) from None
        except RecursionError:
            raise WrongArguments("An argument is nested too deeply.") from None


def _explain(problem: Mapping[str, Any]) -> str:
    field = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{field} is required, and must not be empty."
    if problem["type"] == "value_error":
        return f"{field} {problem['ctx']['error']}."
    return f"{field}: {problem['msg']}, not {quote(problem['input'])}."


def one_of(
    choices: Any, synonyms: Mapping[str, str] | None = None, otherwise: str | None = None
) -> PlainValidator:
    """Read a `Literal` in any case and spacing. With `otherwise`, no word is refused."""
    words = {word: word for word in get_args(choices)} | dict(synonyms or {})

    def read(value: object) -> str:
        word = words.get(str(value).strip().lower(), otherwise)
        if word is None:
            raise ValueError(f"must be one of {', '.join(get_args(choices))}, not {quote(value)}")
        return word

    return PlainValidator(read, choices)


def whole(least: int, most: int = MAX_NUMBER) -> PlainValidator:
    """Read a number, also from a string, and round it."""

    def read(value: Any) -> int:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except TypeError, ValueError, OverflowError:
            number = math.nan
        if not least <= number <= most:
            bounds = (
                f"from {least} to {most}"
                if most < MAX_NUMBER or number > most
                else f"of {least} or more"
            )
            raise ValueError(f"must be a number {bounds}, not {quote(value)}")
        return round(number)

    return PlainValidator(
        read, Annotated[int, Field(ge=least, le=most if most < MAX_NUMBER else None)]
    )


def read_time(value: object) -> int:
    if isinstance(value, datetime):
        return to_micros(value)
    text = str(value).strip().upper()
    # An unescaped plus sign in a query string arrives as a space.
    if "T" in text:
        text = text.replace(" ", "+")
    try:
        time = to_micros(datetime.fromisoformat(text))
    except ValueError:
        raise ValueError(f"must be a time like 2027-01-02T03:12:00Z, not {quote(value)}") from None
    return min(max(time, 0), MAX_NUMBER)


Count = Annotated[int, whole(0)]
Limit = Annotated[int, whole(1), AfterValidator(lambda limit: min(limit, MAX_PAGE))]
# Microseconds since the epoch, from RFC 3339. Without a zone, UTC.
Time = Annotated[int, PlainValidator(read_time, datetime)]


class Feed(Arguments):
    limit: Limit = 50
    offset: Count = 0


class WholeList(Arguments):
    limit: Limit | None = None
    offset: Count = 0


class Nothing(Arguments):
    pass

"""The process's own log, on standard error: readable on a terminal, JSON elsewhere."""

import logging
import sys

import structlog
from structlog.typing import Processor

from mcpolly.events.redaction import redact


class _Redacting(structlog.stdlib.ProcessorFormatter):
    def format(self, record: logging.LogRecord) -> str:
        # Libraries quote what they could not parse, and that may be a header with a key in it.
        return redact(super().format(record))


def set_up_logging(level: str) -> None:
    shared: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        # Plain tracebacks: the rich ones print local variables, keys among them.
        structlog.processors.format_exc_info,
    ]
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting(renderer, foreign_pre_chain=shared))
    # Libraries speak only of their problems. At debug level some would log whole queries.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("mcpolly").setLevel(level.upper())
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("mcpolly"),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )

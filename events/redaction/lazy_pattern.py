"""Regular expressions that cost nothing at import."""

import re
from functools import cached_property


class LazyPattern:
    """A regular expression that is compiled on first use. Most text needs none of them."""

    def __init__(self, source: str, flags: int = 0) -> None:
        self.source = source
        self.flags = flags

    @cached_property
    def regex(self) -> re.Pattern[str]:
        """The compiled expression."""
        return re.compile(self.source, self.flags)

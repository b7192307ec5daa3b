"""The items of an OTLP request that were not stored, and why."""

from typing import NamedTuple


class Rejections(NamedTuple):
    """The counts of items that are not about an agent, and of those for another owner's session."""

    ignored_count: int
    forbidden_count: int = 0
    # The error of the first forbidden item.
    owner_error: str | None = None

    def format_message(self) -> str:
        """Return the `errorMessage` of a `partialSuccess`, with each reason that applies."""
        reasons = ["MCPolly keeps only what is about an AI agent."] if self.ignored_count else []
        if self.forbidden_count:
            reasons.append(
                f"Records rejected for their owner: {self.forbidden_count}. {self.owner_error}"
            )
        return " ".join(reasons)

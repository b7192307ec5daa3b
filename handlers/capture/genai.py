"""Read spans that follow the GenAI or the OpenInference conventions, in their old names and new."""

from typing import Any, Literal

from mcpolly.events.agents import ToolCalled
from mcpolly.events.usage import DOLLAR
from mcpolly.handlers.capture import summaries
from mcpolly.handlers.capture.loose import Fields, number
from mcpolly.handlers.capture.sightings import Span
from mcpolly.handlers.capture.tokens import UsageSeen, usage_seen
from mcpolly.handlers.usage import MAX_DOLLARS

# `step` is part of an agent's work, with nothing of its own to record.
Role = Literal["agent", "tool", "model", "step"]

_ROLES: dict[object, Role] = {
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "AGENT"), "agent"),
    **dict.fromkeys(("execute_tool", "retrieval", "TOOL", "RETRIEVER"), "tool"),
    **dict.fromkeys(("chat", "generate_content", "text_completion", "embeddings"), "model"),
    **dict.fromkeys(("LLM", "EMBEDDING"), "model"),
}
_KIND = ("gen_ai.operation.name", "openinference.span.kind")
_AGENT = ("gen_ai.agent.name", "agent.name", "gen_ai.workflow.name")
_SESSION = ("gen_ai.conversation.id", "session.id")
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "embedding.model_name")
_PROVIDER = ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
_TOOL = ("gen_ai.tool.name", "tool.name")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "input.value")
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_CACHE_READ = ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read")
_CACHE_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_COST, _ERROR_TYPE = "llm.cost.total", "error.type"

# All that is read. Prompts and results are not among them.
ATTRIBUTES = frozenset(
    (
        *(*_KIND, *_AGENT, *_SESSION, *_MODEL, *_PROVIDER, *_TOOL, *_ARGUMENTS),
        *(*_INPUT, *_OUTPUT, *_CACHE_READ, *_CACHE_WRITE, _COST, _ERROR_TYPE),
    )
)


def _first(attributes: Fields, names: tuple[str, ...]) -> Any:
    for name in names:
        if name in attributes:
            return attributes[name]
    return None


def role(span: Span) -> Role | None:
    """None for a span that is not about an agent."""
    if isinstance(kind := _first(span.attributes, _KIND), str):
        return _ROLES.get(kind, "step")
    if _first(span.attributes, _MODEL):
        return "model"
    return "tool" if _TOOL[0] in span.attributes else None


def agent_name(span: Span, role: Role | None) -> Any:
    """As it was sent. An agent's span that names no agent is called by its own name."""
    named = _first(span.attributes, _AGENT)
    if named is None and role == "agent":
        return span.name.removeprefix("invoke_agent").strip() or span.service
    return named


def session_id(span: Span) -> Any:
    return _first(span.attributes, _SESSION)


def failure(span: Span) -> str | None:
    kind = span.attributes.get(_ERROR_TYPE)
    if span.failure is None and kind is None:
        return None
    return summaries.of_failure(span.failure or kind) or "Failed"


def tool_call(span: Span) -> ToolCalled:
    failed = failure(span)
    return ToolCalled(
        status="error" if failed else "success",
        duration_ms=max(0, span.end - span.start) // 1000,
        tool_name=summaries.name(_first(span.attributes, _TOOL) or span.name),
        input_summary=summaries.of_input(arguments(span)),
        output_summary=failed,
    )


def arguments(span: Span) -> Any:
    return _first(span.attributes, _ARGUMENTS)


def usage(span: Span) -> UsageSeen | None:
    found = span.attributes
    return usage_seen(
        *(_first(found, _MODEL), _first(found, _PROVIDER), span.end),
        tokens=(
            *(_first(found, _INPUT), _first(found, _OUTPUT)),
            *(_first(found, _CACHE_READ), _first(found, _CACHE_WRITE)),
        ),
        cost_micros=number(found.get(_COST), MAX_DOLLARS * DOLLAR, DOLLAR),
    )

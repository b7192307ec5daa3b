"""Speak to a model, through pydantic-ai. Importing this takes seconds and much memory."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from pydantic import TypeAdapter
from pydantic_ai import messages
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from mcpolly.events.text import mend, one_line
from mcpolly.handlers.assistant.setup import ModelChoice, cleaned, with_texts
from mcpolly.handlers.nodes import MOST_WORDS

RESPONSE = TypeAdapter(messages.ModelResponse)

_STATUSES = {
    404: "does not know this model. Check MCPOLLY_ASSISTANT_MODEL",
    429: "is limiting requests, or its quota is used up. Wait a little, and ask again",
}


class RanOn(Exception):
    """The model did not stop writing."""


def open_model(choice: ModelChoice) -> Model:
    """Only the provider's own library is imported."""
    key, url = choice.key, choice.base_url
    if choice.provider == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(choice.name, provider=GoogleProvider(api_key=key or "", base_url=url))
    if choice.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(choice.name, provider=AnthropicProvider(api_key=key, base_url=url))
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OllamaProvider if choice.provider == "ollama" else OpenAIProvider
    return OpenAIChatModel(choice.name, provider=provider(base_url=url, api_key=key or "none"))


async def ask(
    model: Model,
    history: Sequence[messages.ModelMessage],
    tools: list[ToolDefinition],
    most_tokens: int,
    on_words: Callable[[str], None],
) -> messages.ModelResponse:
    parameters, words = ModelRequestParameters(function_tools=tools), ""
    async with model_request_stream(
        model,
        history,
        model_settings={"max_tokens": most_tokens},
        model_request_parameters=parameters,
        instrument=False,
    ) as stream:
        async for event in stream:
            match event:
                case messages.PartStartEvent(part=messages.TextPart(content=piece)):
                    words += piece
                case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=piece)):
                    words += piece
            if len(words) > MOST_WORDS:
                raise RanOn(f"it wrote more than {MOST_WORDS:,} characters")
            on_words(words)
        response = stream.get()
    return replace(response, parts=list(map(_redacted, response.parts)))


def _redacted(part: messages.ModelResponsePart) -> messages.ModelResponsePart:
    """A call runs with the arguments that are stored, so a person approves just what is sent."""
    if isinstance(part, messages.TextPart):
        return replace(part, content=cleaned(part.content, (), MOST_WORDS))
    if isinstance(part, messages.ToolCallPart):
        arguments = json.loads(mend(json.dumps(part.args_as_dict(), ensure_ascii=False)))
        return replace(part, args=with_texts(arguments, lambda it: cleaned(it, (), MOST_WORDS)))
    return part


def explain(error: Exception, choice: ModelChoice) -> str:
    """What a person can do about a failed request."""
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    said = one_line(cleaned(str(body or error) or type(error).__name__, [choice.key], 2000), 300)
    if status in (401, 403) or (status == 400 and "api key" in said.lower()):
        name = (
            "GEMINI_API_KEY or GOOGLE" if choice.provider == "google" else choice.provider.upper()
        )
        what = f"refused the key. Check {name}_API_KEY"
    elif status:
        what = _STATUSES.get(status, f"answered HTTP {status}")
    else:
        return f"The request to {choice.name} failed: {said}"
    return f"The service for {choice.name} {what}. It said: {said}"

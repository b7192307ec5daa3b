"""The assistant's model, from its setting and from the variables that providers' tools read."""

import os
from collections.abc import Mapping

from mcpolly.events.text import quote
from mcpolly.handlers.assistant.setup import UNCONFIGURED, ModelChoice, Provider

DEFAULT_MODEL = "google:gemini-4-hydrogen"

# Each provider's variables for its key, the first that is set winning, and for its address.
_VARIABLES: dict[Provider, tuple[tuple[str, ...], str]] = {
    "google": (("GOOGLE_API_KEY", "GEMINI_API_KEY"), "GOOGLE_GEMINI_BASE_URL"),
    "anthropic": (("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL"),
    "openai": (("OPENAI_API_KEY",), "OPENAI_BASE_URL"),
    "ollama": (("OLLAMA_API_KEY",), "OLLAMA_BASE_URL"),
}
_KNOWN_BY_NAME: dict[str, Provider] = {"gemini": "google", "claude": "anthropic", "gpt": "openai"}


def choose_model(
    setting: str | None, ollama_url: str | None, variables: Mapping[str, str] = os.environ
) -> ModelChoice | str:
    """The model, or what to set. A key that happens to be set chooses no provider but Gemini."""
    wanted = (setting or "").strip() or DEFAULT_MODEL
    prefix, colon, name = wanted.partition(":")
    provider = next((it for it in _VARIABLES if it == prefix.lower()), None)
    if not colon:
        provider, name = _KNOWN_BY_NAME.get(wanted.partition("-")[0]), wanted
    if not (provider and name):
        return (
            f"MCPOLLY_ASSISTANT_MODEL is {quote(wanted)}. Write it as provider:model, with one of "
            f"{', '.join(_VARIABLES)}."
        )
    keys, address = _VARIABLES[provider]
    key = next(filter(None, (variables.get(it, "").strip() for it in keys)), None)
    url = variables.get(address, "").strip() or None
    if provider == "ollama":
        url = url or f"{(ollama_url or 'http://localhost:11434').rstrip('/')}/v1"
    if key or (url and provider in ("openai", "ollama")):
        return ModelChoice(provider, name, key, url)
    return f"Set {' or '.join(keys)}, and restart the server." if setting else UNCONFIGURED

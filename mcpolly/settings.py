"""Settings, read once from the environment and the command line."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import structlog
from pydantic import BeforeValidator, Field, HttpUrl, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from mcpolly.events.places import Place, Postgres
from mcpolly.events.refusals import Invalid
from mcpolly.handlers.assistant.setup import Setup
from mcpolly.handlers.knowledge.embedders import Embedder
from mcpolly.handlers.knowledge.embedders.local import Local
from mcpolly.handlers.knowledge.embedders.model_files import DEFAULT_MODEL
from mcpolly.handlers.skills.catalog import SkillPolicy
from mcpolly.handlers.skills.drafts import Collections
from mcpolly.model_choice import choose_model
from mcpolly.tool_servers import read_servers
from mcpolly.web.limits import DEFAULT_MAX_BODY_MIB

DEFAULT_DATABASE = "mcpolly.db"

LogLevel = Literal["debug", "info", "warning", "error"]

_OTHER_DATABASE = re.compile(r"(?!sqlite|file:)([a-z][a-z0-9+:.-]+)://", re.IGNORECASE)
_POSTGRES = re.compile(r"postgres(?:ql)?://", re.IGNORECASE)
_SQLITE_SCHEME = re.compile(r"^(?:sqlite|file):(?://)?")

logger = structlog.get_logger()


def _level(value: str) -> str:
    level = value.strip().lower()
    return "warning" if level == "warn" else level


def _with_scheme(url: str) -> str:
    return url if "://" in url else f"http://{url.strip()}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, case_sensitive=True)

    port: int = Field(3000, ge=0, le=65535, validation_alias="PORT")
    host: str = Field("127.0.0.1", validation_alias="MCPOLLY_BIND")
    database: str | None = Field(None, validation_alias="MCPOLLY_DATABASE_URL")
    shared_database: str | None = Field(None, validation_alias="DATABASE_URL")
    data_dir: Path = Field(Path(), validation_alias="MCPOLLY_DATA_DIR")
    public_url: HttpUrl | None = Field(None, validation_alias="MCPOLLY_PUBLIC_URL")
    log_level: Annotated[LogLevel, BeforeValidator(_level)] = Field(
        "info", validation_alias="MCPOLLY_LOG_LEVEL"
    )
    silent_after_seconds: int = Field(
        600, ge=1, le=10**9, validation_alias="MCPOLLY_SILENT_AFTER_SECONDS"
    )
    stop_timeout_seconds: int = Field(300, ge=1, le=10**9, validation_alias="STOP_TIMEOUT_SECONDS")
    retention_days: int | None = Field(
        None, ge=1, le=36_500, validation_alias="MCPOLLY_RETENTION_DAYS"
    )
    max_body_mib: int = Field(
        DEFAULT_MAX_BODY_MIB, ge=1, le=1024, validation_alias="MCPOLLY_MAX_BODY_MIB"
    )
    embedding_model: str = Field(DEFAULT_MODEL, validation_alias="MCPOLLY_EMBEDDING_MODEL")
    ollama_url: Annotated[HttpUrl, BeforeValidator(_with_scheme)] | None = Field(
        None, validation_alias="OLLAMA_URL"
    )
    ollama_model: str | None = Field(None, validation_alias="OLLAMA_EMBEDDING_MODEL")
    skill_collections: Annotated[Collections | None, NoDecode] = Field(
        None, validation_alias="MCPOLLY_SKILL_COLLECTIONS"
    )
    most_skill_tools: int = Field(40, ge=0, validation_alias="MCPOLLY_MAX_SKILL_TOOLS")
    assistant_model: str | None = Field(None, validation_alias="MCPOLLY_ASSISTANT_MODEL")
    assistant_servers: Path | None = Field(None, validation_alias="MCPOLLY_ASSISTANT_SERVERS")

    def assistant(self) -> Setup:
        path = self.assistant_servers
        servers = partial(read_servers, path.expanduser().resolve()) if path else tuple
        ollama = str(self.ollama_url) if self.ollama_url else None
        return Setup(choose_model(self.assistant_model, ollama), servers)

    def skill_policy(self) -> SkillPolicy:
        return SkillPolicy(frozenset(self.skill_collections or ()) or None, self.most_skill_tools)

    def embedder(self) -> Embedder:
        if self.ollama_url or self.ollama_model:
            # It needs an HTTP client, which is slow to import.
            from mcpolly.handlers.knowledge.embedders.ollama import Ollama

            url = str(self.ollama_url or "http://localhost:11434")
            return Ollama(url, self.ollama_model or "all-minilm")
        model = self.embedding_model.strip()
        return Embedder() if model.lower() == "none" else Local(model)

    def address(self, port: int) -> str:
        """Where people reach this server, without a closing slash."""
        if self.public_url:
            return str(self.public_url).rstrip("/")
        host = "localhost" if self.host in ("0.0.0.0", "::") else self.host
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def place(self) -> Place:
        if self.database and _POSTGRES.match(self.database.strip()):
            if not (folder := self.data_dir.expanduser().resolve()).is_dir():
                raise Invalid(f"MCPOLLY_DATA_DIR is {folder}, which is no folder. Create it first.")
            return Postgres.at(self.database.strip(), folder / DEFAULT_DATABASE)
        chosen = self.database or self.shared_database or DEFAULT_DATABASE
        # Only the scheme is ever repeated: the rest of a URL may hold a password.
        if other := _OTHER_DATABASE.match(chosen):
            if self.database:
                raise Invalid(
                    f"The database must be a SQLite path or a postgresql URL, not a {other[1]} URL."
                )
            logger.warning(
                f"DATABASE_URL is a {other[1]} URL, probably another app's, so it is ignored",
                using=DEFAULT_DATABASE,
            )
            chosen = DEFAULT_DATABASE
        if chosen.endswith(":memory:"):
            raise Invalid("The database must be a file. `mcpolly demo` runs on a throwaway one.")
        return Path(_SQLITE_SCHEME.sub("", chosen)).expanduser().resolve()


def read_settings(**overrides: Any) -> Settings:
    """`overrides` are named as the variables that they stand in for."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        problems = (f"{it['loc'][0]}: {it['msg']}." for it in error.errors())
        raise Invalid(" ".join(problems)) from None

"""Where a rule's alerts go. Its URL is a secret: kept outside the log, and never repeated."""

import base64
import os
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import PlainValidator
from yarl import URL

from mcpolly.events import secrets
from mcpolly.events.alerts import ChannelType
from mcpolly.events.database import Sql, Transaction
from mcpolly.events.refusals import Invalid
from mcpolly.handlers.alerts.addresses import OFF_LIMITS, is_off_limits
from mcpolly.handlers.alerts.channels import services

_MAX_URL = 2000
_URLS, _SIGNING = "webhook", "signing"
_MASK = "…"


@dataclass(frozen=True)
class Destination:
    channel: ChannelType
    url: str = field(repr=False)


def _url(value: object) -> str:
    url = value.strip() if isinstance(value, str) else ""
    if "://" not in url or not url.isprintable() or len(url) > _MAX_URL:
        raise ValueError(f"must be a URL like https://…, of at most {_MAX_URL:,} characters")
    return url


Url = Annotated[str, PlainValidator(_url, str)]


def _on_the_web(url: str) -> URL | None:
    try:
        parsed = URL(url)
        usable = parsed.scheme in ("http", "https") and parsed.host and parsed.port
    except ValueError:
        return None
    return parsed if usable and " " not in url else None


def channel_of(url: str) -> ChannelType:
    if not url.lower().startswith("http"):
        return "apprise"
    parsed = _on_the_web(url) or URL()
    host = f".{parsed.host}"
    if host.endswith((".discord.com", ".discordapp.com")):
        # Discord also takes Slack's format, at a path of its own.
        return "slack" if parsed.name == "slack" else "discord"
    return "slack" if host in (".hooks.slack.com", ".hooks.slack-gov.com") else "generic"


async def vet(url: str, channel: ChannelType) -> None:
    """Refuse a URL that the channel could never send to."""
    if _MASK in url:
        raise Invalid("webhook_url is masked, as a listed rule shows it. Give the whole URL.")
    if channel == "none":
        raise Invalid("channel_type cannot be none for a rule with a webhook_url.")
    if channel == "apprise":
        await services.vet(url)
    elif not (parsed := _on_the_web(url)):
        raise Invalid(
            "webhook_url must be an http or https URL with a host, a valid port and no spaces."
        )
    elif is_off_limits(str(parsed.host)):
        raise Invalid(f"webhook_url is refused. {OFF_LIMITS}")


def masked(url: str) -> str:
    """Enough to tell services apart. A subdomain can be the secret, and so can an Apprise host."""
    if not (parsed := _on_the_web(url)):
        return url and f"{url.partition('://')[0]}://{_MASK}"
    labels = str(parsed.host_subcomponent).split(".")
    if len(labels) > 2 and not labels[-1].isdecimal():
        labels = [_MASK, *labels[-2:]]
    return f"{parsed.scheme}://{'.'.join(labels)}/{_MASK}"


def keep_url(sql: Transaction, rule_id: str, url: str) -> None:
    secrets.keep(sql, f"{_URLS}/{rule_id}", url.encode())


async def urls(sql: Sql) -> dict[str, str]:
    return {rule: url.decode() for rule, url in (await secrets.secrets_under(sql, _URLS)).items()}


def new_secret(sql: Transaction, rule_id: str) -> str:
    """Replace a rule's signing secret, and return it as Standard Webhooks writes one."""
    secret = os.urandom(32)
    secrets.keep(sql, f"{_SIGNING}/{rule_id}", secret)
    return f"whsec_{base64.b64encode(secret).decode()}"


async def signing_secrets(sql: Sql) -> dict[str, bytes]:
    return await secrets.secrets_under(sql, _SIGNING)


def forget(sql: Transaction, rule_id: str) -> None:
    for kind in (_URLS, _SIGNING):
        secrets.forget(sql, f"{kind}/{rule_id}")

"""Secrets that are recognised by their format.

Each pattern starts with a literal, which the regex engine finds many times faster than an
alternation. A failed attempt stops at a bound or before the next attempt, so time is linear.
"""

import re
from collections.abc import Callable, Iterator

from mcpolly.events.redaction.heuristics import is_credential, is_slug
from mcpolly.events.redaction.lazy_pattern import LazyPattern
from mcpolly.events.redaction.spans import Span
from mcpolly.events.redaction.value_scanner import GAP, QUOTE, build_word_start


class SecretPattern:
    """The literal `prefix`, then the expression `rest`, if `is_secret` accepts the secret part.

    The secret part is the expression's one group, or the whole match if it has none.
    """

    def __init__(self, prefix: str, rest: str, is_secret: Callable[[str], bool] = bool) -> None:
        self.prefix = prefix
        self.pattern = LazyPattern(re.escape(prefix) + rest, re.ASCII)
        self.is_secret = is_secret

    def find_spans(self, text: str) -> Iterator[Span]:
        """Yield the span of each secret in `text`."""
        regex = self.pattern.regex
        for match in regex.finditer(text):
            if (value := match[regex.groups]) and self.is_secret(value):
                yield match.span(regex.groups)


def _build_token(prefix: str, rest: str, is_secret: Callable[[str], bool] = bool) -> SecretPattern:
    """Build a pattern whose `prefix` starts a word, so that `sk-` does not match in `task-`."""
    return SecretPattern(prefix, build_word_start(re.escape(prefix)) + rest, is_secret)


_CAPITAL_OR_DIGIT = LazyPattern(r"[A-Z0-9]")
_CAMEL_CASE_SYLLABLE = LazyPattern(r"[AEIOU][a-z]{2}|[A-Z][a-z]?[aeiouy][a-z]")


def _is_mcpolly_key(value: str) -> bool:
    """Distinguish a key, which has about 24 capitals and digits, from a tool name."""
    # A capital that starts a syllable counts half. Under one random key in a billion is missed.
    syllable_count = len(_CAMEL_CASE_SYLLABLE.regex.findall(value))
    score = len(_CAPITAL_OR_DIGIT.regex.findall(value)) - syllable_count / 2
    if value.startswith("mcp__") and "__" in value[6:]:  # The format of a client's tool names.
        return score > 6
    return score > 3 or value.count("_") + value.count("-") < 2


def _is_random(value: str) -> bool:
    return is_credential(value) and not is_slug(value)


_ALNUM = "[A-Za-z0-9]"
_HEX = "[0-9a-f]"
_BASE64 = "[A-Za-z0-9+/=]"

# Tried only on text with a run of 20 letters, digits, `_` and `-`, which each of these holds.
TOKEN_PATTERNS = {
    # Consumes only the prefix, so that a tool name cannot hide a key joined to its end.
    "MCPolly key": SecretPattern(
        "mcp_",
        r"(?!_?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-)(?<=(?=(mcp_[\w-]{43}))mcp_)",
        _is_mcpolly_key,
    ),
    "MCPolly setup link": SecretPattern("setup", r"(?:\?|%3[Ff])token(?:=|%3[Dd])([\w-]{43,})"),
    # Model providers and agent tools
    "OpenAI, Anthropic, OpenRouter, Langfuse": _build_token("sk-", r"[\w-]{20,}", _is_random),
    "Amazon Bedrock": _build_token("ABSK", rf"{_BASE64}{{60,}}"),
    "Amazon Bedrock, short-term": _build_token("bedrock-api-key-", rf"{_BASE64}{{28,}}"),
    "Cerebras": _build_token("csk-", rf"{_ALNUM}{{40,}}"),
    "E2B": _build_token("e2b_", rf"{_HEX}{{32,}}"),
    "Firecrawl": _build_token("fc-", rf"{_HEX}{{32}}\b"),
    "Fireworks": _build_token("fw_", rf"{_ALNUM}{{22,}}", _is_random),
    "Groq": _build_token("gsk_", rf"{_ALNUM}{{30,}}"),
    "Hugging Face": _build_token("hf_", rf"{_ALNUM}{{30,}}"),
    "Jina": _build_token("jina_", rf"{_HEX}{{32}}[\w-]*"),
    "LangSmith": _build_token("lsv2_", rf"(?:pt|sk)_{_ALNUM}{{32}}\w*"),
    "NVIDIA": _build_token("nvapi-", r"[\w-]{40,}", _is_random),
    "Perplexity": _build_token("pplx-", rf"{_ALNUM}{{30,}}"),
    "Pinecone": _build_token("pcsk_", r"\w{40,}", _is_random),
    "Replicate": _build_token("r8_", rf"{_ALNUM}{{30,}}"),
    "Tavily": _build_token("tvly-", rf"(?:[a-z]{{3,4}}-)?{_ALNUM}{{30,}}"),
    "Together": _build_token("tgp_v1_", r"[\w-]{40,}"),
    "Weights & Biases": _build_token("wandb_v1_", r"\w{40,}"),
    "xAI": _build_token("xai-", rf"{_ALNUM}{{30,}}"),
    # Cloud and hosting
    "AWS access key id": _build_token("AKIA", rf"[A-Z0-9]{{16}}(?!{_ALNUM})"),
    "AWS temporary key id": _build_token("ASIA", rf"[A-Z0-9]{{16}}(?!{_ALNUM})"),
    "Cloudflare": _build_token("cf", rf"(?:k|ut|at)_{_ALNUM}{{40,}}"),
    "Databricks": _build_token("dapi", rf"{_HEX}{{32,}}(?:-\d)?"),
    "DigitalOcean": _build_token("do", rf"[opr]_v1_{_HEX}{{40,}}"),
    "Fly.io": _build_token("fm2_", r"[\w+/=-]{60,}"),
    "Google API key": _build_token("AIza", r"[\w-]{35,}"),
    "Google access token": _build_token("ya29.", r"(?:\w\.)?[\w-]{20}[\w.-]*(?<!\.)"),
    "Google refresh token": _build_token("1//0", r"[\w-]{30,}"),
    "Google client secret": _build_token("GOCSPX-", r"[\w-]{20,}"),
    "Heroku": _build_token("HRKU-", r"[\w-]{36,}"),
    "Neon": _build_token("napi_", rf"{_ALNUM}{{48,}}"),
    "Netlify": _build_token("nf", rf"[pcoub]_{_ALNUM}{{36,}}"),
    "PlanetScale": _build_token("pscale_", r"(?:tkn|pw|oauth)_[\w=-]{32,}"),
    "Pulumi": _build_token("pul-", rf"{_HEX}{{40}}\b"),
    "Supabase access token": _build_token("sbp_", r"\w{40,}", _is_random),
    "Supabase secret key": _build_token("sb_secret_", r"[\w-]{22,}", _is_random),
    "Tailscale": _build_token("tskey-", r"[\w-]{20,}", _is_random),
    "Vercel": _build_token("vc", rf"[piark]_{_ALNUM}{{24,}}", _is_random),
    # Source hosts and registries
    "Docker Hub": _build_token("dckr_", r"[po]at_[\w-]{24,}"),
    "GitHub": _build_token("gh", rf"[pousr]_(?:{_ALNUM}{{30}}\w*|\d+_eyJ[\w.-]+(?<!\.))"),
    "GitHub, fine-grained": _build_token("github_pat_", r"\w{30,}", is_credential),
    "GitLab": _build_token(
        "gl",
        r"(?:pat|dt|rtr?|ptt|cbt|oas|ft|imt|agent|soat|ffct)-[\w-]{20,}(?:(?:\.\w\w)?\.\w{9}\b)?",
    ),
    "npm": _build_token("npm_", rf"{_ALNUM}{{30,}}"),
    "PyPI": _build_token("pypi-Ag", r"[\w-]{30,}"),
    "RubyGems": _build_token("rubygems_", rf"{_HEX}{{48,}}"),
    # Secret stores
    "1Password": _build_token("ops_eyJ", r"[\w+/=-]{60,}"),
    "age": _build_token("AGE-SECRET-KEY-1", r"[A-Z0-9]{50,}"),
    "Doppler": _build_token(
        "dp.", rf"(?:st|pt|ct|sa|scim|audit)\.(?:[\w-]{{2,35}}\.)?{_ALNUM}{{40,}}"
    ),
    "Vault": _build_token("hv", r"[sbr]\.[\w-]{24,}", _is_random),
    # Monitoring, collaboration and commerce
    "Airtable": _build_token("pat", rf"{_ALNUM}{{14}}\.{_HEX}{{64}}"),
    "Atlassian": _build_token("ATATT3", r"[\w=-]{60,}"),
    "Figma": _build_token("figd_", r"[\w-]{36,}", _is_random),
    "Grafana service account": _build_token("glsa_", rf"{_ALNUM}{{32}}\w*"),
    "Grafana Cloud": _build_token("glc_", rf"{_BASE64}{{32,}}"),
    "Linear": _build_token("lin_", rf"(?:api|oauth)_{_ALNUM}{{32,}}"),
    "New Relic": _build_token("NRAK-", r"[A-Z0-9]{27,}"),
    "Notion": _build_token("ntn_", rf"{_ALNUM}{{40,}}"),
    "Notion, legacy": _build_token("secret_", rf"{_ALNUM}{{43}}\b", _is_random),
    "PostHog": _build_token("phx_", rf"{_ALNUM}{{40,}}"),
    "Postman": _build_token("PMAK-", rf"{_HEX}{{24}}-{_HEX}{{34}}"),
    "Resend": _build_token("re_", rf"{_ALNUM}{{8}}_{_ALNUM}{{24}}\b", _is_random),
    "SendGrid": _build_token("SG.", r"[\w-]{20,24}\.[\w-]{39,}"),
    "Sentry": _build_token("sntry", r"[suai]_[\w+/=]{40,}"),
    "Shopify": _build_token("shp", rf"(?:at|ca|pa|ss)_{_HEX}{{32,}}"),
    "Slack": _build_token("xox", r"(?:e\.xox)?[a-z]-\d[\w-]{15,}"),
    "Slack app": _build_token("xapp-", r"\d[\w-]{15,}"),
    "Stripe secret key, ElevenLabs": _build_token(
        "sk_", rf"(?:(?:live|test|org)_{_ALNUM}{{16,}}|{_HEX}{{48,}})"
    ),
    "Stripe restricted key": _build_token("rk_", rf"(?:live|test)_{_ALNUM}{{16,}}"),
    "Telegram": SecretPattern(
        ":", r"(?<=\d{8}:)(?<!\d{12}:)([\w-]{34,35})(?![\w-])", is_credential
    ),
    "Webhook signing secret": _build_token("whsec_", r"[\w+/-]{20,}=*", is_credential),
    # Also matches without its dots, so that a long run is read once and then rejected.
    "JWT": _build_token(
        "eyJ",
        r"[\w-]{12,}(?:\.[\w-]*\.[\w-]*(?:\.[\w-]+\.[\w-]+)?|\.eyJ[\w-]*)?",
        lambda value: "." in value,
    ),
}

_PEM_LABEL = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PEM_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,80}+"
# Between the lines of a key: line breaks, escaped or not, indents, quotes and line numbers.
_PEM_GAP = r"""(?>(?:[\s"',>#:|→]|\\{1,16}[nrt]|\d{1,6}(?=[\t:|→]|\\t)){0,80})"""
PRIVATE_KEY = SecretPattern(
    "-----BEGIN ",
    rf"{_PEM_LABEL}(?:{_PEM_GAP}{_PEM_HEADER}){{0,3}}"
    # With no key after it, the first line is only prose or code.
    rf"(?={_PEM_GAP}(?:MI|b3Bl|{_BASE64}{{16}})|[^-]{{0,40}}?{_BASE64}{{60}})"
    rf"(?:(?s:(?!-----).){{0,20000}}?-----END {_PEM_LABEL}"
    # A truncated key: whole lines, then the remainder of the last one.
    rf"|(?:{_PEM_GAP}{_BASE64}{{16,}}+){{0,400}}"
    rf"""(?:{_PEM_GAP}{_BASE64}{{1,15}}(?=["'…]|\.\.\.|\Z))?)""",
    lambda value: "-----END " in value or not value.endswith("-----"),
)

_BEARER = LazyPattern(
    rf"bearer(?:[ \t]|%20){GAP}{QUOTE}?([\w.~+/-]{{8,}}(?<!\.)=*)", re.ASCII | re.IGNORECASE
)


def find_token_spans(text: str) -> Iterator[Span]:
    """Yield the span of each token in `text` that has the format of a known service."""
    for pattern in TOKEN_PATTERNS.values():
        if pattern.prefix in text:
            yield from pattern.find_spans(text)


def find_bearer_spans(text: str) -> Iterator[Span]:
    """Yield the span of each credential in `text` that follows `Bearer`."""
    return (match.span(1) for match in _BEARER.regex.finditer(text) if is_credential(match[1]))

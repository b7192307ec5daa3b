"""Remove secrets from text and JSON before they are stored.

The hook uses this package too, so it imports only the standard library.
"""

from mcpolly.events.redaction.json_redaction import redact_json
from mcpolly.events.redaction.live_secrets import live_secret_at
from mcpolly.events.redaction.secret_names import is_secret_name
from mcpolly.events.redaction.spans import REDACTED
from mcpolly.events.redaction.text_redaction import redact

__all__ = ["REDACTED", "is_secret_name", "live_secret_at", "redact", "redact_json"]

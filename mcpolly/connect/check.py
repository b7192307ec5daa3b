"""Try an address and a key the way a hook will use them, before anything is written."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from mcpolly.connect.files import Trouble
from mcpolly.events.text import one_line
from mcpolly.hook.connections import Connection
from mcpolly.hook.courier import Courier


def label_of_agent_key(connection: Connection, client: str) -> str:
    answer = Courier(connection, client).whoami()
    reply, said = answer.reply or {}, one_line(f"{connection.url} {answer.account}", 300)
    if answer.status is None:
        raise Trouble(f"{said}. Start the server, or give its address with --url.")
    if answer.status == 401:
        reason = one_line(str(reply.get("error", "")).replace(connection.key, "[key]"), 300)
        raise Trouble(f"{connection.url} refused the key. {reason}")
    if 300 <= answer.status < 400:
        raise Trouble(f"{said}, a redirect, which is not followed. Give --url the final address.")
    if answer.status != 200 or "role" not in reply:
        raise Trouble(f"{said}, and not as a current MCPolly server does. Check --url.")
    if reply["role"] != "agent":
        raise Trouble(
            f"This key has the role {one_line(str(reply['role']), 20)}, and an agent can read the "
            "key that it is given. Make an agent key with `mcpolly keys create`."
        )
    return one_line(str(reply.get("label")), 80)


def is_exposed(url: str) -> bool:
    """Whether the key would cross a network unencrypted."""
    address = urlsplit(url)
    try:
        local = ip_address(address.hostname or "").is_loopback
    except ValueError:
        local = address.hostname == "localhost"
    return address.scheme == "http" and not local

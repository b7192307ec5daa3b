"""Logins, the first admin key with its setup link, and the reset that replaces both."""

from uuid import uuid4

from mcpolly.events import secrets
from mcpolly.events.access import (
    KeyRevoked,
    LoginClosed,
    LoginOffered,
    LoginOpened,
    Role,
    key_stream,
    login_stream,
)
from mcpolly.events.refusals import NotFound, Unauthenticated
from mcpolly.events.text import ERASED, Reference, quote
from mcpolly.events.times import DAY, MINUTE, rfc3339
from mcpolly.handlers.arguments import Arguments, Model, Nothing, WholeList
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.keys import NewKey, create_key
from mcpolly.handlers.operation import ADMINS, EVERYONE, operation
from mcpolly.projections.access import KEYS, LOGINS, active_keys, active_logins

LOGIN_LASTS = 30 * DAY
LINK_LASTS = 15 * MINUTE


class Cookie(Model):
    token: str


@operation(EVERYONE)
async def log_in(change: Change, _: Nothing) -> Cookie:
    """Exchange the caller's key, or a setup link, for a login."""
    caller = change.caller
    assert caller.key_id
    if caller.login_id:
        link = await change.get(LOGINS, caller.login_id)
        if link is None or link.state != "offered":
            raise Unauthenticated("This setup link has been used. Log in with a key instead.")
    event = LoginOpened(key_id=caller.key_id, expires_at=change.recorder.clock() + LOGIN_LASTS)
    return Cookie(token=await _issue_token(change, caller.login_id or str(uuid4()), event))


async def _issue_token(change: Change, login_id: str, event: LoginOpened | LoginOffered) -> str:
    token = secrets.new_token()
    await change.append(login_stream(login_id), event)
    secrets.keep_token(change.batch.sql, login_id, token)
    return token


@operation(EVERYONE)
async def log_out(change: Change, _: Nothing) -> None:
    """End the caller's login."""
    if change.caller.login_id:
        await change.append(login_stream(change.caller.login_id), LoginClosed())


class LoginView(Model):
    id: str
    key_id: str
    key_label: str
    role: Role
    is_link: bool
    created_at: str
    expires_at: str


@operation(ADMINS, route="GET /logins")
async def list_logins(context: Context, given: WholeList) -> list[LoginView]:
    """List the logins, and setup links, that still work."""
    sql = context.log.database
    keys = {key.id: key for key in await active_keys(sql)}
    labels = await context.log.texts("label", (key.label_from for key in keys.values()))
    return [
        LoginView(
            id=login.id,
            key_id=key.id,
            key_label=labels.get(key.label_from, ERASED),
            role=key.role,
            is_link=login.state == "offered",
            created_at=rfc3339(login.created_at),
            expires_at=rfc3339(login.expires_at),
        )
        for login in await active_logins(sql, context.recorder.clock())
        if (key := keys.get(login.key_id))
    ][given.offset :][: given.limit]


class OneLogin(Arguments):
    login_id: Reference


@operation(ADMINS, route="DELETE /logins/{login_id}", status=204)
async def revoke_login(change: Change, given: OneLogin) -> None:
    """End a login or a setup link."""
    login = await change.get(LOGINS, given.login_id.lower())
    if login is None or login.state == "closed":
        raise NotFound(f"No open login has the id {quote(given.login_id)}.")
    await change.append(login_stream(login.id), LoginClosed())


class AdminAccess(Model):
    key: str
    link_token: str

    def link(self, address: str) -> str:
        return f"{address}/setup?token={self.link_token}"

    def notice(self, address: str) -> str:
        return (
            f"Admin key, shown only this once:\n\n    {self.key}\n\n"
            f"Setup link, good for one login in the next {LINK_LASTS // MINUTE} minutes:\n\n"
            f"    {self.link(address)}\n"
        )


async def _issue_admin_access(change: Change, owner_id: str | None = None) -> AdminAccess:
    key = await create_key.function(change, NewKey(label="admin", role="admin", owner=owner_id))
    event = LoginOffered(key_id=key.id, expires_at=change.recorder.clock() + LINK_LASTS)
    return AdminAccess(key=key.key, link_token=await _issue_token(change, str(uuid4()), event))


@operation(ADMINS)
async def set_up(change: Change, _: Nothing) -> AdminAccess | None:
    """Issue an admin key and a setup link, unless there is an admin key already."""
    if await active_keys(change.sql(KEYS), "admin"):
        return None
    return await _issue_admin_access(change)


class Reset(Arguments):
    all_keys: bool = False


@operation(ADMINS)
async def reset_access(change: Change, given: Reset) -> AdminAccess:
    """Revoke the admin keys, or all keys, and end every login. Issue a new admin key and link."""
    owner_ids = {key.owner_id for key in await active_keys(change.sql(KEYS), "admin")}
    for key in await active_keys(change.sql(KEYS), None if given.all_keys else "admin"):
        await change.append(key_stream(key.id), KeyRevoked())
    for login in await active_logins(change.sql(LOGINS), change.recorder.clock()):
        await change.append(login_stream(login.id), LoginClosed())
    # With the same owner, the new key finds the agents that the old one registered by name.
    return await _issue_admin_access(change, owner_ids.pop() if len(owner_ids) == 1 else None)

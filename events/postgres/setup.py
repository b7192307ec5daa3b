"""Decide whether a schema may be used as our database, leaving anyone else's untouched."""

from mcpolly.events.event import stream_key
from mcpolly.events.postgres.connection import Connection, Server
from mcpolly.events.refusals import Unavailable

_OURS = {"log", "events", "texts", "generations"}
_PGVECTOR = """SELECT nspname, string_to_array(extversion, '.')::INT[] >= '{0,7}'
    FROM pg_extension JOIN pg_namespace AS n ON n.oid = extnamespace WHERE extname = 'vector'"""


async def claim(server: Server, *, create: bool) -> None:
    """Return if it is a usable MCPolly schema, making an empty one if allowed."""
    sql = Connection(server)
    try:
        # Nodes that start together would trip over each other's CREATE.
        async with sql.held(f"BEGIN; SELECT pg_advisory_xact_lock({stream_key('mcpolly setup')})"):
            await _check_server(sql)
            await _claim_schema(sql, server, create=create)
            server.pgvector = await _find_pgvector(sql)
            await sql.execute("COMMIT")
    finally:
        await sql.close()


async def _check_server(sql: Connection) -> None:
    [(encoding,)] = await sql.fetch("SHOW server_encoding")
    if encoding != "UTF8":
        raise Unavailable(f"The PostgreSQL database is in {encoding}. Create one in UTF8.")


async def _claim_schema(sql: Connection, server: Server, *, create: bool) -> None:
    place = server.place
    rows = await sql.fetch("SELECT tablename FROM pg_tables WHERE schemaname = ?", place.schema)
    tables = {name for (name,) in rows}
    if tables and not tables >= _OURS:
        raise Unavailable(f"{place} holds another application's tables. Choose another schema.")
    if not tables and not create:
        raise Unavailable(
            f"There is no log at {place}. Point --database or MCPOLLY_DATABASE_URL at one, or "
            "create it with `mcpolly serve`."
        )
    if not await sql.fetch("SELECT 1 FROM pg_namespace WHERE nspname = ?", place.schema):
        remedy = f"Have the database's owner run: CREATE SCHEMA {place.schema} AUTHORIZATION <role>"
        await _create(sql, f'SCHEMA "{place.schema}"', remedy)
    if await sql.fetch("SELECT current_schema") != [(place.schema,)]:
        raise Unavailable(f"This PostgreSQL role may not use the schema {place.schema}.")


async def _find_pgvector(sql: Connection) -> str:
    if not await sql.fetch(_PGVECTOR):
        remedy = (
            "Install pgvector, and have a superuser run in this database: CREATE EXTENSION vector"
        )
        # Not in our own schema: dropping that would take others' vectors with it.
        await _create(sql, "EXTENSION vector SCHEMA public", remedy)
    [(schema, is_recent)] = await sql.fetch(_PGVECTOR)
    if not is_recent:
        raise Unavailable("MCPolly needs pgvector 0.7 or later. Upgrade the extension `vector`.")
    return str(schema)


async def _create(sql: Connection, what: str, remedy: str) -> None:
    try:
        await sql.execute(f"CREATE {what}")
    except Exception as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise Unavailable(f"PostgreSQL refused to CREATE {what}: {cause}. {remedy}") from None

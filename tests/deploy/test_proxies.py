"""The shipped configurations, changed only in their addresses and certificates."""

import asyncio
import socket
import ssl
import subprocess
from contextlib import suppress

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from mcpolly.web.limits import Limits
from tests.deploy.installation import DEPLOY, free_port
from tests.support.processes import Home, need
from tests.support.waiting import wait_until
from tests.web.mcp.test_python_sdk import MODES, call

CADDY = "{\n\tadmin off\n\tauto_https off\n\tdefault_bind 127.0.0.1\n}\n"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    include site.conf;
}
"""


def shipped(name, changes):
    text = (DEPLOY / name).read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def caddy(folder, port, upstream):
    changes = {
        "mcpolly.example.org {": f"https://127.0.0.1:{port} {{\n\ttls fullchain.pem privkey.pem",
        "127.0.0.1:3000": upstream,
    }
    (folder / "Caddyfile").write_text(CADDY + shipped("Caddyfile", changes))
    return [need("caddy"), "run", "--config", "Caddyfile"]


def nginx(folder, port, upstream):
    changes = {
        "127.0.0.1:3000": upstream,
        "listen 80;": f"listen 127.0.0.1:{free_port()};",
        "listen 443 ": f"listen 127.0.0.1:{port} ",
        "/etc/letsencrypt/live/mcpolly.example.org": str(folder),
    }
    (folder / "site.conf").write_text(shipped("nginx.conf", changes))
    (folder / "nginx.conf").write_text(NGINX)
    return [need("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture(scope="module")
def behind(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("proxied"))
    home.env = {k: v for k, v in home.env.items() if not k.startswith("XDG_")}
    certify = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 "
        "-keyout privkey.pem -out fullchain.pem"
    )
    subprocess.run([need("openssl"), *certify.split()], cwd=home.folder, check=True)
    yield home, home.key(), home.serve(env={"MCPOLLY_EMBEDDING_MODEL": "none"})
    home.close()


@pytest.fixture(params=[caddy, nginx])
async def http(request, behind):
    (home, key, server), port = behind, free_port()
    command = request.param(home.folder, port, f"127.0.0.1:{server.port}")
    with subprocess.Popen(command, cwd=home.folder, env=home.env) as proxy:
        try:
            wait_until(lambda: listens(port))
            async with httpx2.AsyncClient(
                base_url=f"https://127.0.0.1:{port}",
                headers={"Authorization": f"Bearer {key}"},
                verify=ssl.create_default_context(cafile=home.folder / "fullchain.pem"),
                trust_env=False,
                timeout=30,
            ) as client:
                yield client
        finally:
            proxy.kill()


@pytest.mark.parametrize("mode", MODES.values())
async def test_an_mcp_client_s_report_reaches_an_open_stream_at_once(http, mode):
    transport = streamable_http_client(str(http.base_url.join("/mcp")), http_client=http)
    message = f"Through {http.base_url}"
    async with (
        asyncio.timeout(10),
        http.stream("GET", "/api/v1/events/stream") as stream,
        Client(transport, mode=mode) as sdk,
    ):
        me = (await call(sdk, "register_agent", name="builder"))["id"]
        await call(sdk, "post_status", agent_id=me, state="running", message=message)

        assert await anext(line async for line in stream.aiter_lines() if message in line)


async def test_the_largest_body_gets_through(http):
    body = b'{"name": "large"}'.ljust(Limits().max_body_bytes)
    headers = {"Content-Type": "application/json"}

    reply = await http.post("/api/v1/agents/register", content=body, headers=headers)

    assert reply.json()["name"] == "large"


async def test_a_login_from_the_public_address_gets_a_secure_cookie(http):
    key = http.headers.pop("Authorization").split()[1]
    origin = str(http.base_url).rstrip("/")

    reply = await http.post("/login", data={"api_key": key}, headers={"Origin": origin})

    assert "Secure" in reply.headers["Set-Cookie"]

import re
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from tests.support.api import Api
from tests.support.processes import Server, need
from tests.support.waiting import wait_until

AXE = Path(__file__).parents[2] / "node" / "node_modules" / "axe-core" / "axe.min.js"
# It passes the public Host, strips the path prefix, and buffers, as nginx does by default.
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port};
        location /tools/polly/ {{ proxy_pass {upstream}/; proxy_set_header Host $http_host; }}
    }}
}}
"""

expect.set_options(timeout=15_000)


@dataclass
class Running:
    """The real server on its first start, and the address that a browser uses for it."""

    server: Server
    url: str
    link: str
    api: Api


def _start_nginx(folder, port, upstream):
    (folder / "nginx.conf").write_text(NGINX.format(port=port, upstream=upstream))
    process = subprocess.Popen([need("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    wait_until((folder / "nginx.pid").exists)
    return process


@pytest.fixture(params=["direct", "behind nginx"])
def route(request):
    return request.param


@pytest.fixture
async def running(home, route):
    public, proxy = None, None
    if route != "direct":
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        public = f"http://127.0.0.1:{port}/tools/polly"
    server = home.serve(env={"MCPOLLY_PUBLIC_URL": public or ""})
    if public:
        proxy = _start_nginx(home.folder, port, server.url)
    key, link = re.findall(r"^    (\S+)", server.handed_over(), re.MULTILINE)
    async with aiohttp.ClientSession(
        server.url, connector=aiohttp.TCPConnector(force_close=True)
    ) as client:
        yield Running(server, public or server.url, link, Api(client, key))
    if proxy:
        proxy.terminate()
        proxy.wait()


@pytest.fixture
def problems():
    """What the browser complained of. A test that expects some takes them out."""
    return []


@pytest.fixture
async def page(problems):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=need("chromium"))
        context = await browser.new_context(timezone_id="Asia/Shanghai")
        context.on("console", lambda it: it.type == "error" and problems.append(it.text))
        context.on("weberror", lambda it: problems.append(str(it.error)))
        yield await context.new_page()
        await browser.close()
    assert problems == []


@pytest.fixture
async def admin(running, page):
    """A page that is logged in, at the fleet."""
    await page.goto(running.link)
    await page.goto(f"{running.url}/")
    return page


@pytest.fixture
def open_in_process(api, client, page):
    """Opens a path as an admin on the application in this process, whose parts tests can reach."""

    async def open_path(path):
        await page.request.post(str(client.make_url("/login")), form={"api_key": api.key})
        await page.goto(str(client.make_url(path)))
        return page

    return open_path


@pytest.fixture
def audit():
    """The serious accessibility findings on a page."""
    if not AXE.exists():
        pytest.skip("axe-core is not installed: run `npm ci --prefix tests/node`")

    async def run(page):
        await page.evaluate(AXE.read_text())
        return [
            (page.url, it["id"], [node["html"] for node in it["nodes"][:3]])
            for it in (await page.evaluate("axe.run()"))["violations"]
            if it["impact"] in ("serious", "critical")
        ]

    return run

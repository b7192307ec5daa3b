import json
import shutil
import subprocess
import tomllib

import pytest

from tests.deploy.installation import DEPLOY, ROOT
from tests.support.processes import need


def output_of(home, *command):
    done = subprocess.run(command, env=home.env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_scripts_pass_shellcheck(home):
    output_of(home, need("shellcheck"), DEPLOY / "install.sh", DEPLOY / "upgrade.sh")


def test_systemd_rates_the_unit_s_exposure_at_two_of_ten_or_less(home):
    options = ("--offline=yes", "--threshold=20")
    output_of(home, need("systemd-analyze"), "security", *options, DEPLOY / "mcpolly.service")


def services_in(home, file):
    compose = ["docker-compose"] if shutil.which("docker-compose") else [need("docker"), "compose"]
    if subprocess.run([*compose, "version"], env=home.env, capture_output=True).returncode:
        pytest.skip("Docker Compose is not installed")
    config = output_of(home, *compose, "-f", DEPLOY / file, "config", "--format", "json")
    return json.loads(config)["services"]


def test_the_cluster_publishes_only_caddy_and_its_nodes_share_their_files(home):
    home.env |= {"MCPOLLY_DOMAIN": "polly.example", "POSTGRES_PASSWORD": "a/b@c"}

    services = services_in(home, "cluster/compose.yaml")

    assert [name for name, it in services.items() if it.get("ports")] == ["caddy"]
    node = services["node1"]
    assert node == services["node2"]
    assert (node["build"]["context"], node["environment"]["PGPASSWORD"]) == (str(ROOT), "a/b@c")
    assert [(it["source"], it["target"]) for it in node["volumes"]] == [("data", "/data")]


def test_compose_publishes_on_loopback_and_keeps_the_data_in_a_volume(home):
    service = services_in(home, "compose.yaml")["mcpolly"]

    assert [(it["host_ip"], it["target"]) for it in service["ports"]] == [("127.0.0.1", 3000)]
    assert [(it["type"], it["target"]) for it in service["volumes"]] == [("volume", "/data")]


def test_the_image_s_context_has_every_folder_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = project["tool"]["setuptools"]["package-dir"].values()

    assert {f"!{it}" for it in folders} <= set((ROOT / ".dockerignore").read_text().splitlines())

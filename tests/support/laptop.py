"""A developer's HOME and project. No variable leads from it to a real client's settings."""

import json
import subprocess
import tomllib

from tests.support.processes import Home


class Laptop(Home):
    def __init__(self, home):
        super().__init__(home / "shop")
        self.folder.mkdir(parents=True)
        self.home = home
        self.env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}

    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read(self, name):
        text = (self.home / name).read_text("utf-8-sig")
        return tomllib.loads(text) if name.endswith(".toml") else json.loads(text)

    def snapshot(self):
        """Every file and folder, with its mode and content."""
        return {
            str(it.relative_to(self.home)): (it.lstat().st_mode, it.is_file() and it.read_bytes())
            for it in self.home.rglob("*")
        }

    def shell(self, command, payload, env=None):
        """Run a hook's command as a client does."""
        text = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        options = {"cwd": self.folder, "env": self.env | (env or {}), "capture_output": True}
        return subprocess.run(command, shell=True, input=text, timeout=30, check=True, **options)

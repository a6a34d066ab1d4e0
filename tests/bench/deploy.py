"""Starting our federation or Flower's on loopback, in the current folder.

A benchmark runs itself again under ISOLATED, since the peers bind every address and leave daemons
behind. It is then the first process of the namespaces, whose end is that of all the others.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
ADDRESS = "127.0.0.1:7411"
# A model that the receiver has is not sent. So the last value is overwritten, with numbers that
# differ from one another and from their mean.
IDLE_TRAINER = """
[ "$FL_ID" != 1 ] || date +%s.%N >>"$STAMPS"
cp "$FL_MODEL" "$FL_OUTPUT"
printf %s%02x0 "$((FL_ID * FL_ID % 10))" "$FL_ROUND" |
    dd of="$FL_OUTPUT" bs=4 seek=$(($1 / 4 - 1)) conv=notrunc status=none
echo samples=1
"""


def call(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def start(*command: str | Path) -> int:
    with open("log", "a") as log:
        return subprocess.Popen(command, stdout=log, stderr=log).pid


def enter_namespaces(python: Path) -> None:
    os.environ["PATH"] = f"{python.parent}:{os.environ['PATH']}:/usr/sbin:/sbin"
    os.environ.update(HOME=os.getcwd(), FLWR_TELEMETRY_ENABLED="0")
    call("ip", "link", "set", "lo", "up")


def make_kits() -> None:
    """The authority, the server's kit `hub` and the coordinator's kit `lead`."""
    call("fl-keys", "init", "ca")
    call("fl-keys", "issue", "ca", "hub", "--role", "server", "--host", "127.0.0.1", "-o", "hub")
    call("fl-keys", "issue", "ca", "lead", "--role", "admin", "-o", "lead")


def start_server() -> None:
    make_kits()
    start("fl-serve", "--listen", ADDRESS, "--kit", "hub", "--spool", "spool")


def start_site(name: str, *arguments: str) -> None:
    call("fl-keys", "issue", "ca", name, "-o", name)
    start("fl-site", "--server", ADDRESS, "--kit", name, *arguments)


def start_flower(app: Path, sites: int) -> None:
    shutil.copytree(app, "app")
    Path(".flwr").mkdir()
    Path(".flwr/config.toml").write_text(
        '[superlink.here]\naddress = "127.0.0.1:8000"\ninsecure = true\n'
    )
    start("flower-superlink", "--insecure", "--disable-runtime-dependency-installation")
    for site in range(1, sites + 1):
        port = str(9100 + site)
        start("flower-supernode", "--insecure", "--port", port, "--node-config", f"site={site}")
    start("sh", "-c", "until flwr run app here; do sleep 1; done")


def note_peaks(peaks: dict[str, float], roles: dict[str, str]) -> None:
    for process in Path("/proc").glob("[0-9]*"):
        try:
            command = (process / "cmdline").read_text()
            peak = re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())
        except OSError:
            continue
        role = next((role for part, role in roles.items() if re.search(part, command)), None)
        if role and peak:
            peaks[role] = max(peaks.get(role, 0), int(peak[1]) / 1024)

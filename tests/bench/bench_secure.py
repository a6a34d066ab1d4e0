"""One secure round: the CPU time and memory of each party, ours and those of Flower's SecAgg+.

Flower runs as the protocol alone, in one process with no transport, and deployed. The trainers and
Python's imports are left out. Arguments, if any, pick from: protocol, deployed, hundred.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path

from deploy import (
    ADDRESS,
    ISOLATED,
    call,
    enter_namespaces,
    start_flower,
    start_server,
    start_site,
)
from measure import ROOT, Report, peer_python, scratch

APP = ROOT / "tests/bench/secure_flower"
PATIENCE = 900
FLOWER_STAGES = 4
# The values are within 1. Each side's bound is its fixed-point step's share and a float32 rounding.
OUR_BOUND = 2**-25 + 2**-25
FLOWER_BOUND = 2**-18 + 2**-21
SITE_ROLES = ("fl-site", "ClientApp", "SuperNode")
TRAINER = 'cp "$FL_ID.safetensors" "$FL_OUTPUT" && echo samples=1'


@dataclass
class Usage:
    user: float = 0
    system: float = 0
    mib: float = 0

    @property
    def seconds(self) -> float:
        return self.user + self.system

    def __str__(self) -> str:
        return f"{self.seconds:9.3f} s ({self.user:.3f} user)"


@dataclass
class Outcome:
    usages: dict[str, Usage]  # By role. A role of the sites has their mean time and highest peak.
    error: float
    wall_seconds: float


def usage_so_far(command: str) -> Usage:
    """The total CPU time and highest peak of this command's processes, without their children."""
    usage, tick = Usage(), 1 / os.sysconf("SC_CLK_TCK")
    for process in Path("/proc").glob("[0-9]*"):
        try:
            name, fields = (process / "stat").read_text().rsplit(")", 1)
            peak = re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())
        except OSError:
            continue
        # The kernel cuts a command's name to 15 bytes.
        if name.endswith(f"({command[:15]}") and peak:
            usage.user += int(fields.split()[11]) * tick
            usage.system += int(fields.split()[12]) * tick
            usage.mib = max(usage.mib, int(peak[1]) / 1024)
    if not usage.mib:
        sys.exit(f"{command} is not running")
    return usage


def note_cost(role: str, user: float, system: float, mib: float) -> None:
    with open("costs", "a") as costs:
        print(role, user, system, mib, file=costs)


def wait_until(has_happened: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not has_happened():
        if time.monotonic() > deadline:
            sys.exit(f"{Path('log').read_text()[-4000:]}\nFlower's round did not end")
        time.sleep(0.1)


def play_ours(sites: int) -> None:
    start_server()
    for site in range(1, sites + 1):
        start_site(str(site), "--secure", "--", "sh", "-c", TRAINER)
    timed = ["time", "-f", "%U %S %M", "-o", "fl-run.time", "fl-run", "--secure"]
    plan = ["--min", str(sites), "--rounds", "1", "--model", "0.safetensors", "--out", "out"]
    call(*timed, "--server", ADDRESS, "--kit", "lead", *plan)
    user, system, peak = map(float, Path("fl-run.time").read_text().split())
    note_cost("fl-run", user, system, peak / 1024)
    for command in "fl-site", "fl-serve":
        note_cost(command, *astuple(usage_so_far(command)))
    shutil.copy("out/last.safetensors", "result.safetensors")


def play_protocol(sites: int) -> None:
    os.environ["FLWR_LOG_LEVEL"] = "ERROR"
    call("python", "-B", APP / "secure_app.py", "protocol")


def play_deployed(sites: int) -> None:
    # Flower starts a ClientApp for each message, and finds this one first on the PATH.
    timed = Path("bin/flwr-clientapp").resolve()
    timed.parent.mkdir()
    timed.write_text("#!/usr/bin/env python\nimport secure_app\nsecure_app.run_clientapp()\n")
    timed.chmod(0o755)
    os.environ.update(
        PATH=f"{timed.parent}:{os.environ['PATH']}", PYTHONPATH=os.path.abspath("app")
    )
    start_flower(APP, sites)
    wait_until(Path("began").exists)
    daemons = {"SuperNode": "flower-supernode", "SuperLink": "flower-superlink"}
    before = {role: usage_so_far(command) for role, command in daemons.items()}
    wait_until(lambda: "ServerApp" in Path("costs").read_text())
    for role, command in daemons.items():
        first, last = before[role], usage_so_far(command)
        note_cost(role, last.user - first.user, last.system - first.system, last.mib)
    wait_until(lambda: Path("costs").read_text().count("ClientApp") == FLOWER_STAGES * sites)


PLAYERS = {"ours": play_ours, "protocol": play_protocol, "deployed": play_deployed}


def read_costs(sites: int) -> dict[str, Usage]:
    usages: dict[str, Usage] = {}
    for line in Path("costs").read_text().splitlines():
        role, user, system, mib = line.split()
        share = 1 / sites if role in SITE_ROLES else 1
        # A ClientApp's time includes its trainer's.
        if role == "trainer":
            role, share = "ClientApp", -1 / sites
        usage = usages.setdefault(role, Usage())
        usage.user += share * float(user)
        usage.system += share * float(system)
        usage.mib = max(usage.mib, float(mib))
    return usages


def measure(name: str, sites: int = 10, values: int = 10_000_000) -> Outcome:
    python = peer_python("flower")
    os.environ["SITES"] = str(sites)
    with scratch():
        for site in range(sites + 1):
            call("make-model", "--seed", str(site), f"{site}.safetensors", f"w:F32:{values}")
        Path("costs").touch()
        start = time.monotonic()
        call(
            *ISOLATED, sys.executable, "-B", APP.parent / "bench_secure.py", "--play", name, python
        )
        seconds = time.monotonic() - start
        error = float(subprocess.check_output([python, "-B", APP / "secure_app.py", "error"]))
        return Outcome(read_costs(sites), error, seconds)


def report_ours(report: Report, title: str, runs: list[Outcome]) -> dict[str, Usage]:
    """Report and return each role's median."""
    middle, medians = len(runs) // 2, {}
    report.row(
        title, f"{sorted(run.wall_seconds for run in runs)[middle]:9.1f} s from start to end"
    )
    for role in "fl-site", "fl-run", "fl-serve":
        usages = sorted((run.usages[role] for run in runs), key=lambda usage: usage.seconds)
        medians[role] = usages[middle]
        report.row(
            f"  {role}", f"{usages[middle]}, {usages[0].seconds:.2f} to {usages[-1].seconds:.2f}"
        )
        report.at_most("    peak", max(usage.mib for usage in usages), 64, "MiB")
    report.at_most("  error over its bound", max(run.error for run in runs) / OUR_BOUND, 1)
    return medians


def report_flower(report: Report, name: str, ours: dict[str, Usage]) -> None:
    outcome = measure(name)
    seconds = {role: usage.seconds for role, usage in outcome.usages.items()}
    report.row(f"Flower, {name}", "")
    for role, usage in sorted(outcome.usages.items()):
        # In one process, the parties have no peaks of their own.
        report.row(
            f"  {role}", f"{usage}, {usage.mib:.0f} MiB" if name == "deployed" else str(usage)
        )
    report.at_most("  error over its bound", outcome.error / FLOWER_BOUND, 1)
    client = seconds["ClientApp"] + seconds.get("SuperNode", 0)
    report.at_most("  fl-site over a client", ours["fl-site"].seconds / client, 0.2)
    report.at_most(
        "  fl-run over the ServerApp", ours["fl-run"].seconds / seconds["ServerApp"], 0.2
    )
    if name == "deployed":
        ratio = ours["fl-serve"].seconds / seconds["SuperLink"]
        report.row("  fl-serve over the SuperLink", f"{ratio:9.3f} x")


def compare(parts: list[str]) -> None:
    report = Report(
        f"CPU time and memory of one secure round, at a load of {os.getloadavg()[0]:.1f}"
    )
    if peers := [name for name in ("protocol", "deployed") if name in parts]:
        runs = [measure("ours") for _ in range(5)]
        ours = report_ours(report, "flpipe, 10 sites, 10 million values", runs)
        for name in peers:
            report_flower(report, name, ours)
    if "hundred" in parts:
        report_ours(
            report, "flpipe, 100 sites, a million values", [measure("ours", 100, 1_000_000)]
        )
    report.finish()


if sys.argv[1:2] == ["--play"]:
    enter_namespaces(Path(sys.argv[3]))
    PLAYERS[sys.argv[2]](int(os.environ["SITES"]))
else:
    compare(sys.argv[1:] or ["protocol", "deployed", "hundred"])

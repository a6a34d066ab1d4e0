"""A round at four sites whose trainer does nothing: ours, Flower's and NVFlare's.

The first site's trainer notes the time at each start, and a round is the median gap after the
first, so start-up is left out. Each contender runs on loopback in network and process namespaces
of its own: the peers bind every address, and leave daemons behind. Ours uses mutual TLS and waits
for the disk. Arguments, if any, are the model's sizes in MB, or `signing` for that row alone.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from deploy import (
    ADDRESS,
    IDLE_TRAINER,
    ISOLATED,
    call,
    enter_namespaces,
    note_peaks,
    start,
    start_flower,
    start_server,
    start_site,
)
from measure import ROOT, Command, Report, peer_python, scratch

SITES = 4
SIGNING_PAIRS = 9
PATIENCE = 600
HERE = ROOT / "tests/bench"


def start_ours(*options: str) -> None:
    call("make-model", "first.safetensors", f"w:F32:{os.environ['VALUES']}")
    start_server()
    trainer = ["sh", "-c", IDLE_TRAINER, "sh", str(Path("first.safetensors").stat().st_size)]
    for site in map(str, range(1, SITES + 1)):
        start_site(site, "--", *trainer)
    plan = ["--min", str(SITES), "--rounds", os.environ["ROUNDS"], "--model", "first.safetensors"]
    start("fl-run", "--server", ADDRESS, "--kit", "lead", *plan, "--out", "out", *options)


def start_nvflare(python: Path) -> None:
    os.environ["NVFLARE_POC_WORKSPACE"] = str(Path("poc").resolve())
    start(python, "-B", HERE / "rounds_nvflare.py", "start")


CONTENDERS: dict[str, Callable[[Path], None]] = {
    "flpipe": lambda python: start_ours(),
    "signed": lambda python: start_ours("--sign"),
    "flower": lambda python: start_flower(HERE / "rounds_flower", SITES),
    "nvflare": start_nvflare,
}
# By a part of the command line.
ROLES = {
    "^fl-serve": "fl-serve",
    "^fl-site": "fl-site",
    "^fl-run": "fl-run",
    "flower-superlink": "SuperLink",
    "flower-supernode": "SuperNode",
    "flower-superexec": "SuperExec",
    "flwr-serverapp": "ServerApp",
    "flwr-clientapp": "ClientApp",
    "server_train": "server",
    "client_train": "client",
    "runner_process": "server's job",
    "worker_process": "client's job",
}


def play(name: str, python: Path) -> None:
    enter_namespaces(python)
    stamps = Path("stamps").resolve()
    stamps.touch()
    os.environ["STAMPS"] = str(stamps)
    CONTENDERS[name](python)
    deadline = time.monotonic() + PATIENCE
    peaks: dict[str, float] = {}
    while len(times := stamps.read_text().split()) < int(os.environ["ROUNDS"]):
        if time.monotonic() > deadline:
            sys.exit(f"{Path('log').read_text()[-4000:]}\n{name}: {len(times)} rounds only")
        note_peaks(peaks, ROLES)
        time.sleep(0.2)
    gaps = [float(b) - float(a) for a, b in itertools.pairwise(times[1:])]
    print(json.dumps([statistics.median(gaps), peaks]))


def measure(name: str, megabytes: int) -> tuple[float, dict[str, float]]:
    is_ours = name in ("flpipe", "signed")
    python = Path(sys.executable) if is_ours else peer_python(name)
    rounds = 5 if megabytes > 10 else 60 if is_ours else 6
    sizes = {"SITES": SITES, "VALUES": megabytes * 250_000, "ROUNDS": rounds}
    command: Command = [*ISOLATED, sys.executable, "-B", HERE / "bench_rounds.py", name, python]
    with scratch():
        environment = os.environ | {key: str(value) for key, value in sizes.items()}
        seconds, peaks = json.loads(subprocess.check_output(command, env=environment))
    return seconds, peaks


def measure_signing(report: Report) -> None:
    """The two take turns, since the disk's speed drifts by more than their difference."""
    pairs = [(measure("flpipe", 1)[0], measure("signed", 1)[0]) for _ in range(SIGNING_PAIRS)]
    for name, times in zip(("unsigned", "with --sign"), zip(*pairs, strict=True), strict=True):
        report.row(f"1 MB, flpipe {name}", f"{statistics.median(times) * 1000:9.1f} ms")
    report.at_most("  the median ratio of a pair", statistics.median(b / a for a, b in pairs), 1.1)


def compare(sizes: list[int]) -> None:
    report = Report(f"A round of fedavg at {SITES} sites, with a trainer that does nothing")
    for megabytes in sizes:
        for name in ("flpipe", "flower", "nvflare"):
            seconds, peaks = measure(name, megabytes)
            report.row(f"{megabytes} MB, {name}", f"{seconds * 1000:9.1f} ms")
            for role, mib in peaks.items():
                if name == "flpipe":
                    report.at_most(f"  {role}", mib, 64, "MiB")
                else:
                    report.row(f"  {role}", f"{mib:9.1f} MiB")
            if name == "flpipe":
                ours = seconds
            elif megabytes == 1:
                report.at_most("  our time over this", ours / seconds, 0.1)
            else:
                report.row("  our time over this", f"{ours / seconds:9.3f} x")
    measure_signing(report)
    report.finish()


if sys.argv[1:] and sys.argv[1] in CONTENDERS:
    play(sys.argv[1], Path(sys.argv[2]))
elif sys.argv[1:] == ["signing"]:
    compare([])
else:
    compare([int(size) for size in sys.argv[1:]] or [1, 100])

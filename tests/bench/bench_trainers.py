"""A simulated round of real PyTorch clients: ours, pfl-research's, Flower's and a plain loop's.

Usage: bench_trainers.py [mlp] [cnn]

trainers_task.py defines the work. A contender notes the time of each round, and its figure is the
median gap after the first few, so start-up is left out. All take turns three times. Each has
network and process namespaces of its own, since Ray binds every address and leaves daemons behind.
"""

import itertools
import os
import statistics
import subprocess
import sys
from pathlib import Path

from measure import ROOT, Report, peer_python, scratch

ROUNDS, WARM_UP, TURNS = 45, 5, 3
HERE = ROOT / "tests/bench"
PYTHON = f"{peer_python('torch')} -B"
TRAINER = f"{PYTHON} {HERE}/trainers_task.py"


def ours(options: str, extension: str = "safetensors") -> str:
    return f"""{TRAINER} first.{extension}
    seq -f 'id=%g duration=1' 0 99 | fl-register
    fl-run --simulate --rounds {ROUNDS} -k 20 --model first.{extension} --out out {options} \
        --resident -- {TRAINER}
    fl-run --workflow evaluate --sites 0 --model out/last.{extension} --out out \
        --resident -- {TRAINER}"""


CONTENDERS = {
    "flpipe -j 2": ours("-j 2 --no-sync"),
    "flpipe -j 1": ours("-j 1 --no-sync"),
    "flpipe -j 2, synced": ours("-j 2"),
    "flpipe -j 2, torch.save": ours("-j 2 --no-sync", "pt"),
    "flpipe -j 1, no training": "export IDLE=1; " + ours("-j 1 --no-sync"),
} | {
    peer: f"{PYTHON} {HERE}/trainers_peers.py {peer} {ROUNDS}" for peer in ("loop", "pfl", "flower")
}
TARGETS = [
    ("flpipe -j 2", "pfl", 1),
    ("flpipe -j 2", "flower", 1 / 3),
    ("flpipe -j 1", "loop", 1.5),
]


def play(script: str) -> tuple[float, float]:
    """The seconds of a round, and the last model's loss."""
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    with scratch(), open("log", "w") as log:
        command = [*isolated, "sh", "-ec", f"ip link set lo up; {script}"]
        if subprocess.run(command, stdout=log, stderr=log).returncode or not Path("loss").exists():
            sys.exit(Path("log").read_text()[-4000:])
        stamps = map(float, Path("stamps").read_text().split()[WARM_UP:])
        seconds = statistics.median(b - a for a, b in itertools.pairwise(stamps))
        return seconds, float(Path("loss").read_text())


os.environ["PATH"] += ":/usr/sbin:/sbin"
os.environ.update(PYTHONPATH=str(HERE), FLWR_TELEMETRY_ENABLED="0", RAY_USAGE_STATS_ENABLED="0")
report = Report("A round of 20 of 100 clients, each taking 10 steps of SGD in PyTorch")
for network in sys.argv[1:] or ["mlp", "cnn"]:
    os.environ["NETWORK"] = network
    turns = [{name: play(script) for name, script in CONTENDERS.items()} for _ in range(TURNS)]
    times = {name: statistics.median(turn[name][0] for turn in turns) for name in CONTENDERS}
    for name, seconds in times.items():
        report.row(
            f"{network}, {name}", f"{seconds * 1000:9.1f} ms, to loss {turns[0][name][1]:.2f}"
        )
    for name, peer, target in TARGETS:
        ratio = times[name] / times[peer]
        if network == "mlp":
            report.at_most(f"  {name} over {peer}", ratio, target)
        else:
            report.row(f"  {name} over {peer}", f"{ratio:9.3f} x")
report.finish()

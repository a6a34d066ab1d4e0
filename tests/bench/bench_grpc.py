"""The same four XGBoost workers against fl-serve and against XGBoost's own server."""

import os
import re
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measure import ROOT, Command, Cost, Report, peer_python, scratch

SIZE = 4
PORT = 9091
ADDRESS = f"127.0.0.1:{PORT}"
REPEATS = 3
TASKS = {
    "large": "allreduce of 64 MiB",
    "small": "allreduce of 8 bytes",
    "train": "20 rounds on the digits",
}


def await_listener() -> None:
    deadline = time.monotonic() + 60
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", PORT)) == 0:
                return
        if time.monotonic() > deadline:
            sys.exit("the server does not listen")
        time.sleep(0.02)


def peak_mib(pid: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


def job(server: Command, python: Path, task: str) -> Cost:
    """Rank 0's time and the server's peak. Each job gets a new server, as the stock one needs."""
    script = ROOT / "tests/bench/grpc_worker.py"
    processes = [subprocess.Popen(server, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)]
    try:
        await_listener()
        for rank in range(SIZE):
            worker: Command = [python, script, ADDRESS, str(rank), str(SIZE), task]
            processes.append(subprocess.Popen(worker, stdout=subprocess.PIPE))
        outputs = [worker.communicate(timeout=120)[0] for worker in processes[1:]]
        return Cost(float(outputs[0].split()[-1]), peak_mib(processes[0].pid))
    finally:
        for process in processes:
            process.kill()
            process.wait()


def compare(python: Path, task: str) -> tuple[Cost, Cost]:
    ours: Command = ["fl-serve", "--grpc", ADDRESS, "--grpc-size", str(SIZE)]
    stock: Command = [python, ROOT / "tests/interop/xgboost_stock.py", str(SIZE), str(PORT)]
    turns = [(job(ours, python, task), job(stock, python, task)) for _ in range(REPEATS)]

    def typical(side: int) -> Cost:
        costs = [turn[side] for turn in turns]
        return Cost(
            statistics.median(cost.seconds for cost in costs),
            statistics.median(cost.mib for cost in costs),
        )

    return typical(0), typical(1)


def measure(python: Path, tasks: list[str]) -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    report = Report(f"XGBoost's protocol, {SIZE} workers of xgboost 3.2.0")
    with scratch():
        for task in tasks:
            ours, stock = compare(python, task)
            for name, cost in ("fl-serve", ours), ("stock server", stock):
                text = f"{cost.seconds * 1000:9.3f} ms {cost.mib:7.1f} MiB"
                report.row(f"{TASKS[task]}, {name}", text)
            report.at_least("  speed", stock.seconds / ours.seconds, 1.5 if task == "large" else 1)
            if task == "large":
                report.at_most("  server's peak memory", ours.mib / stock.mib, 0.5)
    report.finish()


# The stock server binds every address, so the script runs itself again in a network of its own.
if sys.argv[1:2] == ["--inside"]:
    measure(Path(sys.argv[2]), sys.argv[3:] or list(TASKS))
else:
    again = [sys.executable, "-B", __file__, "--inside", str(peer_python("xgboost")), *sys.argv[1:]]
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    os.execvp("unshare", ["unshare", "--map-root-user", "--net", *again])

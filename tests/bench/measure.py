"""What the benchmarks share: timing whole processes, and rows that face their targets."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FL_BUILD", ROOT / "build"))

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float


def peer_python(name: str) -> Path:
    """The interpreter that has the pins of tests/peers/NAME.txt."""
    folder = subprocess.check_output([ROOT / "tests/peers/venv", name], text=True)
    return Path(folder.strip()) / "bin/python"


@contextmanager
def scratch() -> Iterator[Path]:
    """Work in a new folder on the build's disk."""
    previous = Path.cwd()
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        os.chdir(folder)
        try:
            yield Path(folder)
        finally:
            os.chdir(previous)


def run(command: Command) -> Cost:
    """One whole process. GNU time reads its peak: a child of ours would count our pages too."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        subprocess.run(
            ["time", "-f", "%M", "-o", peak.name, *command], check=True, stdout=subprocess.DEVNULL
        )
        return Cost(time.perf_counter() - start, int(peak.read()) / 1024)


def race(
    commands: dict[str, Command], repeats: int = 7, before: Callable[[], object] | None = None
) -> dict[str, Cost]:
    """Each command's median time and highest peak. They take turns, so drift hits all alike."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            if before:
                before()
            costs[name].append(run(command))
    return {
        name: Cost(statistics.median(c.seconds for c in runs), max(c.mib for c in runs))
        for name, runs in costs.items()
    }


class Report:
    """Prints rows as they come. `finish` exits 1 if any missed its target."""

    def __init__(self, title: str) -> None:
        self.misses = 0
        print(f"\n== {title}", flush=True)

    def row(self, name: str, text: str) -> None:
        print(f"{name:<56} {text}", flush=True)

    def cost(self, name: str, cost: Cost) -> None:
        self.row(name, f"{cost.seconds:9.4f} s {cost.mib:8.1f} MiB")

    def at_most(self, name: str, value: float, target: float, unit: str = "x") -> None:
        self._judge(name, value, f"{unit:<4}at most {target:g}", value <= target, target)

    def at_least(self, name: str, value: float, target: float, unit: str = "x") -> None:
        self._judge(name, value, f"{unit:<4}at least {target:g}", value >= target, target)

    def _judge(self, name: str, value: float, wanted: str, met: bool, target: float) -> None:
        self.misses += not met
        verdict = "met" if met else f"MISSED by {abs(value / target - 1):.0%}"
        self.row(name, f"{value:9.3f} {wanted}: {verdict}")

    def finish(self) -> None:
        sys.exit(1 if self.misses else 0)

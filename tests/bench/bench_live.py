"""Live collectives through flpipe.h, against Open MPI and Gloo in the same run.

Usage: bench_live.py [targets] [others] [scale]

MPI and Gloo listen on every address, so all of it runs in a network namespace of its own.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import BUILD, Command, Report, peer_python, scratch

MIB = 1 << 20
RANK = BUILD / "tests/bench/live_rank"
ENTER = ["unshare", "--map-root-user", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]


@dataclass(frozen=True)
class Case:
    collective: str
    size: int
    ranks: int

    def __str__(self) -> str:
        size = f"{self.size // MIB} MiB" if self.size >= MIB else f"{self.size} bytes"
        return f"{self.collective} {size}, {self.ranks} ranks"

    def arguments(self) -> list[str]:
        return [self.collective, str(self.size), "4" if self.size >= MIB else "1000"]


@contextmanager
def server(*options: str) -> Iterator[tuple[str, int]]:
    """Its address and process id."""
    ready = Path("ready")
    with subprocess.Popen(["fl-serve", "-q", "--ready-file", ready, *options]) as process:
        try:
            while not ready.exists():
                if process.poll() is not None:
                    sys.exit("fl-serve did not start")
                time.sleep(0.01)
            yield ready.read_text().strip(), process.pid
        finally:
            process.terminate()


def run_ranks(command: Command, ranks: int, **variables: str) -> str:
    """What rank 0 prints."""
    processes = [
        subprocess.Popen(
            command,
            env={**os.environ, **variables, "FL_RANK": str(rank), "FL_SIZE": str(ranks)},
            stdout=subprocess.DEVNULL if rank else subprocess.PIPE,
            text=True,
        )
        for rank in range(ranks)
    ]
    output = processes[0].communicate()[0]
    if any([process.wait() for process in processes]):
        sys.exit(f"a rank failed: {command}")
    return str(output)


def flpipe(case: Case, *options: str, **variables: str) -> float:
    with server(*options) as (address, _):
        return float(
            run_ranks([RANK, *case.arguments()], case.ranks, FL_SERVER=address, **variables)
        )


def mpi(case: Case, transport: str) -> float:
    launch = f"""mpirun --allow-run-as-root --oversubscribe -n {case.ranks}
        --mca pml ob1 --mca btl self,{transport} --mca btl_tcp_if_include lo"""
    return float(subprocess.check_output([*launch.split(), f"{RANK}_mpi", *case.arguments()]))


def gloo(case: Case) -> float:
    Path("gloo.store").unlink(missing_ok=True)
    command = [os.environ["GLOO_PYTHON"], str(Path(__file__).with_name("live_gloo.py"))]
    return float(run_ranks([*command, *case.arguments()], case.ranks, GLOO_SOCKET_IFNAME="lo"))


LOOPBACK = ("--listen", "127.0.0.1:0")
WAYS: dict[str, Callable[[Case], float]] = {
    "MPI TCP": lambda case: mpi(case, "tcp"),
    "Unix": flpipe,
    "TCP": lambda case: flpipe(case, *LOOPBACK),
    "TLS": lambda case: flpipe(case, *LOOPBACK, "--kit", "hub.kit", FL_KIT="site.kit"),
    "MPI shared memory": lambda case: mpi(case, "vader"),
    "Gloo": gloo,
}


def compare(report: Report, case: Case, targets: dict[tuple[str, str], float]) -> None:
    """A target is for one way over another. The ways take turns, and those without one run once."""
    runs: dict[str, list[float]] = {way: [] for way in WAYS}
    for turn in range(5 if targets else 1):
        for way, measure in WAYS.items():
            if turn == 0 or any(way in pair for pair in targets):
                runs[way].append(measure(case))
    medians = {way: statistics.median(seconds) for way, seconds in runs.items()}
    scale, unit = (1e3, "ms") if case.size >= MIB else (1e6, "us")
    for way, seconds in medians.items():
        ratio = seconds / medians["MPI TCP"]
        report.row(f"{case}: {way}", f"{seconds * scale:9.1f} {unit} {ratio:6.2f}x")
    for (way, peer), target in targets.items():
        report.at_most(f"{case}: {way} / {peer}", medians[way] / medians[peer], target)


def measure_targets(report: Report) -> None:
    compare(
        report,
        Case("allreduce", 64 * MIB, 4),
        {("Unix", "MPI shared memory"): 0.5, ("Unix", "MPI TCP"): 0.7, ("TCP", "MPI TCP"): 1.3},
    )
    compare(report, Case("allreduce", 8, 8), {("Unix", "MPI TCP"): 1})


def measure_others(report: Report) -> None:
    for case in (
        Case("allreduce", 64 * MIB, 2),
        Case("allreduce", 64 * MIB, 8),
        Case("allreduce", 8, 2),
        Case("allreduce", 8, 4),
        Case("broadcast", 64 * MIB, 4),
        Case("allgather", 64 * MIB, 4),
    ):
        compare(report, case, {})


def peak_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def reduce_files(report: Report, name: str, ranks: int, model: str) -> None:
    """Numbered, so the result goes through the spool too."""
    call = f"fl-allreduce --live --no-sync --group bench --seq 1 {model} -o out{{rank}}.safetensors"
    with server() as (address, pid):
        start = time.perf_counter()
        run_ranks(["time", "-f", "%M", "-a", "-o", name, *call.split()], ranks, FL_SERVER=address)
        report.row(f"{name}: all commands", f"{time.perf_counter() - start:9.3f} s")
        report.at_most(f"{name}: the server's peak", peak_mib(pid), 64, "MiB")
    peak = max(map(int, Path(name).read_text().split())) / 1024
    report.at_most(f"{name}: the largest command's peak", peak, 64, "MiB")


def measure_scale(report: Report) -> None:
    subprocess.run(["make-model", "large.safetensors", "w:F32:256M"], check=True)
    reduce_files(report, "1 GiB, 4 ranks", 4, "large.safetensors")
    subprocess.run(["make-model", "small.safetensors", "w:F32:256K"], check=True)
    reduce_files(report, "1 MiB, 1000 ranks", 1000, "small.safetensors")


def make_kits() -> None:
    for words in (
        "init ca",
        "issue ca hub --role server --host 127.0.0.1 -o hub.kit",
        "issue ca site -o site.kit",
    ):
        subprocess.run(["fl-keys", *words.split()], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    if "GLOO_PYTHON" not in os.environ:  # Installing it needs the network that is left here.
        os.environ["GLOO_PYTHON"] = str(peer_python("torch"))
        os.environ["PATH"] += ":/usr/sbin:/sbin"
        os.execvp(
            ENTER[0], [*ENTER, sys.executable, "-B", os.path.abspath(__file__), *sys.argv[1:]]
        )
    parts = {"targets": measure_targets, "others": measure_others, "scale": measure_scale}
    report = Report("Live collectives (float32 sums; ratios are to Open MPI over TCP)")
    with scratch():
        make_kits()
        for part in sys.argv[1:] or parts:
            parts[part](report)
    report.finish()


if __name__ == "__main__":
    main()

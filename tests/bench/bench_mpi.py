"""--server mpi against a bare MPI_Allreduce: on buffers, and from files to files."""

import filecmp
import subprocess
from array import array
from pathlib import Path

from measure import BUILD, ROOT, Command, Report, race, scratch

RANKS = 4
SIZE = 64 << 20
TIMED = BUILD / "tests/mpi/timed"
MPIRUN: Command = [ROOT / "tests/mpi/run", "mpirun", "-n", str(RANKS)]


def on_buffers(report: Report) -> None:
    text = subprocess.check_output([*MPIRUN, TIMED, "buffers", str(SIZE)], text=True)
    bare, *ours = map(float, text.split())
    report.row("MPI_Allreduce", f"{bare:9.4f} s")
    for name, seconds in zip(("sum", "mean"), ours, strict=True):
        report.row(f"flpipe_allreduce, {name}", f"{seconds:9.4f} s")
        report.at_most(f"flpipe_allreduce, {name} / MPI_Allreduce", seconds / bare, 1.5)


def remove_outputs() -> None:
    for path in Path().glob("[of]?.raw"):
        path.unlink()


def on_files(report: Report) -> None:
    for rank in range(RANKS):
        values = array("f", range(rank, rank + 1024)).tobytes()
        Path(f"m{rank}.raw").write_bytes(values * (SIZE // len(values)))
    flags = ["--server", "mpi", "--op", "sum", "--dtype", "F32", "--no-sync"]
    ours: Command = [*MPIRUN, "fl-allreduce", *flags, "m{rank}.raw", "-o", "f{rank}.raw"]
    bare: Command = [*MPIRUN, TIMED, "files", str(SIZE)]
    costs = race({"fl-allreduce": ours, "read, MPI_Allreduce, write": bare}, before=remove_outputs)
    subprocess.run(ours, check=True)
    if not filecmp.cmp("f0.raw", "o0.raw", shallow=False):
        raise SystemExit("the two sums differ")
    for name, cost in costs.items():
        report.cost(f"mpirun: {name}", cost)
    ours_cost, bare_cost = costs.values()
    report.at_most("fl-allreduce / the bare program", ours_cost.seconds / bare_cost.seconds, 1.5)


def main() -> None:
    report = Report(f"MPI: {RANKS} ranks, {SIZE >> 20} MiB of F32 each")
    if not TIMED.exists():
        raise SystemExit("this needs MPI: make setup-mpi")
    on_buffers(report)
    with scratch():
        on_files(report)
    report.finish()


if __name__ == "__main__":
    main()

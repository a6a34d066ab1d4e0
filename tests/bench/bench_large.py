"""Rounds of large models at four sites, over mutual TLS and synced, and what --compress saves.

Usage: bench_large.py [release] [huge] [packs] [link]

As in bench_rounds.py, a round is the median gap between starts of the first site's trainer, after
the first, and each run has network and process namespaces of its own.
"""

import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from deploy import (
    ADDRESS,
    IDLE_TRAINER,
    ISOLATED,
    call,
    enter_namespaces,
    make_kits,
    note_peaks,
    start,
    start_server,
    start_site,
)
from measure import BUILD, Command, Report, peer_python, scratch

SITES = 4
PAIRS = 5
PATIENCE = 900
HERE = Path(__file__).resolve().parent
RELEASED = BUILD / "released/build/bin"
# The trainer also notes how much fl-run has read, sockets aside.
STAMP = """
[ "$FL_ID" != 1 ] || sed -n 's/^rchar: //p' "/proc/$(cat "$STAMPS.pid")/io" >>"$STAMPS.read"
"""
REAL_TRAINER = """
[ "$FL_ID" != 1 ] || date +%s.%N >>"$STAMPS"
fl-allreduce --no-sync --deltas --base "$FL_MODEL" "$1/$FL_ID.change.safetensors" -o "$FL_OUTPUT"
echo samples=1
"""


@dataclass(frozen=True)
class Setting:
    model: str
    rounds: int = 7
    is_released: bool = False
    is_apart: bool = False  # No link can be made to the spool, as if it were on another host.
    link: float = 0  # Bits a second, each way, for each site.
    compress: str = ""


@dataclass(frozen=True)
class Round:
    seconds: float
    reads: float  # By fl-run, in sizes of the model.
    mib: float  # The largest process's peak.


def start_all(setting: Setting) -> None:
    model = Path(setting.model)
    if setting.is_apart:
        Path("spool").mkdir()
        call("mount", "--bind", "spool", "spool")
    start_server()
    if setting.link:
        start("relay", "127.0.0.1:7412", ADDRESS, f"rate={setting.link / 8}")
        trainer = ["sh", "-c", STAMP + REAL_TRAINER, "sh", str(model.parent)]
    else:
        trainer = ["sh", "-c", STAMP + IDLE_TRAINER, "sh", str(model.stat().st_size)]
    for site in map(str, range(1, SITES + 1)):
        start_site(site, "--server", "127.0.0.1:7412" if setting.link else ADDRESS, "--", *trainer)
    plan = f"--kit lead --min {SITES} --rounds {setting.rounds} --out out".split()
    if setting.compress:
        plan += ["--compress", setting.compress]
    Path("stamps.pid").write_text(
        str(start("fl-run", "--server", ADDRESS, "--model", model, *plan))
    )


def gaps(path: str) -> list[float]:
    return [float(b) - float(a) for a, b in itertools.pairwise(Path(path).read_text().split()[1:])]


def play(setting: Setting) -> None:
    enter_namespaces(RELEASED / "fl-run" if setting.is_released else BUILD / "bin/fl-run")
    stamps = Path("stamps").resolve()
    stamps.touch()
    os.environ["STAMPS"] = str(stamps)
    start_all(setting)
    deadline = time.monotonic() + PATIENCE
    peaks: dict[str, float] = {}
    while len(stamps.read_text().split()) < setting.rounds:
        if time.monotonic() > deadline:
            sys.exit(f"{Path('log').read_text()[-4000:]}\nthe rounds did not end")
        note_peaks(peaks, {"^fl-(serve|site|run)": "ours"})
        time.sleep(0.2)
    reads = statistics.mean(gaps("stamps.read")) / Path(setting.model).stat().st_size
    print(json.dumps([statistics.median(gaps("stamps")), reads, peaks["ours"]]))


def measure(setting: Setting) -> Round:
    command: Command = [*ISOLATED, sys.executable, "-B", HERE / "bench_large.py"]
    with scratch():
        os.sync()
        return Round(*json.loads(subprocess.check_output([*command, json.dumps(asdict(setting))])))


def make_model(megabytes: int) -> str:
    call("make-model", f"{megabytes}.safetensors", f"w:F32:{megabytes * 250_000}")
    return str(Path(f"{megabytes}.safetensors").resolve())


def floor(model: str) -> float:
    """The model goes to the server and on to the sites, and their updates come back that way."""
    with scratch():
        make_kits()
        os.sync()
        counts = map(str, (1, SITES, SITES, SITES))
        return float(subprocess.check_output(["tls-floor", "hub", "lead", model, *counts]))


def measure_release(report: Report) -> None:
    model = make_model(100)
    report.row("100 MB: the floor", f"{statistics.median(floor(model) for _ in range(5)):9.3f} s")
    for is_apart, way in ((False, "beside the spool"), (True, "apart from it")):
        pairs = [
            [measure(Setting(model, is_released=old, is_apart=is_apart)) for old in (True, False)]
            for _ in range(PAIRS)
        ]
        for name, runs in zip(("first release", "today"), zip(*pairs, strict=True), strict=True):
            seconds = statistics.median(run.seconds for run in runs)
            reads = statistics.median(run.reads for run in runs) / SITES
            report.row(f"100 MB, fl-run {way}, {name}", f"{seconds:9.3f} s, reads {reads:.2f} x")
        ratio = statistics.median(new.seconds / old.seconds for old, new in pairs)
        if is_apart:
            report.row("  the median ratio of a pair", f"{ratio:9.3f} x")
        else:
            report.at_most("  the median ratio of a pair", ratio, 0.6)
        report.at_most("  fl-run's reads over what it receives", reads, 2)


def measure_huge(report: Report) -> None:
    small, huge = measure(Setting(make_model(100))), measure(Setting(make_model(2000), rounds=4))
    report.row("100 MB, and 2 GB", f"{small.seconds:9.3f} s {huge.seconds:9.3f} s")
    report.at_most("  the time for a byte", huge.seconds / 20 / small.seconds, 1.3)
    report.at_most("  the largest process", huge.mib, 64, "MiB")


def fine_tune() -> None:
    if not Path("base.f32.safetensors").exists():
        call(peer_python("torch"), HERE / "compress_models.py", str(SITES))


def cpu_seconds(*command: str) -> float:
    """The median time, user and system, of a whole process."""

    def once() -> float:
        Path(command[-1]).unlink(missing_ok=True)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        call(*command)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return statistics.median(once() for _ in range(7))


def measure_pack(report: Report, dtype: str, mode: str, least: float | None) -> None:
    model, base = f"1.{dtype}.safetensors", ["--no-sync", "--base", f"base.{dtype}.safetensors"]
    size = Path(model).stat().st_size
    packing = cpu_seconds("fl-model", "pack", *base, "--compress", mode, model, "-o", "pack")
    unpacking = cpu_seconds("fl-model", "unpack", *base, "pack", "-o", "unpacked")
    name, ratio = f"MiniLM in {dtype}, --compress {mode}", size / Path("pack").stat().st_size
    if least:
        report.at_least(f"{name}: smaller", ratio, least)
    else:
        report.row(f"{name}: smaller", f"{ratio:9.3f} x")
    for what, seconds in (("packing", packing), ("unpacking", unpacking)):
        if mode == "lossless":
            report.at_least(f"  {what}", size / seconds / 1e6, 250, "MB/s ")
        else:
            report.row(f"  {what}", f"{size / seconds / 1e6:9.3f} MB/s")
    if mode == "lossless":
        call("cmp", model, "unpacked")


def measure_packs(report: Report) -> None:
    fine_tune()
    for dtype, least in (("f32", 1.6), ("bf16", 4)):
        measure_pack(report, dtype, "lossless", least)
        for name in (f"base.{dtype}", f"1.{dtype}"):  # Few of the embeddings change in a step.
            paths = f"{name}.safetensors", f"{name}-encoder.safetensors"
            call("fl-model", "convert", "--only", "encoder.*", *paths)
        measure_pack(report, f"{dtype}-encoder", "lossless", least)
    for mode in "421":
        measure_pack(report, "f32", mode, 15 if mode == "2" else None)


def measure_link(report: Report) -> None:
    fine_tune()
    model = str(Path("base.f32.safetensors").resolve())
    seconds = {
        mode: measure(Setting(model, 4, link=100e6, compress=mode)).seconds
        for mode in ("", "lossless", "2")
    }
    for mode, taken in seconds.items():
        report.row(f"MiniLM at 100 Mbit/s, {mode or 'plain'}", f"{taken:9.3f} s")
    report.at_least("  --compress 2, times as fast", seconds[""] / seconds["2"], 2)


def main() -> None:
    parts = {
        "release": measure_release,
        "huge": measure_huge,
        "packs": measure_packs,
        "link": measure_link,
    }
    report = Report(f"Large models at {SITES} sites")
    with scratch():
        for part in sys.argv[1:] or parts:
            parts[part](report)
    report.finish()


if sys.argv[1:] and sys.argv[1].startswith("{"):
    play(Setting(**json.loads(sys.argv[1])))
else:
    main()

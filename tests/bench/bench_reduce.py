"""fl-allreduce on files, against the floor, NumPy and Flower.

Usage: bench_reduce.py [rules] [peers] [forms] [many]

Every command goes from files in a warm cache to a new file, without a sync. The floor reads all
inputs and writes one output. The plain floor is one loop in one thread. The same loop on as many
threads as fl-allreduce uses is the limit of the machine.
"""

import os
import subprocess
import sys
from pathlib import Path

from measure import Command, Cost, Report, peer_python, race, run, scratch

HERE = Path(__file__).resolve().parent
THREADS = min(len(os.sched_getaffinity(0)), 16)
MEMORY_MIB = 32
RULES = {
    "mean": [],
    "median": [],
    "trimmed": [],
    "krum": ["--hostile=1"],
    "bulyan": ["--hostile=1"],
}
TIMES_FLOOR = {"mean": 1.5, "median": 2.5, "trimmed": 2.5, "krum": 2.5}
TIMES_FLOWER = {"mean": 12, "median": 20, "trimmed": 20, "krum": 20}
FORMS = [
    ("bfloat16", "bf16.safetensors"),
    ("float16", "f16.safetensors"),
    ("float32", "npz"),
    ("float32", "pt"),
]


def make_models(count: int, megabytes: int, dtype: str, extension: str) -> list[str]:
    script = HERE / "reduce_models.py"
    subprocess.run(
        [peer_python("torch"), script, str(count), str(megabytes), dtype, extension], check=True
    )
    os.sync()  # Or their write-back would compete with what is timed.
    return [f"{i}.{extension}" for i in range(count)]


def remove(paths: list[str]) -> None:
    for path in paths:
        os.unlink(path)


def remove_outputs() -> None:
    remove([str(path) for path in Path().glob("out*")])


def ours(rule: str, inputs: list[str], *more: str) -> list[str]:
    weights = ["--weights", ",".join(str(100 + i) for i in range(len(inputs)))]
    options = [*RULES[rule], *(weights if rule == "mean" else []), *more]
    return ["fl-allreduce", "--no-sync", "--op", rule, *options, *inputs, "-o", "out"]


def floor(inputs: list[str], threads: int) -> Command:
    return ["read-floor", str(threads), "out", *inputs]


def measure_rules(report: Report, inputs: list[str]) -> None:
    base = ["--base", inputs[0]]
    commands: dict[str, Command] = {
        "floor": floor(inputs, 1),
        "threaded floor": floor(inputs, THREADS),
        **{rule: ours(rule, inputs) for rule in RULES},
        "mean, clipped": ours("mean", inputs, *base, "--clip=1"),
        "mean, one thread": ours("mean", inputs, "-j1"),
        "mean, no vector code": ["env", "FL_NO_SIMD=1", *ours("mean", inputs)],
    }
    extras: dict[str, Command] = {
        "mean, clipped, with noise": ours("mean", inputs, *base, "--clip=1", "--noise=1"),
        "adam": ours("mean", inputs, *base, "--optimizer=adam", "--moments-out=out.moments"),
    }
    costs = race(commands, 21, remove_outputs) | race(extras, 3, remove_outputs)
    for name, cost in costs.items():
        report.cost(name, cost)
    for rule, target in TIMES_FLOOR.items():
        report.at_most(f"{rule} / floor", costs[rule].seconds / costs["floor"].seconds, target)
        ratio = costs[rule].seconds / costs["threaded floor"].seconds
        if rule == "mean":
            report.at_most("mean / threaded floor", ratio, 1.2)
        else:
            report.row(f"{rule} / threaded floor", f"{ratio:9.3f} x")
        report.at_most(f"{rule}, memory", costs[rule].mib, MEMORY_MIB, "MiB")
    report.at_most("clipped / mean", costs["mean, clipped"].seconds / costs["mean"].seconds, 2)
    durable = [word for word in ours("mean", inputs) if word != "--no-sync"]
    report.cost("mean, over an old file", race({"": ours("mean", inputs)})[""])
    report.cost("mean, synced", race({"": durable}, before=remove_outputs)[""])


def times_faster(report: Report, peer: str, rule: str, inputs: list[str]) -> float:
    """The peer's time is counted without Python's start and imports."""
    script: Command = [peer_python("flower"), HERE / "reduce_peers.py", peer, rule]
    commands: dict[str, Command] = {
        "start": [*script, "out"],
        "peer": [*script, "out.peer", *inputs],
    }
    costs = race(commands, 3 if rule == "mean" else 1, remove_outputs)
    theirs = Cost(costs["peer"].seconds - costs["start"].seconds, costs["peer"].mib)
    report.cost(f"{rule}, {peer}", theirs)
    os.rename("out.peer", "theirs")
    seconds = race({rule: ours(rule, inputs)}, before=remove_outputs)[rule].seconds
    if rule != "bulyan":  # Where two values are all but equally near, float32 picks another.
        run(["fl-model", "diff", "--tolerance=1e-5", "out", "theirs"])
    os.unlink("theirs")
    return theirs.seconds / seconds


def measure_peers(report: Report, inputs: list[str]) -> None:
    report.at_least(
        "mean, times faster than NumPy", times_faster(report, "numpy", "mean", inputs), 2
    )
    for rule in RULES:
        name, ratio = (
            f"{rule}, times faster than Flower",
            times_faster(report, "flower", rule, inputs),
        )
        if rule in TIMES_FLOWER:
            report.at_least(name, ratio, TIMES_FLOWER[rule])
        else:
            report.row(name, f"{ratio:9.3f} x")


def measure_forms(report: Report, plain: list[str]) -> None:
    for dtype, extension in FORMS:
        inputs = make_models(10, 100, dtype, extension)
        for rule in TIMES_FLOOR:
            costs = race(
                {"form": ours(rule, inputs), "plain": ours(rule, plain)}, 15, remove_outputs
            )
            name = f"{rule} of {extension}"
            report.at_most(
                f"{name} / of float32 safetensors",
                costs["form"].seconds / costs["plain"].seconds,
                1.3 if rule == "mean" and dtype == "float32" else 2,
            )
            report.at_most(f"{name}, memory", costs["form"].mib, MEMORY_MIB, "MiB")
        remove(inputs)


def measure_many(report: Report) -> None:
    inputs = make_models(100, 10, "float32", "small.safetensors")
    commands = {"floor": floor(inputs, 1), **{rule: ours(rule, inputs) for rule in RULES}}
    for name, cost in race(commands, 5, remove_outputs).items():
        report.cost(f"100 models of 10 MB: {name}", cost)


def main(parts: list[str]) -> None:
    report = Report("fl-allreduce: 10 float32 models of 100 MB")
    with scratch():
        inputs = make_models(10, 100, "float32", "safetensors")
        if "rules" in parts:
            measure_rules(report, inputs)
        if "peers" in parts:
            measure_peers(report, inputs)
        if "forms" in parts:
            measure_forms(report, inputs)
        if "many" in parts:
            measure_many(report)
    report.finish()


if __name__ == "__main__":
    main(sys.argv[1:] or ["rules", "peers", "forms", "many"])

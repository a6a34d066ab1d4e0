"""The registry at a million clients, against `shuf -n 100` on the same table.

Usage: bench_select.py [million] [growth] [rounds]
"""

import random
import shutil
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

from measure import Cost, Report, race, run, scratch

MILLION = 1_000_000
SHUF = ["shuf", "-n", "100", "clients.csv"]
REGISTER = ["fl-register", "--no-sync", "clients.csv"]


def write_table(count: int) -> None:
    draw = random.Random(1)
    with open("clients.csv", "w") as table:
        table.write("id,samples,compute,bandwidth,site\n")
        for i in range(count):
            compute, bandwidth = draw.lognormvariate(3.9, 1), draw.lognormvariate(8.5, 1)
            table.write(f"c{i},{draw.randint(1, 1000)},{compute:.2f},{bandwidth:.1f},s{i % 50}\n")


def write_reports(ids: list[str], seed: int) -> None:
    draw = random.Random(seed)
    lines = (f"id={i} loss={draw.random():.4f} duration={draw.uniform(5, 500):.1f}\n" for i in ids)
    Path("reports").write_text("".join(lines))


def forget_state() -> None:
    for name in ("fl.state", "fl.state.idx"):
        Path(name).unlink(missing_ok=True)


def try_a_tenth(count: int) -> None:
    write_reports([f"c{i}" for i in random.Random(2).sample(range(count), count // 10)], 0)
    run(["fl-feedback", "--no-sync", "--round", "1", "reports"])


def play_round(number: int, costs: dict[str, list[Cost]]) -> None:
    select = ["fl-select", "--no-sync", "-k", "100", "--round", str(number)]
    costs["select"].append(run(select))
    write_reports(subprocess.check_output(select, text=True).split(), number)
    feedback = ["fl-feedback", "--no-sync", "--round", str(number), "--close", "reports"]
    costs["feedback"].append(run(feedback))


def play(policy: str, first: int, count: int) -> dict[str, list[Cost]]:
    """Whole rounds in a row, so that the log's tail grows and the index is rewritten."""
    costs: dict[str, list[Cost]] = defaultdict(list)
    run(["fl-select", "--no-sync", "--set", f"policy={policy}", "--set", "model_size=2M"])
    for number in range(first, first + count):
        costs["shuf"].append(run(SHUF))
        play_round(number, costs)
    return costs


def typical(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(c.seconds for c in costs), max(c.mib for c in costs))


def judge(report: Report, name: str, costs: list[Cost], shuf: list[Cost], target: float) -> None:
    floor = typical(shuf).seconds
    report.cost(name, typical(costs))
    report.at_most(f"{name}, to shuf", typical(costs).seconds / floor, target)
    mean = statistics.mean(c.seconds for c in costs)
    report.row(f"{name}, mean with the index's rewrites", f"{mean / floor:9.3f} x")


def million(report: Report) -> None:
    write_table(MILLION)
    costs = race({"shuf": SHUF, "register": REGISTER}, repeats=5, before=forget_state)
    report.cost("shuf -n 100", costs["shuf"])
    report.cost("fl-register", costs["register"])
    report.at_most("fl-register, to shuf", costs["register"].seconds / costs["shuf"].seconds, 10)
    try_a_tenth(MILLION)
    oort = play("oort", 2, 40)
    judge(report, "fl-select, Oort", oort["select"], oort["shuf"], 0.5)
    report.at_most("fl-select, Oort, memory", typical(oort["select"]).mib, 128, "MiB")
    uniform = play("random", 42, 40)
    judge(report, "fl-select, random", uniform["select"], uniform["shuf"], 0.2)
    judge(report, "fl-feedback", uniform["feedback"], uniform["shuf"], 0.2)


def costs_at(count: int) -> dict[str, Cost]:
    write_table(count)
    costs = race({"fl-register": REGISTER}, repeats=3, before=forget_state)
    try_a_tenth(count)
    costs["fl-select, Oort"] = typical(play("oort", 2, 5)["select"])
    uniform = play("random", 7, 5)
    costs["fl-select, random"] = typical(uniform["select"])
    costs["fl-feedback"] = typical(uniform["feedback"])
    return costs


def growth(report: Report) -> None:
    few, many = costs_at(MILLION), costs_at(10 * MILLION)
    for name, cost in many.items():
        report.cost(f"{name}, 10 million clients", cost)
        report.at_most(f"{name}, time to a million's", cost.seconds / few[name].seconds, 10)
        report.at_most(f"{name}, memory to a million's", cost.mib / few[name].mib, 10)


def rounds(report: Report) -> None:
    """With few clients, whose own cost would otherwise hide that of the log."""
    forget_state()
    write_table(1000)
    run(REGISTER)
    play("oort", 1, 9)
    Path("young").mkdir()
    for name in ("fl.state", "fl.state.idx"):
        shutil.copy(name, "young")
    loop = (
        "for round in $(seq 10 9999); do fl-select --no-sync -k 100 |"
        " sed 's/.*/id=& loss=0.5/' | fl-feedback --no-sync --close; done"
    )
    run(["sh", "-ec", loop])
    folders = {10: "young", 10000: "."}
    costs: dict[int, dict[str, list[Cost]]] = {first: defaultdict(list) for first in folders}
    for step in range(100):  # By turns, so that drift hits both alike.
        for first, folder in folders.items():
            with chdir(folder):
                play_round(first + step, costs[first])
    seconds = {}
    for first, cost in costs.items():
        seconds[first] = typical(cost["select"]).seconds + typical(cost["feedback"]).seconds
        report.row(f"a round of 100 from round {first}", f"{seconds[first]:9.4f} s")
    report.at_most(
        "round 10,000 to round 10, with a tenth for noise", seconds[10000] / seconds[10], 1.1
    )


def main() -> None:
    parts = {"million": million, "growth": growth, "rounds": rounds}
    report = Report("Registry and selection")
    with scratch():
        for name in sys.argv[1:] or parts:
            parts[name](report)
    report.finish()


if __name__ == "__main__":
    main()

"""fl-budget against dp-accounting's PLD, on the rows of tests/data/privacy.

Usage: bench_budget.py [epsilon] [calibrate]
"""

import csv
import statistics
import subprocess
import sys

from measure import ROOT, Report, peer_python, race

# For each table: the key that is given, the key that is found, and how many times as fast to be.
TABLES = {"epsilon": ("noise", "epsilon", 1), "calibrate": ("epsilon", "noise", 3)}


def compare(report: Report, table: str) -> None:
    given, found, target = TABLES[table]
    peer = [peer_python("dp-accounting"), ROOT / "tests/bench/budget_peer.py"]
    ratios, differences = [], []
    with open(ROOT / f"tests/data/privacy/{table}.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows:
        rate, rounds, delta = row["sample_rate"], row["rounds"], row["delta"]
        question = [f"--{given}", row[given]]
        ours = ["fl-budget", "--sample-rate", rate, "--rounds", rounds, "--delta", delta, *question]
        answer = float(subprocess.check_output([*ours, "--fields", found]).split(b"=")[1])
        costs = race({"ours": ours, "start": ["fl-budget", "--version"]}, repeats=5)
        seconds = costs["ours"].seconds
        printed = subprocess.check_output([*peer, rate, rounds, delta, *question])
        peer_answer, peer_seconds = map(float, printed.split())
        # The peer is timed inside its process, so it is given the same start-up as ours.
        ratios.append((peer_seconds + costs["start"].seconds) / seconds)
        differences.append(100 * abs(answer / peer_answer - 1))
        report.row(
            f"rate {rate}, {rounds} rounds, delta {delta}, {given} {row[given]}",
            f"{seconds:9.4f} s, peer {peer_seconds:7.3f} s",
        )
    report.row(f"{table}: times as fast, median", f"{statistics.median(ratios):9.3f}")
    report.at_least(f"{table}: times as fast, worst row", min(ratios), target)
    report.at_most(f"{table}: largest difference in {found}", max(differences), 1, "%")


def main() -> None:
    report = Report("Privacy accounting")
    for table in sys.argv[1:] or TABLES:
        compare(report, table)
    report.finish()


if __name__ == "__main__":
    main()

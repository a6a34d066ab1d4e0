"""fl-split on a million rows, against awk one-liners that deal them in the same ways.

Usage: bench_split.py [dirichlet] [even] [ids] [few]
"""

import os
import random
import shutil
import sys
from pathlib import Path

from measure import Command, Report, race, scratch

# Gamma(0.3) by Johnk's method. A class's shares become 1,000 slots, so that a row needs no search.
DRAW_SLOTS = (
    "BEGIN { for (k = 0; k < 10; k++) { t = 0; for (i = 1; i <= 200; i++) {"
    " do { x = rand() ^ (1 / 0.3); y = rand() ^ (1 / 0.7) } while (x + y > 1);"
    " s[i] = t -= log(1 - rand()) * x / (x + y) }"
    " i = 1; for (j = 0; j < 1000; j++) { while (s[i] < t * j / 1000) i++;"
    " slot[k * 1000 + j] = i } } }"
)
# Our options, then awk's preparation and its expression for a row's client.
WAYS = {
    "dirichlet": (
        "--clients 200 --by label --dirichlet 0.3",
        DRAW_SLOTS,
        "slot[$NF * 1000 + int(rand() * 1000)]",
    ),
    "even": ("--clients 200", "", "NR % 200"),
    "ids": ("--by user", "", "$1"),
    "few": ("--clients 10", "", "NR % 10"),
}


def write_table() -> None:
    draw = random.Random(1)
    with open("table.csv", "w") as table:
        table.write("user,a,b,c,d,e,f,g,h,label\n")
        for _ in range(1_000_000):
            features = ",".join(f"{draw.random():.4f}" for _ in range(8))
            table.write(f"u{draw.randrange(200)},{features},{draw.randrange(10)}\n")


def empty_folder() -> None:
    shutil.rmtree("data", ignore_errors=True)
    Path("data").mkdir()
    os.sync()


def compare(report: Report, way: str) -> None:
    options, preparation, client = WAYS[way]
    program = (
        f"{preparation} NR == 1 {{ h = $0; next }} {{ c = {client};"
        ' if (!n[c]++) print h > (f[c] = "data/" c ".csv"); print > f[c] }'
        ' END { for (c in n) print "id=" c, "samples=" n[c] }'
    )
    ours = ["fl-split", "table.csv", "--into", "data/{id}.csv", *options.split()]
    commands: dict[str, Command] = {
        "awk": ["awk", "-F,", program, "table.csv"],
        "fl-split --no-sync": [*ours, "--no-sync"],
        "fl-split": ours,
    }
    costs = race(commands, before=empty_folder)
    for name, cost in costs.items():
        report.cost(f"{way}: {name}", cost)
    ratio = costs["fl-split --no-sync"].seconds / costs["awk"].seconds
    report.at_most(f"{way}: fl-split --no-sync to awk", ratio, 3)


def main() -> None:
    report = Report("Dealing a million rows")
    with scratch():
        write_table()
        for way in sys.argv[1:] or WAYS:
            compare(report, way)
    report.finish()


if __name__ == "__main__":
    main()

"""How soon each policy and each recipe trains the digits to 90%, in simulated time.

200 clients of log-normal speeds hold uneven shares. A round chooses 13 and keeps the 10 fastest,
and FedBuff keeps 10 at work. A seed fixes the shares, the speeds and the draws, and every contender
meets the same seeds. No figure depends on the machine or its load.
"""

import argparse
import bisect
import itertools
import math
import os
import re
import shutil
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from measure import BUILD, ROOT, Command, Report, scratch

COLOURS = {
    "random": "#6b7280",
    "oort": "#d9480f",
    "power-of-choice": "#1c7ed6",
    "weighted": "#2f9e44",
    "round-robin": "#9c36b5",
}
TARGET = 0.9
UPDATES = 4000  # A long run ends after so many, and one that has not reached the target gives up.
STRIDE = 10  # Rounds between looks at the accuracy.
TRAINER = BUILD / "examples/digits/train"
OPTIONS = (
    "--simulate --no-sync -k 10 --unweighted --save-every 1"
    " --set batch_size=8 --set model_size=2662"  # 20.8 kbit
)
FASTEST = "--overcommit 1.3 --fastest 10"
NESTEROV = f"{FASTEST} --optimizer nesterov --rate 2"
ADAGRAD = f"{FASTEST} --optimizer adagrad --rate 0.5 --beta1 0.5"
FEDBUFF = (
    "--workflow fedbuff --buffer 3 --max-staleness 20 --optimizer adagrad --rate 0.3 --beta1 0"
)
BUDGETS = f"{FEDBUFF} --task-time auto --buffer 2 --rate 0.4"
PATIENT = f"{BUDGETS} --max-staleness 90 --set round_threshold=90"


@dataclass(frozen=True)
class Recipe:
    name: str
    policy: str
    options: str = FASTEST
    steps: int = 5
    split: str = "devices"
    most_seconds: float | None = None
    least_final: float | None = None
    plain: str = ""  # The recipe that differs from this one only by --compress.

    @property
    def rounds(self) -> int:
        return UPDATES // (3 if "fedbuff" in self.options else 10)


RECIPES = [
    *(Recipe(policy, policy) for policy in COLOURS),
    Recipe("random-nesterov", "random", NESTEROV),
    Recipe("random-fedbuff", "random", FEDBUFF),
    Recipe("random-fedbuff-budgets", "random", BUDGETS),
    Recipe("oort-adagrad", "oort", ADAGRAD),
    Recipe("oort-nesterov", "oort", NESTEROV, most_seconds=65),
    Recipe("oort-nesterov-2-bits", "oort", f"{NESTEROV} --compress 2", plain="oort-nesterov"),
    Recipe("oort-fedbuff", "oort", FEDBUFF, most_seconds=55),
    Recipe("oort-fedbuff-budgets", "oort", BUDGETS, most_seconds=28),
    Recipe("oort-fedbuff-patient", "oort", PATIENT),
    Recipe("oort-adagrad-budgets", "oort", f"{ADAGRAD} --task-time auto"),
    Recipe("oort-adagrad-one-step", "oort", ADAGRAD, steps=1),
    Recipe("oort-fedbuff-one-step", "oort", FEDBUFF, steps=1),
    Recipe("skewed-oort-adagrad", "oort", ADAGRAD, split="skewed"),
    Recipe("skewed-oort-fedbuff", "oort", FEDBUFF, split="skewed"),
    Recipe("skewed-oort-fedbuff-one-step", "oort", FEDBUFF, steps=1, split="skewed"),
    Recipe("skewed-random-fedbuff-budgets", "random", BUDGETS, split="skewed"),
    Recipe("skewed-oort-fedbuff-budgets", "oort", BUDGETS, split="skewed"),
    Recipe("skewed-oort-fedbuff-patient", "oort", PATIENT, 5, "skewed", 65, 0.94),
]


@dataclass
class Trial:
    recipe: Recipe
    seed: int
    # After each round, up to the first that reaches the target.
    times: list[float] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)
    final: float | None = None

    def call(self, command: Command) -> str:
        training = {
            "DIGITS_STEPS": str(self.recipe.steps),
            "DIGITS_BATCH": "8",
            "DIGITS_RATE": "0.1",
        }
        variables = {**os.environ, **training, "FL_STATE": f"{self.recipe.name}/state"}
        return subprocess.check_output(command, cwd=self.folder, env=variables, text=True)

    @property
    def folder(self) -> Path:
        return Path(f"{self.recipe.split}-{self.seed}")

    def train(self, rounds: int) -> None:
        recipe = self.recipe
        own = (
            f"{recipe.options} --set policy={recipe.policy} --set local_steps={recipe.steps}"
            f" --rounds {rounds} --seed {self.seed} --out {recipe.name}"
        )
        self.call(["fl-run", *f"{OPTIONS} {own} --model zero.safetensors --".split(), TRAINER])

    def accuracy(self, number: int) -> float:
        model = f"{self.recipe.name}/rounds/{number}.safetensors"
        return float(self.call([TRAINER, "--evaluate", model, "test"]).split("metric=")[1])

    @property
    def has_arrived(self) -> bool:
        return bool(self.accuracies) and self.accuracies[-1] >= TARGET

    def accuracy_at(self, time: float) -> float:
        rounds = bisect.bisect(self.times, time)
        return self.accuracies[rounds - 1] if rounds else 0.1

    def run(self, to_the_end: bool) -> None:
        (self.folder / self.recipe.name).mkdir()
        self.call(["fl-register", "clients.csv"])
        while not self.has_arrived and len(self.accuracies) < self.recipe.rounds:
            if len(self.accuracies) % STRIDE == 0:
                self.train(len(self.accuracies) + STRIDE)
            self.accuracies.append(self.accuracy(len(self.accuracies) + 1))
        closings = self.call(["fl-status", "--rounds", "--fields", "closed", "--format", "tsv"])
        self.times = [float(time) for time in closings.split()[1 : len(self.accuracies) + 1]]
        if to_the_end:
            self.train(self.recipe.rounds)
            self.final = self.accuracy(self.recipe.rounds)
        shutil.rmtree(self.folder / self.recipe.name)


def deal(split: str, seed: int) -> None:
    folder = Path(f"{split}-{seed}")
    folder.mkdir()
    command: Command = [ROOT / "examples/digits/deal", f"--{split}", "200", str(seed)]
    (folder / "clients.csv").write_bytes(subprocess.check_output(command, cwd=folder))
    subprocess.run([TRAINER, "--init", folder / "zero.safetensors"], check=True)


def seconds(trials: list[Trial]) -> float:
    """A trial that never arrived counts with the time that it took to give up."""
    return statistics.geometric_mean(trial.times[-1] for trial in trials)


def speed_up(trials: list[Trial], baseline: list[Trial]) -> float:
    return seconds(baseline) / seconds(trials)


def describe(trials: list[Trial]) -> str:
    rounds = statistics.geometric_mean(len(trial.times) for trial in trials)
    finals = [trial.final for trial in trials if trial.final is not None]
    return (
        f"{seconds(trials):7.1f} s, {rounds:4.0f} rounds,"
        f" reached in {sum(trial.has_arrived for trial in trials)} of {len(trials)}"
    ) + (f"; ends at {statistics.mean(finals):.1%} ({len(finals)} seeds)" if finals else "")


def judge(report: Report, recipe: Recipe, trials: list[Trial]) -> None:
    if recipe.most_seconds:
        has_arrived = all(trial.has_arrived for trial in trials)
        report.at_most(
            recipe.name, seconds(trials) if has_arrived else math.inf, recipe.most_seconds, "s"
        )
    if recipe.least_final:
        report.at_least(
            f"{recipe.name}, at the end", mean_final(trials), 100 * recipe.least_final, "%"
        )


def mean_final(trials: list[Trial]) -> float:
    return 100 * statistics.mean(trial.final or 0 for trial in trials)


def median_curve(trials: list[Trial]) -> list[tuple[float, float]]:
    """Until it reaches the target, up to which stopping each trial there leaves it true."""
    curve = [(0.0, 0.1)]
    last = max(trial.times[-1] for trial in trials)
    while curve[-1][1] < TARGET and curve[-1][0] < last:
        time = curve[-1][0] + 10
        curve.append((time, statistics.median_high(trial.accuracy_at(time) for trial in trials)))
    return curve


def draw(results: dict[str, list[Trial]]) -> str:
    curves = {policy: median_curve(trials) for policy, trials in results.items()}
    span = 100 * (int(max(curve[-1][0] for curve in curves.values())) // 100 + 1)

    def x(time: float) -> str:
        return f"{50 + 570 * time / span:.0f}"

    def y(accuracy: float) -> str:
        return f"{290 - 250 * accuracy:.0f}"

    def text(left: object, top: object, words: str, style: str = "") -> str:
        return f'<text x="{left}" y="{top}"{style}>{words}</text>'

    seeds = len(results["random"])
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 335" width="640"'
        ' font-family="sans-serif" font-size="12" fill="#212529">',
        '<rect width="640" height="335" fill="#fff"/>',
        text(50, 22, f"Accuracy on held-out digits, median of {seeds} seeds", ' font-size="14"'),
        text(335, 326, "simulated seconds", ' text-anchor="middle"'),
        text(600, 184, "speed-up to 90%", ' text-anchor="end"'),
    ]
    for level in (0, 0.25, 0.5, 0.75, TARGET, 1):
        stroke = '"#212529" stroke-dasharray="4"' if level == TARGET else '"#e9ecef"'
        parts.append(f'<path d="M50 {y(level)}H620" stroke={stroke}/>')
        parts.append(text(44, y(level), f"{level:.0%}", ' dy="4" text-anchor="end"'))
    for time in range(0, span + 1, 100 * (span // 1000 + 1)):
        parts.append(text(x(time), 307, str(time), ' text-anchor="middle"'))
    ratios = {policy: speed_up(trials, results["random"]) for policy, trials in results.items()}
    for row, policy in enumerate(sorted(ratios, key=lambda policy: -ratios[policy])):
        points = " ".join(f"{x(time)},{y(accuracy)}" for time, accuracy in curves[policy])
        pen = f'fill="none" stroke="{COLOURS[policy]}" stroke-width="2"'
        top = 202 + 19 * row
        parts.append(f'<polyline points="{points}" {pen}/><path d="M420 {top - 4}h20" {pen}/>')
        parts.append(text(448, top, policy))
        parts.append(text(600, top, f"{ratios[policy]:.2f}x", ' text-anchor="end"'))
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1, help="use 101 and up for tuning")
    parser.add_argument(
        "--final-seeds", type=int, default=3, help=f"that go on to {UPDATES} updates"
    )
    parser.add_argument("--only", default="", help="a pattern for the names of the rows to run")
    parser.add_argument("--plot", type=Path, default=BUILD / "simulate.svg")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    recipes = [recipe for recipe in RECIPES if re.search(options.only, recipe.name)]
    results = {recipe.name: [Trial(recipe, seed) for seed in seeds] for recipe in recipes}
    report = Report("Time to 90% on the digits, simulated")

    pairs = {recipe.name: recipe.plain for recipe in recipes if recipe.plain in results}

    def run(trial: Trial) -> None:
        is_judged = trial.recipe.least_final or trial.recipe.name in (*pairs, *pairs.values())
        trial.run(bool(is_judged) or trial.seed in seeds[: options.final_seeds])

    with scratch(), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for split, seed in itertools.product({recipe.split for recipe in recipes}, seeds):
            deal(split, seed)
        for name, trials in results.items():
            list(pool.map(run, trials))
            report.row(name, describe(trials))
    if COLOURS.keys() <= results.keys():
        options.plot.write_text(draw({policy: results[policy] for policy in COLOURS}))
        has_arrived = all(trial.has_arrived for trial in results["oort"])
        report.at_least("oort", speed_up(results["oort"], results["random"]) * has_arrived, 1.5)
    for recipe in recipes:
        judge(report, recipe, results[recipe.name])
    for name, plain in pairs.items():
        loss = mean_final(results[plain]) - mean_final(results[name])
        report.at_most(f"{name}, lost at the end", loss, 0.5, "pt")
    report.finish()


if __name__ == "__main__":
    main()

"""How much sooner each policy than a random draw trains the digits to 90%, in simulated time.

200 clients of log-normal speeds hold uneven shares. A round chooses 13 and keeps the 10 fastest.
A seed fixes the shares, the speeds and the draws, and every policy meets the same seeds. No figure
depends on the machine or its load.
"""

import argparse
import bisect
import os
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
ROUNDS = 400
STRIDE = 10  # Rounds between looks at the accuracy.
TRAINER = BUILD / "examples/digits/train"
TRAINING = {"DIGITS_STEPS": "5", "DIGITS_BATCH": "8", "DIGITS_RATE": "0.1"}
OPTIONS = (
    "--simulate --no-sync -k 10 --overcommit 1.3 --fastest 10 --unweighted --save-every 1"
    " --set local_steps=5 --set batch_size=8 --set model_size=2662"  # 20.8 kbit
)


@dataclass
class Trial:
    policy: str
    seed: int
    # After each round, up to the first that reaches the target.
    times: list[float] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)
    final: float | None = None

    def call(self, command: Command) -> str:
        variables = {**os.environ, **TRAINING, "FL_STATE": f"{self.policy}.state"}
        return subprocess.check_output(command, cwd=str(self.seed), env=variables, text=True)

    def train(self, rounds: int) -> None:
        own = f"--rounds {rounds} --seed {self.seed} --set policy={self.policy} --out {self.policy}"
        self.call(["fl-run", *f"{OPTIONS} {own} --model zero.safetensors --".split(), TRAINER])

    def accuracy(self, number: int) -> float:
        model = f"{self.policy}/rounds/{number}.safetensors"
        return float(self.call([TRAINER, "--evaluate", model, "test"]).split("metric=")[1])

    @property
    def has_arrived(self) -> bool:
        return bool(self.accuracies) and self.accuracies[-1] >= TARGET

    def accuracy_at(self, time: float) -> float:
        rounds = bisect.bisect(self.times, time)
        return self.accuracies[rounds - 1] if rounds else 0.1

    def run(self, to_the_end: bool) -> None:
        self.call(["fl-register", "clients.csv"])
        while not self.has_arrived and len(self.accuracies) < ROUNDS:
            if len(self.accuracies) % STRIDE == 0:
                self.train(len(self.accuracies) + STRIDE)
            self.accuracies.append(self.accuracy(len(self.accuracies) + 1))
        closings = self.call(["fl-status", "--rounds", "--fields", "closed", "--format", "tsv"])
        self.times = [float(time) for time in closings.split()[1 : len(self.accuracies) + 1]]
        if to_the_end:
            self.train(ROUNDS)
            self.final = self.accuracy(ROUNDS)


def deal(seed: int) -> None:
    folder = Path(str(seed))
    folder.mkdir()
    command: Command = [ROOT / "examples/digits/deal", "--devices", "200", str(seed)]
    (folder / "clients.csv").write_bytes(subprocess.check_output(command, cwd=folder))
    subprocess.run([TRAINER, "--init", folder / "zero.safetensors"], check=True)


def speed_up(trials: list[Trial], baseline: list[Trial]) -> float:
    """A trial that never arrived counts with the time that it took to give up."""
    pairs = zip(baseline, trials, strict=True)
    return statistics.geometric_mean(theirs.times[-1] / ours.times[-1] for theirs, ours in pairs)


def describe(trials: list[Trial], baseline: list[Trial]) -> str:
    seconds = statistics.geometric_mean(trial.times[-1] for trial in trials)
    rounds = statistics.geometric_mean(len(trial.times) for trial in trials)
    finals = [trial.final for trial in trials if trial.final is not None]
    return (
        f"{speed_up(trials, baseline):9.3f} x   {seconds:4.0f} s, {rounds:3.0f} rounds,"
        f" reached in {sum(trial.has_arrived for trial in trials)} of {len(trials)};"
        f" {statistics.mean(finals):.1%} after {ROUNDS} rounds ({len(finals)} seeds)"
    )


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
    parser.add_argument("--final-seeds", type=int, default=3, help=f"that go on to round {ROUNDS}")
    parser.add_argument("--plot", type=Path, default=BUILD / "simulate.svg")
    options = parser.parse_args()
    seeds = range(1, options.seeds + 1)
    results = {policy: [Trial(policy, seed) for seed in seeds] for policy in COLOURS}
    report = Report("Time to 90% on the digits, simulated: speed-up over a random draw")

    with scratch(), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(deal, seeds))
        for policy, trials in results.items():
            list(pool.map(lambda trial: trial.run(trial.seed <= options.final_seeds), trials))
            report.row(policy, describe(trials, results["random"]))
    options.plot.write_text(draw(results))
    has_arrived = all(trial.has_arrived for trial in results["oort"])
    report.at_least("oort", speed_up(results["oort"], results["random"]) * has_arrived, 1.5)
    report.finish()


if __name__ == "__main__":
    main()

"""The work that every contender of bench_trainers.py does, and flpipe's trainer for it.

Usage: trainers_task.py [first.safetensors | first.pt]

With a path it writes the first model. Without, it is a resident trainer. NETWORK is mlp or cnn.
With IDLE set it only copies the model, which leaves flpipe's own share of a round.
"""

import functools
import json
import os
import shutil
import sys
import time
from collections.abc import Mapping

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

CLIENTS, COHORT, STEPS, BATCH, RATE = 100, 20, 10, 16, 0.1
SAMPLES = STEPS * BATCH

torch.set_num_threads(1)


def network() -> nn.Module:
    torch.manual_seed(0)
    if os.environ["NETWORK"] == "mlp":
        return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    convolutions = [nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()]
    head = [nn.Flatten(), nn.Linear(512, 64), nn.ReLU(), nn.Linear(64, 10)]
    return nn.Sequential(nn.Unflatten(1, (1, 8, 8)), *convolutions, *head)


@functools.cache
def data(client: int) -> tuple[Tensor, Tensor]:
    """Random inputs, whose label is the place of the largest of the first ten."""
    inputs = torch.randn(SAMPLES, 64, generator=torch.Generator().manual_seed(client))
    return inputs, inputs[:, :10].argmax(dim=1)


def train(model: nn.Module, client: int) -> None:
    inputs, labels = data(client)
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE)
    for start in range(0, SAMPLES, BATCH):
        optimizer.zero_grad()
        batch = slice(start, start + BATCH)
        nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
        optimizer.step()


def note_round() -> None:
    with open("stamps", "a") as stamps:
        print(time.perf_counter(), file=stamps)


def note_loss(weights: Mapping[str, Tensor]) -> None:
    """The loss on data that no client has shows that a contender did the work."""
    model, (inputs, labels) = network(), data(CLIENTS)
    model.load_state_dict(weights)
    with open("loss", "w") as loss:
        print(nn.functional.cross_entropy(model(inputs), labels).item(), file=loss)


def save(model: nn.Module, path: str) -> None:
    (torch.save if path.endswith(".pt") else save_file)(model.state_dict(), path)


def serve() -> None:
    model, last_round = network(), 0
    for line in sys.stdin:
        task = json.loads(line)
        if task["round"] != last_round and task["task"] == "train" and os.environ["FL_JOB"] == "0":
            note_round()
        last_round = task["round"]
        if "IDLE" in os.environ and task["task"] == "train":
            shutil.copyfile(task["model"], task["output"])
            print(f"ticket={task['ticket']}", flush=True)
            continue
        weights = (torch.load if task["model"].endswith(".pt") else load_file)(task["model"])
        if task["task"] == "train":
            model.load_state_dict(weights)
            train(model, int(task["id"]))
            save(model, task["output"])
        else:
            note_loss(weights)
        print(json.dumps({"ticket": task["ticket"], "samples": SAMPLES}), flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        save(network(), sys.argv[1])
    else:
        serve()

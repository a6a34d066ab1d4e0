"""An XGBoost worker that times its allreduces or its training: SERVER RANK SIZE TASK."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xgboost as xgb

server, rank, size, task = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]


def timed(work: Callable[[], object], repeats: int) -> float:
    """From a common start until the last rank is done."""
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    xgb.collective.allreduce(np.zeros(1), xgb.collective.Op.SUM)
    return (time.perf_counter() - start) / repeats


def allreduce(values: int, repeats: int) -> float:
    data = np.full(values, rank + 1, np.float32)

    def work() -> None:
        result = xgb.collective.allreduce(data, xgb.collective.Op.SUM)
        assert result[0] == result[-1] == size * (size + 1) / 2

    timed(work, 1)
    return statistics.median(timed(work, repeats) for _ in range(5))


def train() -> float:
    digits = Path(__file__).parents[2] / "examples/digits/digits.csv"
    own = np.loadtxt(digits, delimiter=",", skiprows=1)[rank::size]
    settings = {"objective": "multi:softmax", "num_class": 10, "max_depth": 4, "nthread": 1}
    timed(lambda: None, 1)
    return timed(lambda: xgb.train(settings, xgb.DMatrix(own[:, :-1], own[:, -1]), 20), 1)


with xgb.collective.CommunicatorContext(
    dmlc_communicator="federated",
    federated_server_address=server,
    federated_world_size=size,
    federated_rank=rank,
):
    tasks: dict[str, Callable[[], float]] = {
        "large": lambda: allreduce(16 << 20, 1),
        "small": lambda: allreduce(2, 200),
        "train": train,
    }
    seconds = tasks[task]()
print(seconds)

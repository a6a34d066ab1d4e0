"""One round of Flower's SecAgg+, deployed or in one process. See bench_secure.py.

The models, the result and the file of costs are in the folder that HOME names.
"""

import copy
import os
import resource
import sys
import time
from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy
from flwr.app import Context, Message, RecordDict
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.task_identity import TaskIdentity
from safetensors.numpy import load_file, save_file

HOME = Path.home()
SITES = int(os.environ["SITES"])


def cpu_time() -> Any:
    """The process's user and system time."""
    return numpy.array(resource.getrusage(resource.RUSAGE_SELF)[:2])


def note_cost(role: str, seconds: Any) -> None:
    mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    with open(HOME / "costs", "a") as costs:
        print(role, *seconds, mib, file=costs)


class Trainer(NumPyClient):
    def __init__(self, site: int) -> None:
        self.site = site

    def fit(self, parameters: Any, config: Any) -> Any:
        # SecAgg+ is most precise at its default max_weight.
        return [load_file(HOME / f"{self.site}.safetensors")["w"]], 1000, {}


def make_trainer(context: Context) -> Any:
    return Trainer(context.node_config["site"]).to_client()


def time_trainer(
    message: Message, context: Context, train: Callable[[Message, Context], Message]
) -> Message:
    start = cpu_time()
    reply = train(message, context)
    note_cost("trainer", cpu_time() - start)
    return reply


client = ClientApp(client_fn=make_trainer, mods=[secaggplus_mod, time_trainer])
server = ServerApp()


def play_round(grid: Grid, context: Context) -> Any:
    """Return the CPU time of the workflow alone."""
    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=SITES,
        min_available_clients=SITES,
        initial_parameters=ndarrays_to_parameters([load_file(HOME / "0.safetensors")["w"]]),
    )
    legacy = LegacyContext(context, ServerConfig(num_rounds=1), strategy)
    secure = SecAggPlusWorkflow(num_shares=SITES, reconstruction_threshold=2 * SITES // 3 + 1)
    start = cpu_time()
    DefaultWorkflow(fit_workflow=secure)(grid, legacy)
    seconds = cpu_time() - start
    (result,) = legacy.state.array_records["parameters"].to_numpy_ndarrays()
    save_file({"w": result}, HOME / "result.safetensors")
    return seconds


@server.main()
def coordinate(grid: Grid, context: Context) -> None:
    while len(list(grid.get_node_ids())) < SITES:
        time.sleep(1)
    (HOME / "began").touch()
    note_cost("ServerApp", play_round(grid, context))


def run_clientapp() -> None:
    """Flower's command flwr-clientapp, timed from the end of its imports."""
    main = entry_points(group="console_scripts")["flwr-clientapp"].load()
    start = cpu_time()
    try:
        main()
    finally:
        note_cost("ClientApp", cpu_time() - start)


class DirectGrid:
    """A grid with no transport: it calls the ClientApp with each message."""

    def __init__(self) -> None:
        self.run = SimpleNamespace(run_id=1)
        self.seconds = numpy.zeros(2)
        self.contexts = {
            site: Context(1, site, {"site": site}, RecordDict(), {}) for site in range(1, SITES + 1)
        }

    def get_node_ids(self) -> list[int]:
        return list(self.contexts)

    def send_and_receive(self, messages: list[Message], timeout: None) -> list[Message]:
        start = cpu_time()
        # The messages share records that a client changes. A copy shares the models' bytes.
        replies = [
            client(copy.deepcopy(message), self.contexts[message.metadata.dst_node_id])
            for message in messages
        ]
        self.seconds += cpu_time() - start
        return replies


def play_in_one_process() -> None:
    TaskIdentity.task_id = TaskIdentity.run_id = 1
    TaskIdentity.node_id = 0
    grid = DirectGrid()
    seconds = play_round(grid, Context(1, 0, {}, RecordDict(), {}))
    note_cost("ClientApp", grid.seconds)
    note_cost("ServerApp", seconds - grid.seconds)


def print_error() -> None:
    """Print the result's greatest distance from the plain mean, which is taken in doubles."""
    total = sum(load_file(f"{site + 1}.safetensors")["w"].astype(float) for site in range(SITES))
    print(abs(load_file("result.safetensors")["w"] - total / SITES).max())


if __name__ == "__main__":
    {"protocol": play_in_one_process, "error": print_error}[sys.argv[1]]()

"""The peers of bench_trainers.py. Usage: trainers_peers.py loop|pfl|flower ROUNDS"""

import random
import sys
from typing import Any

import torch
import trainers_task as task
from torch import Tensor, nn


def loop(rounds: int) -> None:
    model = task.network()
    weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    for _ in range(rounds):
        task.note_round()
        total = {name: torch.zeros_like(tensor) for name, tensor in weights.items()}
        for client in random.sample(range(task.CLIENTS), task.COHORT):
            model.load_state_dict(weights)
            task.train(model, client)
            for name, tensor in model.state_dict().items():
                total[name] += tensor
        weights = {name: tensor / task.COHORT for name, tensor in total.items()}
    task.note_loss(weights)


def pfl(rounds: int) -> None:
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.callback.base import TrainingProcessCallback
    from pfl.data.federated_dataset import FederatedDataset
    from pfl.data.sampling import get_user_sampler
    from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
    from pfl.metrics import Metrics
    from pfl.model.pytorch import PyTorchModel

    class Clock(TrainingProcessCallback):
        def after_central_iteration(self, *unused: Any, **more: Any) -> tuple[bool, Any]:
            task.note_round()
            return False, Metrics()

    def loss(inputs: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(model(inputs), labels)

    model = task.network()
    model.loss, model.metrics = loss, lambda *unused: {}
    clients = {client: list(task.data(client)) for client in range(task.CLIENTS)}
    data = FederatedDataset.from_slices(clients, get_user_sampler("random", list(clients)))
    FederatedAveraging().run(
        NNAlgorithmParams(
            central_num_iterations=rounds,
            evaluation_frequency=rounds,  # Only the first round, which is not timed.
            train_cohort_size=task.COHORT,
            val_cohort_size=0,
        ),
        SimulatedBackend(data, None),
        PyTorchModel(model, torch.optim.SGD, torch.optim.SGD(model.parameters(), lr=1)),
        NNTrainHyperParams(
            local_num_epochs=1, local_learning_rate=task.RATE, local_batch_size=task.BATCH
        ),
        NNEvalHyperParams(local_batch_size=None),
        callbacks=[Clock()],
        send_metrics_to_platform=False,
    )
    task.note_loss(model.state_dict())


def flower(rounds: int) -> None:
    from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
    from flwr.clientapp import ClientApp
    from flwr.serverapp import Grid, ServerApp
    from flwr.serverapp.strategy import FedAvg
    from flwr.simulation import run_simulation

    client, server = ClientApp(), ServerApp()

    @client.train()
    def train(message: Message, context: Context) -> Message:
        model = task.network()
        model.load_state_dict(message.content["arrays"].to_torch_state_dict())
        task.train(model, int(context.node_config["partition-id"]))
        metrics = MetricRecord({"num-examples": task.SAMPLES})
        reply = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
        return Message(reply, reply_to=message)

    @server.main()
    def coordinate(grid: Grid, context: Context) -> None:
        strategy = FedAvg(
            fraction_train=task.COHORT / task.CLIENTS,
            fraction_evaluate=0,
            min_train_nodes=task.COHORT,
            min_available_nodes=task.CLIENTS,
        )
        first = ArrayRecord(task.network().state_dict())
        result = strategy.start(grid, first, rounds, evaluate_fn=lambda *unused: task.note_round())
        task.note_loss(result.arrays.to_torch_state_dict())

    resources = {"client_resources": {"num_cpus": 1}, "init_args": {"num_cpus": 2}}
    run_simulation(server, client, task.CLIENTS, backend_config=resources)


{"loop": loop, "pfl": pfl, "flower": flower}[sys.argv[1]](int(sys.argv[2]))

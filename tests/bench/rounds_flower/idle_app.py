"""Flower's FedAvg around a trainer that gives the model back. See bench_rounds.py."""

import os
import time

import numpy
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

client = ClientApp()
server = ServerApp()


@client.train()
def train(message: Message, context: Context) -> Message:
    if context.node_config["site"] == 1:
        with open(os.environ["STAMPS"], "a") as stamps:
            print(time.time(), file=stamps)
    reply = {"arrays": message.content["arrays"], "metrics": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(reply), reply_to=message)


@server.main()
def coordinate(grid: Grid, context: Context) -> None:
    sites = int(os.environ["SITES"])
    model = ArrayRecord([numpy.ones(int(os.environ["VALUES"]), numpy.float32)])
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=sites, min_available_nodes=sites)
    strategy.start(grid, model, num_rounds=int(os.environ["ROUNDS"]))

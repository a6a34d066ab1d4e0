"""NVFlare's FedAvg in its POC mode, around a trainer that gives the model back.

With `start` it submits the job, whose trainer is this file again. See bench_rounds.py.
"""

import os
import sys
import time

import numpy


def train() -> None:
    import nvflare.client as flare

    flare.init()
    while flare.is_running():
        model = flare.receive()
        if flare.get_site_name() == "site-1":
            with open(os.environ["STAMPS"], "a") as stamps:
                stamps.write(f"{time.time()}\n")
        flare.send(flare.FLModel(params=model.params, meta={"NUM_STEPS_CURRENT_ROUND": 1}))


def start() -> None:
    from nvflare.app_common.np.recipes.fedavg import NumpyFedAvgRecipe
    from nvflare.recipe import PocEnv

    sites = int(os.environ["SITES"])
    numpy.save("first.npy", numpy.ones(int(os.environ["VALUES"]), numpy.float32))
    recipe = NumpyFedAvgRecipe(
        initial_ckpt=os.path.abspath("first.npy"),
        min_clients=sites,
        num_rounds=int(os.environ["ROUNDS"]),
        train_script=__file__,
    )
    recipe.execute(PocEnv(num_clients=sites))


if sys.argv[1:] == ["start"]:
    start()
else:
    train()

"""One rank of bench_live.py on Gloo, through PyTorch: live_gloo.py COLLECTIVE BYTES CALLS."""

import os
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as group


def main() -> None:
    collective, count, calls = sys.argv[1], int(sys.argv[2]) // 4, int(sys.argv[3])
    rank, size = int(os.environ["FL_RANK"]), int(os.environ["FL_SIZE"])
    torch.set_num_threads(1)
    group.init_process_group(
        "gloo", init_method=f"file://{os.path.abspath('gloo.store')}", rank=rank, world_size=size
    )
    whole, share = torch.zeros(count), torch.ones(count // size)
    calls_by_name: dict[str, Callable[[], object]] = {
        "allreduce": lambda: group.all_reduce(whole),
        "broadcast": lambda: group.broadcast(whole, 0),
        "allgather": lambda: group.all_gather(list(whole.chunk(size)), share),
    }
    for repeats in (calls // 10 + 1, calls):
        start = time.perf_counter()
        for _ in range(repeats):
            calls_by_name[collective]()
        group.barrier()
    if rank == 0:
        print((time.perf_counter() - start) / calls)
    group.destroy_process_group()


if __name__ == "__main__":
    main()

"""Usage: events.py FOLDER [COMMAND...]

Print a record for each step that TensorBoard reads in the folder. With a command, run that between
two readings, as happens to a TensorBoard that stays up.
"""

import subprocess
import sys

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray


def main(folder: str, *command: str) -> None:
    events = EventAccumulator(folder, tensor_size_guidance={"scalars": 0, "text": 0})
    events.Reload()
    if command:
        subprocess.run(command, check=True)
        events.Reload()
    steps: dict[int, list[str]] = {}
    for tag in events.Tags()["tensors"]:
        is_text = events.SummaryMetadata(tag).plugin_data.plugin_name == "text"
        for event in events.Tensors(tag):
            value = make_ndarray(event.tensor_proto).item()
            fields = steps.setdefault(event.step, [f"round={event.step}"])
            fields.append(f"{tag}={value.decode()!r}" if is_text else f"{tag}={value:.6g}")
    for step in sorted(steps):
        print(*steps[step])


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The settings editor in real Pi's terminal, with 1,000 usable models beside Pi's own catalogue.

A time runs from writing a key to the terminal until the frame that shows its effect has arrived.
"""

import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

from rig.provider import Reply
from rig.terminal import BACKSPACE, DOWN, ENTER, ESC, TAB, Terminal
from rig.world import World

MODELS, ROUNDS = 1000, 20
PAUSE_SECONDS = 0.05  # Between keys, as with a fast typist.


def measure() -> dict[str, float]:
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, closing(World(Path(folder))) as world:
        world.add_models({f"many/model-{n}": {"name": f"模型 {n}"} for n in range(MODELS)})
        pi = Terminal(world)
        world.provider.chat.append(Reply("Hello to you."))
        pi.command("hello")
        pi.see("Hello to you.")

        def press(what, key):
            time.sleep(PAUSE_SECONDS)
            before = pi.panel
            pi.press(key)
            start = time.perf_counter()
            pi.wait(lambda: pi.panel != before)
            times[what].append(1000 * (pi.frame_time - start))

        start = time.perf_counter()
        pi.command("/compaction-settings")
        pi.see("Global")
        opening = 1000 * (pi.frame_time - start)
        pi.choose("Global")
        for _ in range(ROUNDS):
            press("open a policy", ENTER)
            press("go back", ESC)
        pi.step(DOWN)
        assert pi.highlighted.startswith("Policies by conversation model")
        for _ in range(ROUNDS):
            press("open the model list", ENTER)
            press("switch its view", TAB)
            press("move or check", DOWN)
            press("move or check", " ")
            for key in ("m", "9", BACKSPACE, BACKSPACE):
                press("search", key)
            press("go back", ESC)
    figures = {"editor: first opening, ms": opening}
    for what, samples in times.items():
        figures[f"editor: {what}, median ms"] = median(samples)
        figures[f"editor: {what}, 95th percentile ms"] = quantiles(
            samples, n=20, method="inclusive"
        )[-1]
    return figures


if __name__ == "__main__":
    for name, figure in measure().items():
        print(f"{name:<56}{figure:>8.1f}")

"""`t2rd pretrain`."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from t2rd.workflows.options import CommandOptions, UserPath, one_of, option
from t2rd_cli import output
from t2rd_core.cores import usable_cores
from t2rd_core.files import check_new_file

Size = Annotated[int, Field(ge=1, le=10**7)]


class Options(CommandOptions):
    out: UserPath = option(
        "The weights file to write, which must not exist yet.", Path("encoder.safetensors"), "FILE"
    )
    pictures: Size = option(
        "The largest number of images to render. Each takes 23 kB of memory, and briefly twice "
        "that.",
        49_000,
        "N",
    )
    render_s: Size = option(
        "Rendering ends after this time, even if there are fewer images.", 3600, "SECONDS"
    )
    train_s: Size = option(
        "The time to spend on training. The learning rates follow the clock, so a run does not "
        "repeat exactly.",
        3000,
        "SECONDS",
    )
    faces: Size = option("The number of mesh faces with which each arm is drawn.", 12_000, "N")
    device: Annotated[str, one_of("auto", "cpu", "cuda")] = option(
        "Where the encoder is trained.", "auto", "auto|cpu|cuda"
    )


def run(options: Options) -> output.Result:
    check_new_file(options.out, (".safetensors",))
    from t2rd_core.learning import hardware
    from t2rd_core.training import pretraining
    from t2rd_sim.datasets.pretraining import MIRRORED, draw_images

    device, say = hardware.pick_device(options.device), output.stderr.print
    started_s = time.monotonic()
    draw = partial(draw_images, faces=options.faces)
    columns = pretraining.collect(draw, options.pictures, options.render_s, usable_cores(), say)
    hardware.keep_freed_memory()
    detector, passes = pretraining.fit(columns, MIRRORED, options.train_s, device, say)
    pretraining.write_weights(detector, options.out)
    images, elapsed_s = len(columns[0]), round(time.monotonic() - started_s)
    output.stdout.print(
        f"Wrote {options.out} after {elapsed_s} s, from {images} images, each seen "
        f"{passes / images:.1f} times. Train with it by `t2rd-train --pretrained {options.out}`."
    )
    cost = {"pictures": images, "passes": passes, "elapsed_s": elapsed_s}
    return output.Result({"encoder": str(options.out)} | cost)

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
    out: UserPath = option("Where to write the weights.", Path("encoder.safetensors"), "FILE")
    pictures: Size = option(
        "The most images to render. Each takes 23 kB, and twice that for a moment.", 49_000, "N"
    )
    render_s: Size = option("The most time to spend on rendering them.", 3600, "SECONDS")
    train_s: Size = option("The time to spend on learning from them.", 3000, "SECONDS")
    faces: Size = option("The number of faces that each arm is drawn with.", 12_000, "N")
    device: Annotated[str, one_of("auto", "cpu", "cuda")] = option(
        "What to train on.", "auto", "auto|cpu|cuda"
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

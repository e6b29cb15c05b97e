"""`t2rd pretrain`."""

from __future__ import annotations

import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from t2rd.workflows.options import CommandOptions, UserPath, one_of, option
from t2rd_cli import output
from t2rd_core.files import check_new_file
from t2rd_core.settings.privileged_sac import PRETRAINED_CHANNELS

Size = Annotated[int, Field(ge=1, le=10**7)]


class Options(CommandOptions):
    out: UserPath = option(
        "The weights file to write, which must not exist yet.", Path("encoder.safetensors"), "FILE"
    )
    pictures: Size = option(
        "The largest number of poses to render. Each takes about 65 kB of the device's memory.",
        49_000,
        "N",
    )
    render_s: Size = option(
        "Rendering runs beside the training, and ends after this time even with fewer images.",
        3600,
        "SECONDS",
    )
    train_s: Size = option(
        "The time to spend on training. The learning rates follow the clock, so a run does not "
        "repeat exactly.",
        3000,
        "SECONDS",
    )
    channels: Annotated[int, Field(ge=4, le=512)] = option(
        "The width of the encoder. A run that starts from it needs the same `encoder_channels`.",
        PRETRAINED_CHANNELS,
        "N",
    )
    faces: Size = option("The number of mesh faces with which each arm is drawn.", 12_000, "N")
    device: Annotated[str, one_of("auto", "cpu", "cuda")] = option(
        "Where the encoder is trained.", "auto", "auto|cpu|cuda"
    )


def run(options: Options) -> output.Result:
    check_new_file(options.out, (".safetensors",))
    from t2rd_core.learning import hardware
    from t2rd_core.training import pretraining
    from t2rd_core.training.rendered_set import RenderedSet
    from t2rd_sim.datasets.pretraining import draw_images

    device, say = hardware.pick_device(options.device), output.stderr.print
    started_s = time.monotonic()
    draw = partial(draw_images, size_px=pretraining.IMAGE_PX, faces=options.faces)
    hardware.keep_freed_memory()
    with closing(RenderedSet(draw, options.pictures, options.render_s, device)) as drawn:
        detectors, passes = pretraining.fit(drawn, options.channels, options.train_s, device, say)
    pretraining.write_weights(detectors, options.out)
    images = sum(drawn.counts.values())
    elapsed_s = round(time.monotonic() - started_s)
    output.stdout.print(
        f"Wrote {options.out} after {elapsed_s} s, from {images} images, each seen "
        f"{passes / images:.1f} times. Train with it by `t2rd-train --pretrained {options.out}`."
    )
    cost = {"pictures": images, "passes": passes, "elapsed_s": elapsed_s}
    return output.Result({"encoder": str(options.out)} | cost)

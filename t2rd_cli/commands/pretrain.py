"""`t2rd pretrain`."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from t2rd.workflows.options import CommandOptions, UserPath, one_of, option
from t2rd_cli import output
from t2rd_core.errors import InputError
from t2rd_core.files import check_new_file
from t2rd_core.runtime.keypoints import cameras_of
from t2rd_core.settings.privileged_sac import PRETRAINED_CHANNELS

Size = Annotated[int, Field(ge=1, le=10**7)]


class Options(CommandOptions):
    out: UserPath = option(
        "The weights file to write, which must not exist yet.", Path("encoder.safetensors"), "FILE"
    )
    network: Annotated[str, one_of("encoder", "outliner")] = option(
        "What to train: the keypoint encoder, or the outliner of pick-any.",
        "encoder",
        "encoder|outliner",
    )
    start_from: str | None = option(
        "Go on from the weights in this file, or from the `shipped` ones, and not from scratch.",
        None,
        "FILE|shipped",
    )
    task: Annotated[str, one_of("reach", "peg", "insert", "pick")] | None = option(
        "Spend most of the images on this task. The encoder gets better at it, and worse at the "
        "others.",
        None,
        "reach|peg|insert|pick",
    )
    pictures: Size = option(
        "The largest number of poses to render. Each takes 65 kB of the device's memory, or 300 kB "
        "for the outliner.",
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
        "Where the network is trained.", "auto", "auto|cpu|cuda"
    )


def run(options: Options) -> output.Result:
    check_new_file(options.out, (".safetensors",))
    if options.task and options.network != "encoder":
        raise InputError("--task is for the encoder; the outliner serves pick-any alone")
    from t2rd_core.learning import hardware
    from t2rd_core.learning.vision.outliner import Outliner, read_outliner
    from t2rd_core.learning.vision.weights_file import write_weights
    from t2rd_core.training import outlining, pretraining
    from t2rd_core.training.rendered_set import RenderedSet
    from t2rd_sim.datasets.pretraining import draw_images
    from t2rd_sim.datasets.tabletops import draw_tabletops

    device, say = hardware.pick_device(options.device), output.stderr.print
    started_s, is_encoder = time.monotonic(), options.network == "encoder"
    earlier, channels, task = options.start_from, options.channels, options.task
    draw: Callable[..., Any]
    if is_encoder:
        start = pretraining.read_start(earlier, channels) if earlier else None
        fit = partial(pretraining.fit, channels=channels, start=start, cameras=cameras_of(task))
        draw = partial(draw_images, size_px=pretraining.IMAGE_PX, faces=options.faces, task=task)
    else:
        network = read_outliner(earlier) if earlier else Outliner()
        fit = partial(outlining.fit, network=network, is_trained=bool(earlier))
        draw = partial(draw_tabletops, size_px=outlining.IMAGE_PX, faces=options.faces)
    hardware.keep_freed_memory()
    with closing(RenderedSet(draw, options.pictures, options.render_s, device)) as drawn:
        weights, passes = fit(drawn, seconds=options.train_s, device=device, say=say)
    write_weights(options.network, weights, options.out)
    images, elapsed_s = sum(drawn.counts.values()), round(time.monotonic() - started_s)
    use = "t2rd-train --pretrained" if is_encoder else "t2rd export pick-any --outliner"
    output.stdout.print(
        f"Wrote {options.out} after {elapsed_s} s, from {images} images, each seen "
        f"{passes / images:.1f} times. Use it by `{use} {options.out}`."
    )
    cost = {"pictures": images, "passes": passes, "elapsed_s": elapsed_s}
    return output.Result({options.network: str(options.out)} | cost)

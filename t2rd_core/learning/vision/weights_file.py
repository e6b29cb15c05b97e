"""The files of pretrained weights, which `t2rd pretrain` writes and two of which ship."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer, replacing
from t2rd_core.migrations import ENCODER, OUTLINER, VERSION_KEY
from t2rd_core.settings.privileged_sac import SHIPPED

Weights = dict[str, Tensor]
_FORMATS = {"encoder": ENCODER, "outliner": OUTLINER}


@contextmanager
def opened(network: str, name: str | Path) -> Iterator[Weights]:
    """The weights in this file, or the shipped ones. The block may find that they do not fit."""
    shipped = resources.files("t2rd_models") / f"{network}.safetensors"
    path = Path(str(shipped) if name == SHIPPED else name).expanduser()
    refuse_lfs_pointer(path)
    try:
        with safe_open(path, "pt") as file:
            stored = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            stored[VERSION_KEY] = int(file.metadata()[VERSION_KEY])
        yield _FORMATS[network].upgraded(stored, path)
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(f"{path} is not an {network} that `t2rd pretrain` wrote") from None


def write_weights(network: str, weights: Mapping[str, Tensor], path: Path) -> None:
    tensors = {name: weight.cpu().contiguous() for name, weight in weights.items()}
    with replacing(path) as file:
        file.write(save(tensors, {VERSION_KEY: str(_FORMATS[network].version)}))

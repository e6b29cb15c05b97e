"""Put metadata into policy files. Reading them needs only `t2rd_core.runtime`."""

from __future__ import annotations

from pathlib import Path

import onnx

from t2rd_core.files import replacing
from t2rd_core.runtime.metadata import METADATA_KEY, PolicyInfo


def with_info(model: onnx.ModelProto, info: PolicyInfo) -> bytes:
    onnx.helper.set_model_props(model, {METADATA_KEY: info.to_json()})
    return model.SerializeToString()


def copy_with_info(source: Path, info: PolicyInfo, destination: Path) -> None:
    content = with_info(onnx.load_from_string(source.read_bytes()), info)
    with replacing(destination) as file:
        file.write(content)

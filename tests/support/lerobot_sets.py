"""LeRobot data sets, laid out as its writers of version 2.1 and 3.0 do."""

import json
from io import BytesIO

import av
import numpy as np
import pyarrow
from PIL import Image
from pyarrow import parquet

FPS = 30
VIDEO_PATHS = {
    "v2.1": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    "v3.0": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
}
IMAGE_PATHS = {
    "v2.1": "images/{}/episode_{:06d}/frame_{:06d}.png",
    "v3.0": "images/{}/episode-{:06d}/frame-{:06d}.png",
}


def write_dataset(
    root, cameras, states, names, lengths=None, version="v3.0", kept="embedded", robot="panda"
):
    """`cameras` gives the images of all episodes by name. `kept` is embedded, files or a codec."""
    lengths, is_video = lengths or [len(states)], kept not in ("embedded", "files")
    cameras = {f"observation.images.{name}": images for name, images in cameras.items()}
    features = {key: {"dtype": "video" if is_video else "image"} for key in cameras}
    features["observation.state"] = {"dtype": "float32", "names": [f"{x}.pos" for x in names]}
    info = {"codebase_version": version, "robot_type": robot, "fps": FPS, "features": features}
    info |= {"chunks_size": 1000, "video_path": VIDEO_PATHS[version] if is_video else None}
    made(root / "meta/info.json").write_text(json.dumps(info))
    places = [(episode, index) for episode, n in enumerate(lengths) for index in range(n)]
    state_type = pyarrow.list_(pyarrow.float32(), len(names))
    columns = dict(zip(("episode_index", "frame_index"), zip(*places, strict=True), strict=True))
    columns["observation.state"] = pyarrow.array(np.asarray(states).tolist(), state_type)
    for key, images in {} if is_video else cameras.items():
        columns[key] = []
        for place, rgb in zip(places, images, strict=True):
            path, content = root / IMAGE_PATHS[version].format(key, *place), BytesIO()
            Image.fromarray(rgb).save(content if kept == "embedded" else made(path), "png")
            columns[key].append({"bytes": content.getvalue() or None, "path": path.name})
    table, starts = pyarrow.table(columns), np.cumsum([0, *lengths]).tolist()
    if version == "v2.1":
        for episode, length in enumerate(lengths):
            path = root / f"data/chunk-000/episode_{episode:06d}.parquet"
            parquet.write_table(table.slice(starts[episode], length), made(path))
            for key in cameras if is_video else ():
                name = info["video_path"].format(
                    episode_chunk=0, video_key=key, episode_index=episode
                )
                write_video(root / name, cameras[key][starts[episode] :][:length], kept)
        return root
    parquet.write_table(table, made(root / "data/chunk-000/file-000.parquet"))
    episodes = {"episode_index": range(len(lengths)), "length": lengths}
    for key in cameras if is_video else ():
        name = info["video_path"].format(video_key=key, chunk_index=0, file_index=0)
        write_video(root / name, cameras[key], kept)
        times_s, zeros = np.divide(starts, FPS), [0] * len(lengths)
        own = {"chunk_index": zeros, "file_index": zeros}
        own |= {"from_timestamp": times_s[:-1], "to_timestamp": times_s[1:]}
        episodes |= {f"videos/{key}/{name}": values for name, values in own.items()}
    path = root / "meta/episodes/chunk-000/file-000.parquet"
    parquet.write_table(pyarrow.table(episodes), made(path))
    return root


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_video(path, images, codec):
    with av.open(str(made(path)), "w") as container:
        stream = container.add_stream(codec, FPS, {"g": "2", "crf": "20"})
        stream.height, stream.width = images[0].shape[:2]
        for rgb in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        container.mux(stream.encode())

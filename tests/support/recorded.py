"""ROS messages and bags, made without ROS."""

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

TYPES = get_typestore(Stores.ROS2_JAZZY)


def message(type_name, **fields):
    stamp = TYPES.types["builtin_interfaces/msg/Time"](0, 0)
    header = TYPES.types["std_msgs/msg/Header"](stamp, "")
    return TYPES.types[f"sensor_msgs/msg/{type_name}"](header=header, **fields)


def image(fields):
    data = np.frombuffer(fields.data, np.uint8)
    kind = "Image" if hasattr(fields, "encoding") else "CompressedImage"
    return message(kind, **vars(fields) | {"data": data})


def camera_info(focal_px, d=(), size_px=(64, 48)):
    width, height = size_px
    k = np.array([focal_px, 0, (width - 1) / 2, 0, focal_px, (height - 1) / 2, 0, 0, 1])
    roi = TYPES.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    fields = {"distortion_model": "plumb_bob", "d": np.array(d, float), "k": k, "roi": roi}
    fields |= {"r": np.eye(3).ravel(), "p": np.zeros(12), "binning_x": 0, "binning_y": 0}
    return message("CameraInfo", width=width, height=height, **fields)


def write_bag(path, topics, storage=StoragePlugin.MCAP, compression=(), start_ns=10**18):
    bag = Writer(path, version=9, storage_plugin=storage)
    if compression:
        bag.set_compression(*compression)
    with bag:
        for topic, items in topics.items():
            type_name = items[0].__msgtype__
            connection = bag.add_connection(topic, type_name, typestore=TYPES)
            for index, item in enumerate(items):
                time_ns = start_ns + index * 10**9 // 30
                bag.write(connection, time_ns, TYPES.serialize_cdr(item, type_name))
    return path

"""Thin ROS 2 nodes over `t2rd_core.runtime`."""

from pydantic import VERSION as _PYDANTIC

# This is what rosdep installs on the systems of Humble and Jazzy.
if _PYDANTIC.startswith("1."):
    raise ImportError(f"T2RD needs pydantic 2, not {_PYDANTIC}; `pip install 'pydantic>=2.7'`")

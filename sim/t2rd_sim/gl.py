"""Import MuJoCo and open its GL context, with one plain message where GL is missing."""

from __future__ import annotations

import os
import warnings
from typing import Any

from t2rd_core.errors import InputError


def _missing_gl(error: Exception) -> InputError:
    if (name := os.environ.get("MUJOCO_GL", "")).lower().strip() not in ("egl", "osmesa"):
        cause = " ".join(str(error).split())
        return InputError(f"cannot render with MUJOCO_GL={name} ({cause}); unset MUJOCO_GL")
    return InputError(
        f"cannot render with MUJOCO_GL={name} "
        f"({type(error).__name__}); on Debian or Ubuntu run "
        "`sudo apt-get install libegl1 libopengl0 libgl1-mesa-dri libosmesa6`"
    )


# PyOpenGL reports a missing library with whatever error its first use of it happens to raise.
try:
    import mujoco
except ModuleNotFoundError:
    raise
except Exception as error:
    raise _missing_gl(error) from error


def check_display() -> None:
    """Without a display GLFW only warns, and the first image then ends the process."""
    if "glfw" in getattr(mujoco, "GLContext", object).__module__:
        import glfw

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if not glfw.init():
                raise _missing_gl(OSError("GLFW finds no display"))


def open_context() -> Any:
    check_display()
    try:
        context = mujoco.GLContext(1, 1)  # images are drawn into MuJoCo's own buffer
        context.make_current()
    except Exception as error:
        raise _missing_gl(error) from error
    return context

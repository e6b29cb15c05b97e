"""Import MuJoCo and open its GL context, with one plain message where GL is missing."""

from __future__ import annotations

import os
from typing import Any

from t2rd_core.errors import InputError


def _missing_gl(error: Exception) -> InputError:
    return InputError(
        f"cannot render with MUJOCO_GL={os.environ.get('MUJOCO_GL', '')} "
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


def open_context() -> Any:
    try:
        context = mujoco.GLContext(1, 1)  # pictures are drawn into MuJoCo's own buffer
        context.make_current()
    except Exception as error:
        raise _missing_gl(error) from error
    return context

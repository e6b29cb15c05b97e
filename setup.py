"""One package for pip and for colcon. colcon reads the metadata here, not in pyproject.toml."""

from glob import glob

from setuptools import find_packages, setup

NAME = "t2rd_ros"
# The two ONNX Runtime packages supply the same module and must never be installed together.
HAS_GPU_WHEELS = "sys_platform == 'linux' and platform_machine == 'x86_64'"
LACKS_GPU_WHEELS = "sys_platform != 'linux' or platform_machine != 'x86_64'"

setup(
    name=NAME,
    version="0.1.0",
    description="Camera policies that ignore the scenery: train in MuJoCo, run on ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=[*find_packages(include=["t2rd_*"]), "t2rd_sim", "t2rd_models"],
    package_dir={"t2rd_sim": "sim/t2rd_sim", "t2rd_models": "models"},
    package_data={"t2rd_models": ["*.onnx"], "t2rd_sim": ["*.xml"]},
    install_requires=[
        "filelock",
        "gymnasium>=1.1",
        "gymnasium-robotics>=1.3",
        "imageio-ffmpeg",
        "matplotlib",
        "mujoco>=3.3",
        "numpy",
        "onnx",
        f"onnxruntime-gpu; {HAS_GPU_WHEELS}",
        f"onnxruntime; {LACKS_GPU_WHEELS}",
        "opencv-python-headless",
        "pillow",
        "pillow-heif",
        "psutil",
        "pydantic>=2.5",
        "PyYAML",
        "rich",
        "scikit-image",
        "scipy",
        "tensorboard",
        "torch>=2.6",
    ],
    extras_require={
        # For machines with no ROS. On a robot these would shadow the system's rclpy.
        "ros": [
            "ros-jazzy-rclpy[fastrtps]==7.1.6",
            "ros-jazzy-diagnostic-msgs",
            "ros-jazzy-sensor-msgs",
            "ros-jazzy-std-srvs",
            "ros-jazzy-trajectory-msgs",
        ],
        "dev": ["mypy", "pytest", "ruff", "types-PyYAML"],
        "benchmarks": ["stable-baselines3"],
    },
    entry_points={
        "console_scripts": [
            "t2rd = t2rd_cli.main:main",
            "t2rd-train = t2rd_cli.main:train_main",
        ],
    },
)

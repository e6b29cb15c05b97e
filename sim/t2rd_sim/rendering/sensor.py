"""What an imperfect camera makes of a rendered image."""

from __future__ import annotations

from math import isqrt

import cv2
import numpy as np

from t2rd_sim.randomisation.appearance import Sensor

_LEVELS = np.linspace(0, 1, 256)
_MID_GREY, _DARKEST_MEAN = 120.0, 50.0


def expose(image: np.ndarray, sensor: Sensor, rng: np.random.Generator) -> np.ndarray:
    if sensor == Sensor():
        return image
    if sensor.shading or sensor.glare:
        image = _lit(image, sensor)
    saturation = sensor.saturation * np.eye(3) + (1 - sensor.saturation) / 3
    gain = (_MID_GREY / max(sum(cv2.mean(image)) / 3, _DARKEST_MEAN)) ** sensor.auto_exposure
    levels = cv2.transform(image, gain * saturation @ np.diag(sensor.gain_rgb))
    if (sensor.gamma, sensor.contrast) != (1, 1):
        levels = cv2.LUT(levels, _tone_curve(sensor.gamma, sensor.contrast))
    if sensor.blur_px:
        levels = cv2.GaussianBlur(levels, (0, 0), sensor.blur_px)
    if sensor.noise_levels:
        noise = rng.standard_normal(levels.size, dtype=np.float32).reshape(levels.shape)
        levels = cv2.addWeighted(levels, 1.0, noise, sensor.noise_levels, 0.0, dtype=cv2.CV_8U)
    return levels


def _lit(image: np.ndarray, sensor: Sensor) -> np.ndarray:
    height, width = image.shape[:2]
    if side := isqrt(len(sensor.shading)):
        grid = np.reshape(np.array(sensor.shading, np.float32), (side, side))
        gains = cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)
        image = cv2.multiply(image, cv2.merge([gains] * 3), dtype=cv2.CV_8U)
    if sensor.glare:
        x, y, radius, strength = sensor.glare
        across = np.exp(-np.square((np.linspace(-1, 1, width) - x) / radius))
        down = np.exp(-np.square((np.linspace(-1, 1, height) - y) / radius))
        glare = np.outer(255 * strength * down, across).astype(np.uint8)
        image = cv2.add(image, cv2.merge([glare] * 3))
    return image


def _tone_curve(gamma: float, contrast: float) -> np.ndarray:
    """An S that keeps black and white, and is `contrast` times as steep in the middle."""
    bright, dark = _LEVELS ** (gamma * contrast), (1 - _LEVELS**gamma) ** contrast
    return np.round(255 * bright / (bright + dark)).astype(np.uint8)

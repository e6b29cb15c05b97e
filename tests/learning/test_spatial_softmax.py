import pytest
import torch

from t2rd_core.learning.vision.encoders import SpatialSoftmaxEncoder


def test_a_thing_moves_z_by_as_much_in_a_corner_as_in_the_middle():
    encoder = SpatialSoftmaxEncoder(1, 8, 48, depth=3)
    for name, weight in encoder.named_parameters():  # so that every feature seeks what is bright
        torch.nn.init.constant_(weight, 0.0 if name.endswith("bias") else 0.2)

    def z_with_a_spot_at(x_px, y_px):
        image = torch.full((1, 3, 48, 48), 128.0)
        image[..., y_px : y_px + 2, x_px : x_px + 2] = 255
        return encoder(image).z.detach().view(16, 4)

    in_the_middle = z_with_a_spot_at(24, 20) - z_with_a_spot_at(20, 20)
    in_a_corner = z_with_a_spot_at(12, 36) - z_with_a_spot_at(8, 36)
    assert in_a_corner == pytest.approx(in_the_middle, abs=1e-3)
    assert in_the_middle[:, 0].min() > 0.1 and in_the_middle[:, 1:].abs().max() < 1e-3

"""Random views of images, a whole batch at a time, on the device that holds it. Levels run from 0 to 255."""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate, pad

LUMA = torch.tensor([0.299, 0.587, 0.114])
# The cross product with the grey axis, about which a change of hue turns.
_ABOUT_GREY = torch.tensor([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


@dataclass(frozen=True)
class ImageViews:
    least_area: float  # Of a crop, as a share of the image.
    flip: bool = False
    colour: bool = False  # SimCLR's jitter, and grey for one view in five.

    def __call__(self, images: Tensor, generator: Generator) -> Tensor:
        crops = self._crops(len(images), generator)
        views = _resampled(images, crops, "border")
        return _recoloured(views, generator) if self.colour else views

    def _crops(self, count: int, generator: Generator) -> Tensor:
        area, aspect, mirror = torch.rand(3, count, generator=generator)
        area, aspect = self.least_area + (1 - self.least_area) * area, (4 / 3) ** (2 * aspect - 1)
        sides = torch.stack([area * aspect, area / aspect], 1).sqrt().clamp(max=1)
        centres = (1 - sides) * (2 * torch.rand(count, 2, generator=generator) - 1)
        if self.flip:
            sides[mirror < 0.5, 0] *= -1
        return torch.cat([sides.diag_embed(), centres[:, :, None]], 2)


@dataclass(frozen=True)
class BlurredViews(ImageViews):
    """Half of the views then get a Gaussian blur, 7 pixels wide, with a σ from 0.1 to 2."""

    def __call__(self, images: Tensor, generator: Generator) -> Tensor:
        views = super().__call__(images, generator)
        chance, share = torch.rand(2, len(images), 1, generator=generator)
        sigma = torch.where(chance < 0.5, 0.1 + 1.9 * share, 0.01)
        taps = (-0.5 * (torch.arange(-3, 4) / sigma) ** 2).softmax(1).to(views)
        for _ in "across", "down":
            windows = pad(views, (3, 3, 0, 0), "reflect").unfold(3, 7, 1)
            views = torch.einsum("ncyxk,nk->ncxy", windows, taps)
        return views


@dataclass(frozen=True)
class WarpedViews:
    """Handwriting, a little stretched, moved and bent. None is turned, which would show tasks yet to come."""

    stretch: float = 0.1  # The largest logarithm of each side's scale.
    shift: float = 1.5  # In pixels, at most.
    bend: float = 1.0  # In pixels: the deviation of each of 4x4 knots.

    def __call__(self, images: Tensor, generator: Generator) -> Tensor:
        count, pixel = len(images), 2 / images.shape[3]
        scales, shifts = 2 * torch.rand(2, count, 2, 1, 1, generator=generator) - 1
        still = affine_grid(torch.eye(2, 3)[None], [1, 1, 4, 4], align_corners=True).permute(0, 3, 1, 2)
        knots = still * (1 - pixel / 2) * (self.stretch * scales).exp()
        knots += pixel * (self.shift * shifts + self.bend * torch.randn(knots.shape, generator=generator))
        grid = interpolate(knots.to(images.device), images.shape[2:], mode="bilinear", align_corners=True)
        return grid_sample(images.float(), grid.permute(0, 2, 3, 1), align_corners=False)


@dataclass(frozen=True)
class PaddedCrops:
    """The baselines' views of photographs: a shift by whole pixels over a black border, and a flip."""

    border: int = 4

    def __call__(self, images: Tensor, generator: Generator) -> Tensor:
        shifts = torch.randint(-self.border, self.border + 1, (len(images), 2, 1), generator=generator)
        sides = torch.ones(len(images), 2)
        sides[torch.rand(len(images), generator=generator) < 0.5, 0] = -1
        return _resampled(images, torch.cat([sides.diag_embed(), 2 * shifts / images.shape[3]], 2), "zeros")


@dataclass(frozen=True)
class Unchanged:
    def __call__(self, images: Tensor, _: Generator) -> Tensor:
        return images


def rotated(images: Tensor, radians: float) -> Tensor:
    """Anticlockwise, and as bytes again."""
    cos, sin = math.cos(radians), math.sin(radians)
    turn = torch.tensor([[[cos, -sin, 0], [sin, cos, 0]]])
    # As the channels of one image, they share one grid.
    parts = (_resampled(part[None], turn, "zeros").round().byte() for part in images.flatten(0, 1).split(64))
    return torch.cat([*parts], 1).view_as(images)


def _resampled(images: Tensor, maps: Tensor, padding: str) -> Tensor:
    grid = affine_grid(maps.to(images.device), list(images.shape), align_corners=False)
    return grid_sample(images.float(), grid, padding_mode=padding, align_corners=False)


def _recoloured(images: Tensor, generator: Generator) -> Tensor:
    """In four views of five, brightness, contrast and saturation change by up to 40%, and hue by 36°.

    All but contrast are linear in a pixel's colour, so they fold into one matrix for each image.
    """
    jittered, grey = torch.rand(2, len(images), 1, 1, generator=generator)
    changes = (2 * torch.rand(4, len(images), 1, 1, generator=generator) - 1) * (jittered < 0.8)
    brightness, contrast, saturation = 1 + 0.4 * changes[:3]
    to_grey = LUMA.expand(3, 3)
    hue = torch.matrix_exp(0.2 * math.pi * changes[3] * _ABOUT_GREY)
    matrices = hue @ to_grey.lerp(torch.eye(3), saturation)
    matrices = brightness * torch.where(grey < 0.2, to_grey @ matrices, matrices)
    pixels: Tensor = matrices.to(images) @ images.flatten(2)
    mean_grey = to_grey.to(images) @ pixels.mean(2, keepdim=True)
    return mean_grey.lerp(pixels, contrast.to(images)).clamp(0, 255).view_as(images)

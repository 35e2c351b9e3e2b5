"""A convolution, its ReLU and the 2×2 max-pooling after it as one step, for layers of few channels.

torch fills its vector registers with channels, and so wastes most of them on such a layer. Forwards, these kernels
fill them with samples. Backwards, they skip the outputs that pooling or the ReLU discarded, which is most of them.
Indices are unsigned where it matters, as numba would otherwise test each for being negative. Arrays are made
outside the kernels, which then compile several times sooner.
"""

from typing import Any

import numpy as np
from numpy import uintp

from simfl.compilation import kernel

_TILE = _VECTOR = 32
_CHANNELS, _TAPS = 2, 5
_RECTIFIED = 4


def pooled_convolution(images: Any, filters: Any, biases: Any, rectified: bool) -> tuple[Any, Any]:
    """Give the largest output of each 2×2 square, and its corner: 0 to 3, or 4 if the ReLU discarded it."""
    (samples, inputs, rows, columns), (channels, _, height, width) = images.shape, filters.shape
    shape, taps = (samples, channels, (rows - height + 1) // 2, (columns - width + 1) // 2), filters[0].size
    if min(shape[2:]) < 1 or inputs != filters.shape[1]:
        raise ValueError(f"filters of shape {filters.shape} and pooling do not fit images of shape {images.shape}")
    matrix = np.zeros((channels + -channels % _CHANNELS, taps + -taps % _TAPS), np.float32)
    matrix[:channels, :taps] = filters.reshape(channels, taps)
    pixels = np.zeros(matrix.shape[1], uintp)
    pixels[:taps] = np.arange(images[0].size).reshape(images.shape[1:])[:, :height, :width].ravel()
    pooled, corners = np.empty(shape, np.float32), np.empty(shape, np.uint8)
    for start in range(0, samples, _TILE):
        part, count = slice(start, start + _TILE), min(_TILE, samples - start)
        tile, run = images[part].reshape(count, -1).T.ravel(), 2 * shape[3] * count
        scratch = np.empty((2, len(matrix), run), np.float32), np.empty(run, np.float32), np.empty(run, np.int32)
        _forward(tile, columns * count, pixels * count, matrix, biases, rectified, pooled[part], corners[part], scratch)
    return pooled, corners


def pooled_gradients(images: Any, filters: Any, by_pooled: Any, corners: Any, of_images: bool) -> tuple[Any, Any, Any]:
    """Give the gradients by the images, if `of_images`, by the filters and by the biases."""
    (channels, inputs, height, width), taps = filters.shape, filters[0].size
    matrix, by_matrix = np.zeros((2, channels, taps + -taps % _VECTOR), np.float32)
    matrix[:, :taps] = filters.transpose(0, 3, 1, 2).reshape(channels, taps)
    strips = np.zeros((2, 2, images.shape[3] * inputs * height + _VECTOR), np.float32)
    by_images, by_biases = np.zeros_like(images if of_images else images[:0]), np.zeros(channels, np.float32)
    _backward(images, matrix, height, by_pooled, corners, (by_images, by_matrix, by_biases), *strips)
    by_filters = by_matrix[:, :taps].reshape(channels, width, inputs, height).transpose(0, 2, 3, 1).copy()
    return by_images, by_filters, by_biases


@kernel()
def _forward(
    tile: Any,
    line: int,
    starts: Any,
    matrix: Any,
    biases: Any,
    rectified: bool,
    pooled: Any,
    corners: Any,
    scratch: Any,
) -> None:
    """Convolve and pool a few images.

    `tile` is flat, in the order of channel, row, column and sample, with `line` numbers to a row. A *tap* is one weight
    of a filter, and tap t reads the tile from `starts[t]`.
    """
    (outputs, best, corner), (samples, channels, rows, columns) = scratch, pooled.shape
    for row in range(rows):
        for below in range(2):
            _convolve_row(tile[(2 * row + below) * line :], starts, matrix, outputs[below])
        for channel in range(channels):
            upper, lower, right, bias = outputs[0, channel], outputs[1, channel], uintp(samples), biases[channel]
            # Squares that overlap are pooled too, as one long loop is faster than many short ones.
            for place in range(uintp(len(upper) - samples)):
                a, b, c, d = upper[place], upper[place + right], lower[place], lower[place + right]
                # The last term passes on a NaN from any corner.
                value = max(max(a, b), max(c, d)) + bias + np.float32(0) * (a + b + c + d)
                winner, discarded = 2 + (d > c) if max(c, d) > max(a, b) else 0 + (b > a), rectified & (value <= 0)
                best[place], corner[place] = np.float32(0) if discarded else value, _RECTIFIED if discarded else winner
            for sample in range(samples):
                for column in range(columns):
                    at = uintp(2 * column * samples + sample)
                    pooled[sample, channel, row, column], corners[sample, channel, row, column] = best[at], corner[at]


@kernel(fastmath={"contract"})
def _convolve_row(tile: Any, starts: Any, matrix: Any, outputs: Any) -> None:
    """Work out one row of every channel. Two channels and five taps at a time keep the registers full."""
    for channel in range(0, len(matrix), _CHANNELS):
        first, second, u, v = outputs[channel], outputs[channel + 1], matrix[channel], matrix[channel + 1]
        for place in range(len(first)):
            first[place] = second[place] = 0
        for tap in range(0, len(starts), _TAPS):
            u0, u1, u2, u3, u4 = u[tap], u[tap + 1], u[tap + 2], u[tap + 3], u[tap + 4]
            v0, v1, v2, v3, v4 = v[tap], v[tap + 1], v[tap + 2], v[tap + 3], v[tap + 4]
            s0, s1, s2, s3, s4 = starts[tap], starts[tap + 1], starts[tap + 2], starts[tap + 3], starts[tap + 4]
            for at in range(uintp(len(first))):
                a, b, c, d, e = tile[s0 + at], tile[s1 + at], tile[s2 + at], tile[s3 + at], tile[s4 + at]
                first[at] = first[at] + u0 * a + u1 * b + u2 * c + u3 * d + u4 * e
                second[at] = second[at] + v0 * a + v1 * b + v2 * c + v3 * d + v4 * e


@kernel(fastmath={"contract"})
def _backward(
    images: Any, matrix: Any, height: int, by_pooled: Any, corners: Any, sums: Any, strips: Any, by_strips: Any
) -> None:
    """Add the gradients by the images, the filters and the biases to `sums`.

    The rows under one row of outputs form a strip, by column, channel and row, in which a window is a single run.
    Runs are lengthened to whole vectors, and what lies past the window is multiplied by 0 or dropped.
    """
    (by_images, by_matrix, by_biases), step, run = sums, images.shape[1] * height, uintp(matrix.shape[1])
    for sample in range(len(images)):
        for row in range(by_pooled.shape[2]):
            for below in range(2):
                for first in range(step):
                    given, top = uintp(first // height), uintp(2 * row + below + first % height)
                    for column in range(images.shape[3]):
                        strips[below, uintp(first + column * step)] = images[sample, given, top, column]
            for channel in range(len(matrix)):
                for column in range(by_pooled.shape[3]):
                    corner = np.intp(corners[sample, channel, row, column])
                    if corner != _RECTIFIED:
                        slope, strip = by_pooled[sample, channel, row, column], uintp(corner >> 1)
                        at = uintp((2 * column + (corner & 1)) * step)
                        by_biases[channel] += slope
                        for tap in range(run):
                            by_matrix[channel, tap] += slope * strips[strip, at + tap]
                        if len(by_images):
                            for tap in range(run):
                                by_strips[strip, at + tap] += slope * matrix[channel, tap]
            for below in range(2 if len(by_images) else 0):
                for first in range(step):
                    given, top = uintp(first // height), uintp(2 * row + below + first % height)
                    for column in range(images.shape[3]):
                        at = uintp(first + column * step)
                        by_images[sample, given, top, column] += by_strips[below, at]
                        by_strips[below, at] = 0

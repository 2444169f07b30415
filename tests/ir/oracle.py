"""Element orders written out as formulas, one element at a time. Only tests may be this slow."""

import numpy as np

from ipubuild.ir.layout.order import Form


def index_of(order, extents, coordinates):
    *leading, r, c = coordinates
    *counts, height, width = extents
    if order.transposed:
        r, c, height, width = c, r, width, height
    matrix = int(np.ravel_multi_index(leading, counts)) if counts else 0
    if order.form in (Form.AMP_LEFT, Form.AMP_OUTPUT) and not order.stacked:
        r, height, matrix = matrix * height + r, int(np.prod(counts)) * height, 0
    return matrix * height * width + _within(order, r, c, height, width)


def _within(order, r, c, height, width):
    m, (rows, columns) = order.panel, order.block
    match order.form:
        case Form.ROW_MAJOR:
            return r * width + c
        case Form.AMP_LEFT:
            return c // m * height * m + r * m + c % m
        case Form.AMP_RIGHT:
            return (c // 16 * (height // m) + r // m) * 16 * m + c % 16 * m + r % m
        case Form.AMP_OUTPUT:
            pair = c % 16 // 2
            return c // 16 * 16 * height + 16 * r + 4 * (pair % 4) + 2 * (pair // 4) + c % 2
        case Form.BLOCK_MAJOR:
            cell = (r // rows * (width // columns) + c // columns) * (rows // m) + r % rows // m
            return cell * m * columns + c % columns * m + r % m

"""The chip's number formats."""

import enum


class Precision(enum.StrEnum):
    F32 = "f32"
    F16 = "f16"
    FP8 = "fp8"

    @property
    def size_bytes(self) -> int:
        return _SIZE_BYTES[self]

    @property
    def panel(self) -> int:
        """Elements in one 32-byte row of a matrix unit (AMP) panel."""
        return 32 // self.size_bytes

    @property
    def contraction_grain(self) -> int:
        """A GEMM's contraction length is a multiple of this."""
        return max(16, self.panel)


_SIZE_BYTES = {Precision.F32: 4, Precision.F16: 2, Precision.FP8: 1}

FP8_LARGEST = 240.0
"""FP8 is F143: bias 8, one zero, and 0x80 for NaN. A value is its code times two to the tensor's scale."""
FP8_SCALES = range(-16, 16)
DEFAULT_FP8_SCALE = -4
"""Covers +-15."""

F16_LARGEST = 65504.0
F16_SMALLEST_FACTOR = 2.0**-17
"""Below this, F16 has fewer than eight bits for a number."""
MASKED = -32768.0
"""An attention mask is added to the scores, but from here down it replaces them, so that no sum overflows F16."""
ABSORBING = -1e8
"""In F32, a score is lost in a sum with this or less."""

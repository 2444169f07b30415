"""The figures of the peer, ipu-stack, by the name of the measurement that they are set beside."""

from typing import NamedTuple


class Measured(NamedTuple):
    model: str
    conditions: str
    """Of the peer's run. The recipe's entry of the same name builds under them."""
    cycles: int


_MLP = "one copy of the weights, free copies of the input"
_ATTENTION = "fused QKV, at most 46 copies of the weights, free copies of the input"
_VIT = "one copy of the weights, the input once, fused QKV, materialized attention"
ON_HARDWARE = {
    "mlp-one-copy": Measured("MLP, F16", _MLP, 172_158),
    "mlp-fp8-one-copy": Measured("MLP, FP8", _MLP, 127_872),
    "attention-fused": Measured("Attention, F16", _ATTENTION, 195_096),
    "vit-one-copy": Measured("ViT, FP8, batch 1", _VIT, 10_088_124),
    "vit-batch-2-one-copy": Measured("ViT, FP8, batch 2", _VIT, 16_065_444),
}
"""Its best, measured on a C600."""

EXPANSION_SECONDS = {"expand-mlp": 0.289, "expand-blocked": 0.93, "expand-materialized": 0.74, "expand-blocks": 1.41}
PLACEMENTS_SOLVED = {1: "96 of 100", 0: "2 of 10"}
"""By spare elements, of its own problems."""


class Scheduled(NamedTuple):
    horizon: int
    row_words: int
    seconds: float


SIGLIP_SNAPSHOT = "mlp-b1_t1472_e957082"
SIGLIP_HORIZONS = (7_179, 5_692, 48_293, 16_388)
SNAPSHOTS = {
    SIGLIP_SNAPSHOT: Scheduled(sum(SIGLIP_HORIZONS), 892_613, 11.8),
    "mlp-b1-oldplan_t1472_head": Scheduled(77_862, 882_996, 19.3),
    "mlp-b1_t256_e957082": Scheduled(2_200_591, 905_502, 2.3),
    "attn-b1-materialized_t1472_43c947e": Scheduled(98_226, 412_271, 0.8),
    "attn-b1_t256_43c947e": Scheduled(294_315, 948_687, 54.1),
    "mlp-64x128x256_t64_head": Scheduled(3_649, 5_196, 0.01),
    "mlp-64x128x256-r3-pinned_t64_head": Scheduled(7_499, 11_204, 0.02),
    "random-mixed-widths_t47": Scheduled(31_649, 8_259, 0.03),
}

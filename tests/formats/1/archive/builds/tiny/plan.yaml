# Replay this with `ipubuild build MODEL --plan FILE`. Decisions that you delete are searched again.
format: 1
operators:
  blocks/carry_0:
    computes: carry(x f16[1x4x16]) -> f16[1x4x16]
    ownership: rows
    weights: slices
    fuse_add: false
    fuse_cast: false
    route_0: direct
  up:
    computes: gemm(blocks/carry_0 f16[1x4x16], w_up_now f16[16x32]) -> f16[1x4x32]
    orientation: normal
    grid: 1x1x1
    batch: 1
    numbering: nmk
    rounds: 1
    weights: slices
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
    route_0: direct
  gelu:
    computes: gelu(up f16[1x4x32]) -> f16[1x4x32]
    ownership: first
    weights: slices
    fuse_add: false
    fuse_cast: false
  down:
    computes: gemm(gelu f16[1x4x32], w_down_now f16[32x16]) -> f16[1x4x16]
    orientation: normal
    grid: 1x1x1
    batch: 1
    numbering: nmk
    rounds: 1
    weights: slices
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true

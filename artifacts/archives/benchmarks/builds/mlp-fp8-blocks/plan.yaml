# Replay this with `ipubuild build MODEL --plan FILE`. Decisions that you delete are searched again.
format: 2
operators:
  blocks/carry_0:
    computes: carry(x f16[2x729x1152]) -> f16[2x729x1152]
    ownership: rows
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
    route_0: direct
  up_in:
    computes: cast(blocks/carry_0 f16[2x729x1152]) -> fp8(-4)[2x729x1152]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  up:
    computes: gemm(up_in fp8(-4)[2x729x1152], w_up_now fp8(-4)[1152x4304]) -> f16[2x729x4304]
    orientation: normal
    grid: 4x90x4
    batch: 1
    numbering: nmk
    rounds: 1
    weights: slices
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
    route_0: relayed paired
    route_1: direct
  down_in:
    computes: cast(gelu f16[2x729x4304]) -> fp8(-4)[2x729x4304]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  down:
    computes: gemm(down_in fp8(-4)[2x729x4304], w_down_now fp8(-4)[4304x1152]) -> f16[2x729x1152]
    orientation: normal
    grid: 9x18x9
    batch: 1
    numbering: nmk
    rounds: 1
    weights: slices
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
    route_0: relayed paired
    route_1: direct

# Replay this with `ipubuild build MODEL --plan FILE`. Decisions that you delete are searched again.
format: 2
operators:
  up:
    computes: gemm(x fp8(-4)[1x729x1152], w_up fp8(-4)[1152x4304]) -> f16[1x729x4304]
    orientation: normal
    grid: 5x269x1
    batch: 1
    numbering: nmk
    rounds: 1
    weights: slices
    inputs: copies
    memory: std
    owners: flat
    stage: 0
    rotated: true
    route_1: direct
  down_in:
    computes: cast(gelu f16[1x729x4304]) -> fp8(-4)[1x729x4304]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  down:
    computes: gemm(down_in fp8(-4)[1x729x4304], w_down fp8(-4)[4304x1152]) -> f16[1x729x1152]
    orientation: normal
    grid: 4x24x15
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

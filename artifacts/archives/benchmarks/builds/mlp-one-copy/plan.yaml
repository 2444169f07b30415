# Replay this with `ipubuild build MODEL --plan FILE`. Decisions that you delete are searched again.
format: 2
operators:
  up:
    computes: gemm(x f16[1x729x1152], w_up f16[1152x4304]) -> f16[1x729x4304]
    orientation: normal
    grid: 1x269x5
    batch: 1
    numbering: nmk
    rounds: 1
    weights: copies
    inputs: copies
    memory: std
    owners: flat
    stage: 0
    rotated: true
  gelu:
    computes: gelu(up f16[1x729x4304]) -> f16[1x729x4304]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  down:
    computes: gemm(gelu f16[1x729x4304], w_down f16[4304x1152]) -> f16[1x729x1152]
    orientation: normal
    grid: 3x18x27
    batch: 1
    numbering: nmk
    rounds: 1
    weights: slices
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
    route_0: direct paired
    route_1: direct

# Replay this with `ipubuild build MODEL --plan FILE`. Decisions that you delete are searched again.
format: 2
operators:
  q:
    computes: gemm(x f16[1x64x1152], w_q f16[1152x1152]) -> f16[1x64x1152]
    orientation: swapped
    grid: 4x4x4
    batch: 1
    numbering: mnk
    rounds: 1
    weights: copies
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
    route_0: direct paired
  k:
    computes: gemm(x f16[1x64x1152], w_k f16[1152x1152]) -> f16[1x64x1152]
    orientation: swapped
    grid: 4x4x4
    batch: 1
    numbering: mnk
    rounds: 1
    weights: copies
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
  v:
    computes: gemm(x f16[1x64x1152], w_v f16[1152x1152]) -> f16[1x64x1152]
    orientation: swapped
    grid: 8x1x8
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
  attention:
    computes: attention(transpose_8 f16[1x16x64x72], transpose_10 f16[1x16x64x72], transpose_12 f16[1x16x64x72]) -> f16[1x16x64x72]
    method: blocked
    block: 64
    qk_grid: 1x1x1
    qk_batch: 1
    qk_numbering: nmk
    pv_grid: 1x1x1
    pv_batch: 1
    pv_numbering: nmk
    tiles: 0
    route_0: staged
    route_1: packed
    route_2: direct
    route_4: direct paired
    route_5: direct paired

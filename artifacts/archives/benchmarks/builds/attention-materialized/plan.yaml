# Replay this with `ipubuild build MODEL --plan FILE`. Decisions that you delete are searched again.
format: 2
operators:
  q:
    computes: gemm(x f16[1x729x1152], w_q f16[1152x1152]) -> f16[1x729x1152]
    orientation: swapped
    grid: 4x46x8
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
    computes: gemm(x f16[1x729x1152], w_k f16[1152x1152]) -> f16[1x729x1152]
    orientation: swapped
    grid: 4x46x8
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
    computes: gemm(x f16[1x729x1152], w_v f16[1152x1152]) -> f16[1x729x1152]
    orientation: swapped
    grid: 4x46x8
    batch: 1
    numbering: mnk
    rounds: 1
    weights: copies
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
  attention:
    computes: attention(transpose_8 f16[1x16x729x72], transpose_10 f16[1x16x729x72], transpose_12 f16[1x16x729x72]) -> f16[1x16x729x72]
    method: materialized
    block: 64
    qk_grid: 5x16x1
    qk_batch: 16
    qk_numbering: nmk
    pv_grid: 9x1x10
    pv_batch: 16
    pv_numbering: nmk
    tiles: 0
    route_0: materialized paired
    route_1: packed
    route_2: direct
    route_4: direct
    route_5: direct
    route_6: direct

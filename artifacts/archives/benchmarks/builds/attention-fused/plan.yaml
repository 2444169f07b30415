# Replay this with `ipubuild build MODEL --plan FILE`. Decisions that you delete are searched again.
format: 2
operators:
  qkv:
    computes: gemm(x f16[1x729x1152], w_qkv f16[1152x3456]) -> f16[1x729x3456]
    orientation: normal
    grid: 2x216x3
    batch: 1
    numbering: mnk
    rounds: 1
    weights: copies
    inputs: copies
    memory: std
    owners: flat
    stage: 0
    rotated: true
  attention:
    computes: attention(transpose_7 f16[1x16x729x72], transpose_9 f16[1x16x729x72], transpose_11 f16[1x16x729x72]) -> f16[1x16x729x72]
    method: materialized
    block: 64
    qk_grid: 7x12x1
    qk_batch: 16
    qk_numbering: nmk
    pv_grid: 4x1x23
    pv_batch: 16
    pv_numbering: nmk
    tiles: 0
    route_0: relayed paired
    route_1: relayed
    route_2: packed paired
    route_4: direct
    route_5: direct
    route_6: direct

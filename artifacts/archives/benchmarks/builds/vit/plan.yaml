# Replay this with `ipubuild build MODEL --plan FILE`. Decisions that you delete are searched again.
format: 2
operators:
  embed:
    computes: gemm(x fp8(-4)[1x729x588], w_embed fp8(-4)[588x1152]) -> f16[1x729x1152]
    orientation: swapped
    grid: 8x46x4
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
  positioned:
    computes: add(embed_bias f16[1x729x1152], positions f16[729x1152]) -> f16[1x729x1152]
    ownership: rows
    weights: slices
    fuse_inputs: true
    fuse_cast: false
    tiles: 0
    parts: 0
    route_0: turned
    route_1: direct paired
  layers/carry_0:
    computes: carry(positioned f16[1x729x1152]) -> f16[1x729x1152]
    ownership: rows
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
    route_0: direct
  qkv_in:
    computes: cast(attention_norm f16[1x729x1152]) -> fp8(-4)[1x729x1152]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  qkv:
    computes: gemm(qkv_in fp8(-4)[1x729x1152], w_qkv_now fp8(-4)[1152x3456]) -> f16[1x729x3456]
    orientation: normal
    grid: 5x72x4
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
  qkv_bias:
    computes: add(qkv f16[1x729x3456], b_qkv_now f16[3456]) -> f16[1x729x3456]
    ownership: rows
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 12
    route_0: direct
    route_1: direct paired
  attention:
    computes: attention(transpose_24 f16[1x16x729x72], transpose_26 f16[1x16x729x72], transpose_28 f16[1x16x729x72]) -> f16[1x16x729x72]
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
  out_in:
    computes: cast(reshape_31 f16[1x729x1152]) -> fp8(-4)[1x729x1152]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  out:
    computes: gemm(out_in fp8(-4)[1x729x1152], w_out_now fp8(-4)[1152x1152]) -> f16[1x729x1152]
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
  attention_residual:
    computes: add(out_bias f16[1x729x1152], layers/carry_0 f16[1x729x1152]) -> f16[1x729x1152]
    ownership: rows
    weights: slices
    fuse_inputs: true
    fuse_cast: false
    tiles: 0
    parts: 0
    route_0: direct
    route_1: direct paired
  up_in:
    computes: cast(mlp_norm f16[1x729x1152]) -> fp8(-4)[1x729x1152]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  up:
    computes: gemm(up_in fp8(-4)[1x729x1152], w_up_now fp8(-4)[1152x4304]) -> f16[1x729x4304]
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
    computes: cast(gelu f16[1x729x4304]) -> fp8(-4)[1x729x4304]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  down:
    computes: gemm(down_in fp8(-4)[1x729x4304], w_down_now fp8(-4)[4304x1152]) -> f16[1x729x1152]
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
  mlp_residual:
    computes: add(down_bias f16[1x729x1152], attention_residual f16[1x729x1152]) -> f16[1x729x1152]
    ownership: rows
    weights: slices
    fuse_inputs: true
    fuse_cast: false
    tiles: 0
    parts: 0
    route_0: direct
    route_1: direct paired
  final_norm:
    computes: layer_norm(layers/yield_0 f16[1x729x1152], g_final_norm f16[1152], b_final_norm f16[1152]) -> f16[1x729x1152]
    parts: 2
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    route_1: direct paired
    route_2: direct paired
    route_3: direct
  pool_q_in:
    computes: cast(probe f16[1x1x1152]) -> fp8(-4)[1x1x1152]
    ownership: rows
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  pool_q:
    computes: gemm(pool_q_in fp8(-4)[1x1x1152], w_pool_q fp8(-4)[1152x1152]) -> f16[1x1x1152]
    orientation: normal
    grid: 1x72x18
    batch: 1
    numbering: nmk
    rounds: 1
    weights: copies
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
    route_0: relayed
  pool_q_bias:
    computes: add(pool_q f16[1x1x1152], b_pool_q f16[1152]) -> f16[1x1x1152]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  pool_kv_in:
    computes: cast(final_norm f16[1x729x1152]) -> fp8(-4)[1x729x1152]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  pool_kv:
    computes: gemm(pool_kv_in fp8(-4)[1x729x1152], w_pool_kv fp8(-4)[1152x2304]) -> f16[1x729x2304]
    orientation: swapped
    grid: 8x46x4
    batch: 1
    numbering: mnk
    rounds: 1
    weights: copies
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
    route_0: relayed paired
  pool_kv_bias:
    computes: add(pool_kv f16[1x729x2304], b_pool_kv f16[2304]) -> f16[1x729x2304]
    ownership: rows
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
    route_0: turned
    route_1: direct paired
  pool:
    computes: attention(transpose_80 f16[1x16x1x72], transpose_82 f16[1x16x729x72], transpose_84 f16[1x16x729x72]) -> f16[1x16x1x72]
    method: materialized
    block: 64
    qk_grid: 1x46x2
    qk_batch: 16
    qk_numbering: nmk
    pv_grid: 1x5x16
    pv_batch: 16
    pv_numbering: nmk
    tiles: 0
    route_0: direct
    route_1: direct
    route_2: packed
    route_4: direct
    route_5: direct
    route_6: direct
  pool_out_in:
    computes: cast(reshape_87 f16[1x1x1152]) -> fp8(-4)[1x1x1152]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  pool_out:
    computes: gemm(pool_out_in fp8(-4)[1x1x1152], w_pool_out fp8(-4)[1152x1152]) -> f16[1x1x1152]
    orientation: normal
    grid: 1x72x18
    batch: 1
    numbering: nmk
    rounds: 1
    weights: copies
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
    route_0: direct
  pool_out_bias:
    computes: add(pool_out f16[1x1x1152], b_pool_out f16[1152]) -> f16[1x1x1152]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  pool_mlp_norm:
    computes: layer_norm(pool_out_bias f16[1x1x1152], g_pool_mlp_norm f16[1152], b_pool_mlp_norm f16[1152]) -> f16[1x1x1152]
    parts: 8
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    route_0: direct
    route_3: relayed paired
  pool_up_in:
    computes: cast(pool_mlp_norm f16[1x1x1152]) -> fp8(-4)[1x1x1152]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  pool_up:
    computes: gemm(pool_up_in fp8(-4)[1x1x1152], w_pool_up fp8(-4)[1152x4304]) -> f16[1x1x4304]
    orientation: normal
    grid: 1x269x5
    batch: 1
    numbering: nmk
    rounds: 1
    weights: copies
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
    route_0: direct
  pool_gelu:
    computes: gelu(pool_up_bias f16[1x1x4304]) -> f16[1x1x4304]
    ownership: first
    weights: slices
    fuse_inputs: true
    fuse_cast: false
    tiles: 0
    parts: 0
  pool_down_in:
    computes: cast(pool_gelu f16[1x1x4304]) -> fp8(-4)[1x1x4304]
    ownership: first
    weights: slices
    fuse_inputs: false
    fuse_cast: false
    tiles: 0
    parts: 0
  pool_down:
    computes: gemm(pool_down_in fp8(-4)[1x1x4304], w_pool_down fp8(-4)[4304x1152]) -> f16[1x1x1152]
    orientation: normal
    grid: 1x72x20
    batch: 1
    numbering: nmk
    rounds: 1
    weights: copies
    inputs: slices
    memory: std
    owners: flat
    stage: 0
    rotated: true
    route_0: relayed
  pool_mlp_residual:
    computes: add(pool_down_bias f16[1x1x1152], pool_out_bias f16[1x1x1152]) -> f16[1x1x1152]
    ownership: first
    weights: slices
    fuse_inputs: true
    fuse_cast: false
    tiles: 0
    parts: 0

models:
  tiny: {kind: mlp, tokens: 4, width: 16, hidden: 32, blocks: 2, tiles: 2}
search: {finalists: 1}

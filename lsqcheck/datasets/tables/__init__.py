"""From rows of cells to exact columns, whichever file format they came from."""

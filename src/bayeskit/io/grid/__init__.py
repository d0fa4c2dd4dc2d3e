"""Location of a table in a grid of cells: the rules that CSV files and worksheets share."""

"""Plots and the HTML report.

Each subject becomes a `Section` of text, tables and panels. `plot` draws the panels, and `report`
renders the whole section. Matplotlib and Graphviz are imported only when something is drawn.
"""

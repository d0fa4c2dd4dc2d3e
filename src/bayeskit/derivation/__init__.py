"""Notation for worked steps, and its rendering as text, Markdown, HTML and LaTeX."""

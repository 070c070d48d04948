"""Formatting of summaries and notes as text, HTML and LaTeX. `results` computes their numbers."""

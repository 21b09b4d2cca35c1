"""Plotly figures, as plain dictionaries, on one theme."""

"""Landmarks on 3D scans, in four stages: registration, mask fit, patch refinement and verdict."""

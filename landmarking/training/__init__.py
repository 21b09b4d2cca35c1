"""Synthetic faces, and the recipes that rebuild the built-in models from them."""

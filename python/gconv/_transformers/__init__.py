"""Saves a `transformers` model as graphs, and lets its `generate` drive them."""

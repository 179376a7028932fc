"""Deformation fields: their schema, their store, and where they come from."""

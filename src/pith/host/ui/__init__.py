"""Menus and text fields: screens as data, the ways to show them, and the list of models."""

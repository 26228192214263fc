"""Turning one scan into another without reading it, such as into SUV."""

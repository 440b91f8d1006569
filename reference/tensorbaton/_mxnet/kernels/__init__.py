"""The operators, each as `kernel(plan, attributes, *inputs)`, which records calls and returns the output.

A kernel never writes to an input, and raises `ValueError` for shapes that do not fit.
"""

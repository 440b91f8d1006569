"""Checks of dependency engines.

Outside the `overlap` capability none needs two operations to run at once, so one worker is enough.
"""

"""Checks of cached ops. Where `static` is claimed, most run under each setting of its two flags."""

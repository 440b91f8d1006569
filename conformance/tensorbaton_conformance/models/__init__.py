"""Plain sequential models that implementations are compared with."""

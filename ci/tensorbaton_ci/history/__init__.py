"""A folder of immutable run files, the series in it, and the steps in those."""

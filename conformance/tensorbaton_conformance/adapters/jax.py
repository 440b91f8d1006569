"""JAX's name scopes. It has no public way to read them back."""

import jax
from jax._src.source_info_util import current_name_stack

__version__ = jax.__version__
CAPABILITIES = {"scopes.decorator"}

name_scope = jax.named_scope


def current_name_scope() -> str:
    return "".join(f"{scope.name}/" for scope in current_name_stack().stack)

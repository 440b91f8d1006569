"""Each rank starts the sum with its own array, though the same bits are claimed."""

from . import mailboxes

CAPABILITIES = {"segments.same_bits"}
CAUGHT_BY = ["segments.same-bits-on-every-rank"]

Group = mailboxes.Group

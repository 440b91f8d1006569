"""Every number that trades speed against something else. None of them changes a result."""

# A reduce works through its inputs in blocks of this size, so that partial sums stay in the cache.
BLOCK_BYTES = 256 * 1024
# From this size a sum starts with a copy, which unlike an add need not first read the memory that it writes.
COPY_FIRST_BYTES = 128 * 1024

# From this many ranks (2 or more) and this many bytes, `all` shares out the averaging in slices.
SLICE_MIN_RANKS = 3
SLICE_MIN_BYTES = 1024 * 1024
# How long to wait for the others' slices, as a multiple of the time it would take to compute everything.
SLICE_PATIENCE = 1.0

# A wait watches memory for this long before it sleeps. Waking a core that has gone idle can cost as much.
SPIN_SECONDS = 500e-6
# A sleeping wait looks for dead ranks this often.
LIVENESS_SECONDS = 0.05

# Across hosts, a message travels in pieces of this size. It must be below MPI's limit of 2 GiB.
PIECE_BYTES = 8 * 1024 * 1024
# MPI cannot be slept on. After anything has happened the relay polls without a pause for this long...
RELAY_SPIN_SECONDS = 200e-6
RELAY_TRANSFER_SPIN_SECONDS = 2.0  # ...or this long in a transfer, which only moves while polled...
RELAY_NAP_SHARE = 0.05  # ...and then naps for this share of the time it has been idle...
RELAY_LONGEST_NAP_SECONDS = 0.005  # ...up to this.

"""Those of the stand-in's tests that need neither its counters nor its second GPU."""

# ruff: noqa: F401
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "cuda"))  # `cuda` itself is a package of NVIDIA's

from test_cuda_segments import (
    test_a_reduce_has_finished_before_it_is_acknowledged,
    test_a_storing_block_has_finished_before_it_is_pushed,
    test_weights_lists_and_short_floats_give_the_bits_that_the_cpu_does,
)
from test_cuda_storage import test_a_view_travels_by_reference, test_the_name_appears_after_the_zeros, worker
from test_gpu_cached_op import test_a_chain_longer_than_one_kernel_holds_is_split
from test_gpu_operators import (
    test_depthwise_convolution_with_its_batch_norm,
    test_each_expression_agrees_with_numpy_on_special_values,
    test_every_operator,
    test_fusing_changes_no_result,
    test_integer_indices_and_weights_that_are_cast,
    test_weights_that_are_passed_on_each_call,
)
from test_gpu_staging import test_a_stream_that_was_set_with_use_stays_current

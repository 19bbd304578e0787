"""The count of kernels and bytes, on a program that is small enough to count by eye. It needs no compiler."""

from benchmarks.gpu.kernels import summary

HLO = """
%body (state: bf16[1000]) -> bf16[1000] {
  %state = bf16[1000]{0} parameter(0)
  ROOT %gates = bf16[1000]{0} fusion(%state), kind=kLoop, calls=%fused
}

ENTRY %main (rows: bf16[50000,1000]) -> f32[50000,1000] {
  %rows = bf16[50000,1000]{1,0} parameter(0)
  %product = (f32[50000,1000]{1,0}, s8[900000000]{0}) custom-call(%rows, %rows), custom_call_target="__cublas$gemm"
  %result = f32[50000,1000]{1,0} get-tuple-element(%product), index=0
  %attended = bf16[50000,1000]{1,0} custom-call(%rows), custom_call_target="__cudnn$fmhaSoftmax"
  %loop = bf16[1000]{0} while(%rows), condition=%test, body=%body, backend_config={"known_trip_count":{"n":"7"}}
  ROOT %sum = f32[50000,1000]{1,0} all-reduce-start(%result), to_apply=%add
}
"""


def test_kernels_bytes_loops_and_reductions_are_counted():
    assert summary(HLO) == {
        "kernels": 9,
        "kernels_in_loops": 7,
        "cudnn_attention_kernels": 1,
        "gigabytes_moved": 0.6,
        "gigabytes_moved_by_kind": {"products": 0.4, "attention": 0.2, "other": 0},
        "bytes_sent": {"all-reduce": 200_000_000, "reduce-scatter": 0, "all-gather": 0},
    }

import pytest

from tests.support.worked import case, check

A, B = [1.0, 2.0], [10.0, 20.0]


@pytest.mark.parametrize(
    "worked",
    [
        case("NCCLAllreduce", A, B, gives=([11.0, 22.0], [11.0, 22.0])),
        case("NCCLReduce", A, B, gives=[11.0, 22.0]),
        case("NCCLBroadcast", A, B, root=1, gives=(B, B)),
        case("NCCLAllGather", A, B, gives=([A, B], [A, B])),
        case("NCCLReduceScatter", [A, B], [A, A], gives=([2.0, 4.0], [11.0, 22.0])),
    ],
)
def test_worked(worked):
    check(worked)

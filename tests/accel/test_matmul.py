import pytest
import torch

from mmdgcl.accel import matmul
from mmdgcl.accel.matmul import in_chunks, linear


@pytest.fixture(params=[False, True], autouse=True)
def either_library(request, monkeypatch):
    if request.param and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(matmul, "onednn_is_quicker", lambda: request.param)
    torch.manual_seed(0)


def whole_numbers(*shape):
    return torch.randint(-9, 10, shape).float()


@pytest.mark.parametrize("rows", [(0,), (1,), (37,), (2, 5)])
@torch.no_grad()
def test_whole_numbers_are_multiplied_exactly_in_any_layout(rows):
    x, weight, bias = (
        whole_numbers(*rows, 600)[..., ::2],
        whole_numbers(300, 260).T,
        torch.ones(260),
    )
    assert torch.equal(linear(x, weight, bias).long(), x.long() @ weight.long().T + 1)


@pytest.mark.parametrize("length", [1, 64, 301])
def test_chunks_give_the_whole(monkeypatch, length):
    monkeypatch.setattr(matmul, "_CHUNK", 100 * 12)
    monkeypatch.setattr(matmul, "thread_pairs", lambda: 1)
    rows, lengths = whole_numbers(length, 3), []
    found = in_chunks(lambda part: lengths.append(len(part)) or part.cumsum(1), rows)
    assert torch.equal(found, rows.cumsum(1)) and max(lengths) == min(length, 101)


def test_gradients_and_autocast_still_work():
    x, weight = whole_numbers(4, 256), whole_numbers(256, 256).requires_grad_()
    linear(x, weight).sum().backward()
    assert torch.equal(weight.grad, x.sum(0).expand(256, -1))
    with torch.no_grad(), torch.autocast("cpu"):
        assert linear(x, weight).dtype == torch.bfloat16

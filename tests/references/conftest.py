import pytest


@pytest.fixture(scope="session", params=["numpy", "torch", "cuda"])
def engine(request):
    if request.param != "numpy":
        torch = pytest.importorskip("torch")
        if request.param == "cuda" and not torch.cuda.is_available():
            pytest.skip("needs a GPU")
    return request.param

import pytest


@pytest.fixture(params=["claude", "openai"])
def each_protocol(request, model):
    model.set_protocol(request.param)
    return model

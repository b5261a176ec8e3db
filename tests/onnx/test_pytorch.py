"""Networks exported by both of PyTorch's exporters give PyTorch's own answer.

This is a sweep: `pip install torch onnxscript`, then `pytest -m sweep tests/onnx/test_pytorch.py`.
"""

import pytest

import rowcast
from tests.support.onnx_models import assert_close

pytestmark = pytest.mark.sweep

NETWORKS = [
    "keyword_spotter",
    "conformer",
    "transformer",
    "causal_decoder",
    "recurrent",
    "streaming_cell",
    "mobile_block",
    "u_net",
    "vocoder",
    "spectrogram",
    "recommender",
    "classifier_head",
    "pools",
    "volume",
    "assignments",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("name", NETWORKS)
def test_exported_network(tmp_path, name, dynamo):
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    from tests.onnx import torch_networks

    torch.manual_seed(0)
    network, inputs = getattr(torch_networks, name)()
    with torch.no_grad():
        results = network.eval()(*inputs)
    feeds = {f"in{position}": x.numpy() for position, x in enumerate(inputs)}
    expected = {f"out{position}": y.numpy() for position, y in enumerate(results)}

    path = tmp_path / "model.onnx"
    names = {"input_names": list(feeds), "output_names": list(expected)}
    torch.onnx.export(network, inputs, path, dynamo=dynamo, verbose=False, **names)
    assert_close(rowcast.compile(path).run(feeds).outputs, expected)

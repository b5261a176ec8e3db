from rowcast.frontends.onnx.node import OPERATORS
from rowcast.frontends.onnx.schemas import NEWEST_OPSET, find_schema


def test_every_importer_is_for_an_operator_that_exists():
    standard = [name for name in OPERATORS if "." not in name]
    unknown = [name for name in standard if not find_schema("", name, NEWEST_OPSET)]
    assert unknown == ["SimplifiedLayerNormalization"], "onnxruntime puts that one in this domain"

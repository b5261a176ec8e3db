from rowcast.frontends.tensorflow import catalogue as hlo_catalogue
from rowcast.frontends.tflite import catalogue


def test_the_tflite_page_is_current(assert_current):
    assert_current("docs/reference/tflite-operators.md", catalogue.render())


def test_the_tensorflow_page_is_current(assert_current):
    assert_current("docs/reference/tensorflow-operators.md", hlo_catalogue.render())

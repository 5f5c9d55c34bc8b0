import pytest

from stapes.util.csv_escape import cell


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x.wav", "@SUM(A1)", "  =1", "\tx", "\r=1"])
def test_text_that_could_be_a_formula_is_quoted(text):
    assert cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "pump-3.wav", "a=b"])
def test_other_text_is_left_alone(text):
    assert cell(text) == text

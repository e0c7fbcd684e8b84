import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from avalanche_gln.experiments import ConfigurationError, Method
from avalanche_gln.experiments._names import as_call, parse_call

SCALARS = st.none() | st.booleans() | st.integers() | st.text('a(=\x27" \\é', max_size=8)
SCALARS |= st.floats(allow_nan=False, allow_infinity=False)


@given(st.dictionaries(st.sampled_from(["lr", "hidden"]), SCALARS | st.lists(SCALARS, max_size=3)))
def test_what_is_printed_can_be_typed_again(params):
    assert parse_call(as_call("online-ewc", params)) == ("online-ewc", params)


@pytest.mark.parametrize(
    "text", ["ewc(1)", "ewc(lr=1", "ewc(lr=abs(1))", "ewc(lr=1, lr=2)", "ewc(**{})", "ewc()()"]
)
def test_anything_but_named_literals_is_refused(text):
    with pytest.raises(ConfigurationError, match="Cannot read"):
        parse_call(text)


def test_numpy_values_and_tuples_become_plain_and_objects_are_refused():
    method = Method("ewc", lr=np.float32(0.5), hidden=(np.int64(3),))
    assert method.label == "ewc(lr=0.5, hidden=[3])"
    for value in (object(), float("nan")):
        with pytest.raises(ConfigurationError, match="lr must be"):
            Method("ewc", lr=value)

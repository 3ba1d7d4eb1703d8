import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxzeta as jz


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ([[1, 2], [3, -1], [np.nan, 0]],),
            "row 1: the count of outcome 1 is -1.0, which is negative",
        ),
        (([[[1, 2]], [[np.inf, 0]]],), r"row \(1, 0\): .* not finite"),
        (([1, 0.5],), "only zeta_between"),
        (([[1, 2], [1, 2]], [0, 2]), "row 1: outcome 2 is out of range"),
        (([[1, 2]], [[0, 0]]), "row 0: outcome 0 is in the window more often"),
        (([[1, 2], [1, 2]], None, [[1, 1], [1, -2]]), "row 1: the prior of outcome 1"),
    ],
)
def test_the_first_bad_row_is_named_with_its_cause(arguments, message):
    with pytest.raises(jz.BadRowError, match=message):
        jz.check(*arguments)


@settings(max_examples=200)
@given(*[st.lists(st.integers(-1, 3), min_size=3, max_size=3)] * 3)
def test_check_raises_exactly_where_zeta_is_nan(counts, window, prior):
    try:
        jz.check(counts, window, prior)
        raised = False
    except jz.BadRowError:
        raised = True
    assert raised == np.isnan(jz.window_zeta(counts, window, prior))

import pytest

from qajax.studies.plots import confidence_plots

ORANGE = b"#d55e00"


@pytest.mark.parametrize("unfinished", [[], [[]]])
def test_a_variant_keeps_its_colour_after_one_with_nothing_to_draw(unfinished):
    lines = {"first": unfinished, "second": [[(0.2, 0.1), (0.8, 0.9)]]}
    assert [ORANGE in plot.svg for plot in confidence_plots(lines, lines, "")] == [True, True]

import re

import required_samples


def test_the_median_estimate_is_within_a_factor_of_two(capsys):
    required_samples.main(["--distributions", "1", "--rows", "20"])
    medians = list(map(float, re.findall(r"\| ([\d.]+) \(", capsys.readouterr().out)))
    assert len(medians) == 24
    assert all(0.5 < median < 2 for median in medians)

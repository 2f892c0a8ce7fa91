import re

import pytest

from ml.traces.notices import describe_epsilon


@pytest.mark.parametrize(
    ("epsilon", "pattern"),
    [
        (1, "a strong guarantee.* up to 73.2% of the time.* up to 2.7% sure.$"),
        (3, "a moderate guarantee.* up to 95.3% of the time.* up to 16.9% sure.$"),
        (5, "a weak guarantee.* up to 60% sure. Do not rely on it alone"),
        (17, "next to no guarantee.* more than 99.9% sure. Do not rely on it alone"),
    ],
)
def test_describe_epsilon_gives_the_grade_and_the_attackers_bounds(epsilon, pattern):
    assert re.search(pattern, describe_epsilon(epsilon))

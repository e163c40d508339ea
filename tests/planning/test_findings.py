"""What `benchmarks/fuzz.py` has found. Nothing but a refusal may come out of a reader."""

import pytest
from support import Guided

from vllm_guided_plugin import ConstraintError

FINDINGS = [
    ("structural_tag", {"format": {"type": "repeat", "content": {"type": "any_text"}, "min": False, "max": True}}),
]


@pytest.mark.parametrize(("kind", "constraint"), FINDINGS)
def test_it_is_refused(kind, constraint):
    with pytest.raises(ConstraintError):
        Guided(kind, constraint)

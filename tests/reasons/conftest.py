import json

import pytest


@pytest.fixture(scope="session")
def reference(shared):
    return json.loads((shared / "reference" / "reasons.json").read_text())

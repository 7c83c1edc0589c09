"""Every model kind, as a function from the contract table to a fit whose formula reads `x`."""

import importlib
from pathlib import Path

KINDS = {
    name: kind
    for path in sorted(Path(__file__).parent.glob("kinds_*.py"))
    for name, kind in importlib.import_module(f"tests.contract.{path.stem}").KINDS.items()
}

"""The only outcomes allowed: a result or a StatregError, and no warning but ours."""

import traceback
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import statreg as sr

PACKAGE = str(Path(sr.__file__).parent)


@dataclass
class Judge:
    """`faults` pairs the place of each fault with the call that met it."""

    faults: list = field(default_factory=list)
    refusals: list = field(default_factory=list)
    results: int = 0
    doing: str = ""

    def __call__(self, label, call, /, *args, **options):
        """The call's result, or None if it had none."""
        self.doing, result = label, None
        with warnings.catch_warnings(action="always"):
            warnings.showwarning = self._on_warning
            try:
                result = call(*args, **options)
                self.results += 1
            except sr.StatregError as error:
                self.refusals.append((error, label))
                if len(str(error).split()) < 3:
                    self.faults.append((f"{place(traceback.extract_tb(error.__traceback__))} no cause: {error}", label))
            except Exception as error:
                where = place(traceback.extract_tb(error.__traceback__))
                self.faults.append((f"{where} {type(error).__name__}", f"{label}: {str(error)[:120]}"))
        return result

    def _on_warning(self, message, category, *details):
        if not issubclass(category, sr.StatregWarning):
            where = place(traceback.extract_stack())
            self.faults.append((f"{where} {category.__name__}", f"{self.doing}: {str(message)[:120]}"))


def place(stack):
    """The innermost line of statreg's own."""
    ours = [frame for frame in stack if frame.filename.startswith(PACKAGE)] or [stack[-1]]
    return f"{ours[-1].filename.removeprefix(PACKAGE + '/')}:{ours[-1].lineno}"

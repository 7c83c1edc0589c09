"""The bundled data sets."""

from pathlib import Path

import pandas as pd

from statreg.core.errors import OptionError, did_you_mean, listing
from statreg.core.options import public
from statreg.io.read import read


def dataset_paths() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel carries the folder inside the package; a checkout has it alongside.
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return {path.name.partition(".")[0]: path for path in sorted(folder.glob("*.csv*"))}


@public
def dataset(name: str) -> pd.DataFrame:
    """A bundled data set. `data/README.md` gives each one's source and licence."""
    paths = dataset_paths()
    if not isinstance(name, str) or name not in paths:
        raise OptionError(
            f"There is no data set {name!r}.{did_you_mean(str(name), paths)} There are {listing(paths, 40)}."
        )
    frame = read(paths[name])
    # The header is ours, so a formula must spell its names exactly.
    frame.attrs.clear()
    return frame

"""Data files and saved models, damaged at random."""

import gzip
import io
import json
import zipfile
from functools import cache
from pathlib import Path

import statreg as sr
from tests.contract.kinds import KINDS
from tests.stress.calls import ODD_VALUES, contract_fit, spoil
from tests.stress.frames import clean_frame

CELLS = [
    *(
        "",
        "1",
        "-2.5",
        "1,5",
        "1.234,5",
        "1e999",
        "9" * 30,
        "007",
        "12%",
        "$3",
        "(4)",
        "NA",
        "?",
        "-",
        "TRUE",
        "f",
        "a",
    ),
    *("é", '"', '"a,b"', '"a\nb"', " ", "\0", "2020-01-31", "31/01/2020", "1/2/03", "2020-13-45", "0001-01-01", "x"),
    *("9999-12-31 23:59", "2020-01-01T10:00+02:00", "3 Mar 2020", "12:30", "Total", "#DIV/0!", "\ufeff", "٣", "²"),
]
JSON_VALUES = [None, True, 0, -1, 10**9, 10**30, 1e308, "", "x", [], [0], {}, {"float": "nan"}, {"array": "0.npy"}]


@cache
def data_files():
    """A sound file of each format, by its ending."""
    frame = clean_frame().head(8).reset_index(drop=True)
    files = {".csv": frame.to_csv().encode(), ".jsonl": frame.to_json(orient="records", lines=True).encode()}
    files |= {".json": frame.to_json(orient="records").encode(), ".csv.gz": gzip.compress(files[".csv"], mtime=0)}
    writers = {".parquet": frame.to_parquet, ".feather": frame.to_feather, ".xlsx": frame.to_excel}
    for ending, write in writers.items():
        write(stream := io.BytesIO())
        files[ending] = stream.getvalue()
    return files | {
        path.suffix: path.read_bytes() for path in sorted((Path(__file__).parents[1] / "io/files").iterdir())
    }


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, size = rng.randrange(len(content) + 1), rng.choice([1, 1, 1, 2, 4, 30])
        change = rng.choice([rng.randbytes(size), b"\xff" * size, bytes(size), b"", content[at : at + size] * 2])
        content[at : at + size] = change
    return bytes(content[: rng.randrange(len(content) + 1)] if rng.random() < 0.1 else content)


def random_text(rng):
    columns = [rng.choices(CELLS, k=rng.randint(1, 3)) for _ in range(rng.randint(1, 4))]
    rows = [[rng.choice(cells) for cells in columns] for _ in range(rng.randint(0, 6))]
    if rng.random() < 0.8:
        rows.insert(0, list("wxyz"[: len(columns)]))
    separator, end = rng.choice(",,;\t| "), rng.choice(["\n", "\r\n", "\r"])
    text = end.join(separator.join(row[: rng.choice([9] * 12 + [0, 1])]) for row in rows)
    return text.encode(rng.choice(["utf-8", "utf-8", "utf-16", "cp1252"]), errors="replace")


def read_case(rng, judge, folder):
    ending = rng.choice([*data_files(), *[".txt"] * 8])
    content = random_text(rng) if ending == ".txt" else damaged(rng, data_files()[ending])
    path = folder / f"data{ending}"
    path.write_bytes(content)
    arguments, options, note = spoil(rng, sr.read, [path], {}) if rng.random() < 0.2 else ([path], {}, "")
    label = f"{ending}{note} {content if ending == '.txt' else ''}"
    frame = judge(label, sr.read, *arguments, **options)
    if frame is not None and rng.random() < 0.3:
        judge(f"{label} -> describe", sr.describe, frame)


def with_changed_document(rng, content):
    """A sound container whose JSON has one value changed, as a checksum would not notice."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    parent = document = json.loads(members["model.json"])
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key]) or rng.random() < 0.1:
            break
        parent = parent[key]
    parent[key] = rng.choice(JSON_VALUES)
    members["model.json"] = json.dumps(document).encode()
    if rng.random() < 0.3:
        name = rng.choice(list(members))
        members[name] = damaged(rng, members[name])
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return stream.getvalue()


def load_case(rng, judge, folder):
    kind, path = rng.choice(list(KINDS)), folder / "model"
    if (fit := judge(kind, contract_fit, kind)) is None:
        return
    path.unlink(missing_ok=True)
    judge(f"saving {kind}", fit.save, path, rows=rng.random() < 0.3)
    if path.exists():
        path.write_bytes(rng.choice([damaged, with_changed_document])(rng, path.read_bytes()))
        judge(f"loading {kind}", sr.load, path if rng.random() < 0.95 else rng.choice(ODD_VALUES))

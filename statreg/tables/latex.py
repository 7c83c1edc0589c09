"""Tables in booktabs' style, which pdfLaTeX compiles with no font package."""

import re
import unicodedata

from statreg.core.errors import OptionError
from statreg.tables.table import Facts, Summary, Table
from statreg.tables.text import printable

# A float cannot break across pages.
MOST_FLOAT_ROWS = 45
# The type for a table wider than so many characters.
_SIZES = ((160, "tiny"), (120, "scriptsize"), (90, "footnotesize"))

_TEXT_COMMANDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_TEXT_COMMANDS |= {"`": "asciigrave", "'": "quotesingle"}
_MATHS = {"−": "-", "≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "∞": r"\infty", "√": r"\surd"}
_MATHS |= {"\N{GREEK SMALL LETTER FINAL SIGMA}": r"\varsigma", "\N{GREEK SMALL LETTER OMICRON}": "o"}
_MATHS |= {chr(0x2080 + digit): f"_{digit}" for digit in range(10)}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi"
_GREEK_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
for _name in f"{_GREEK} omega {_GREEK_CAPITALS}".split():
    _case = "SMALL" if _name.islower() else "CAPITAL"
    _MATHS[unicodedata.lookup(f"GREEK {_case} LETTER {_name.upper().replace('LAMBDA', 'LAMDA')}")] = "\\" + _name

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: rf"\text{name}{{}}" for character, name in _TEXT_COMMANDS.items()}
    | {character: f"${command}$" for character, command in _MATHS.items()}
    # The default font encoding has a straight double quote in its typewriter face alone.
    | {'"': r"\texttt{\char34}"}
)
_LIGATURE = re.compile(r"([-,])(?=\1)")
_MINUS = re.compile(r"(?<![\w}-])-(?=\d|Inf)")
_STARS = re.compile(r"\*+$")
_PREAMBLE = "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n\\usepackage{booktabs,longtable}"


def escape(text: str) -> str:
    return _LIGATURE.sub(r"\1{}", unicodedata.normalize("NFC", printable(text)).translate(_ESCAPES))


def table_latex(table: Table, label: str | None = None) -> str:
    sides = table.sides

    def row(cells: tuple[str, ...], i: int = -1) -> str:
        shown = [escape(c) if side == "left" or i < 0 else _figure(c) for side, c in zip(sides, cells, strict=True)]
        # After \\ or a rule, a bracket or a star would be read as its argument.
        lead = r"\quad " if i in table.indented else "{}" if "".join(shown[:1]).lstrip().startswith(("[", "*")) else ""
        return "\\midrule\n" * (i in table.rules) + lead + " & ".join(shown) + r" \\"

    columns = "".join(side[0] for side in sides)
    head = [r"\toprule", row(table.header), r"\midrule"]
    body = [*(row(cells, i) for i, cells in enumerate(table.rows)), r"\bottomrule"]
    caption = [rf"\caption{{{escape(table.title)}}}" + (rf"\label{{{label}}}" if label else "")]
    caption = caption if table.title or label else []
    notes = [rf"\par\smallskip{{\footnotesize {escape(' '.join(table.notes))}\par}}"] if table.notes else []
    width = sum(2 + max(map(len, column)) for column in zip(table.header, *table.rows, strict=True))
    smaller = [rf"\{size}\setlength{{\tabcolsep}}{{4pt}}" for least, size in _SIZES if width > least][:1]
    if len(table.rows) > MOST_FLOAT_ROWS:
        first = [*(line + r" \\" for line in caption), *head, r"\endfirsthead", *head, r"\endhead"]
        long = [rf"\begin{{longtable}}{{{columns}}}", *first, *body, r"\end{longtable}"]
        return "\n".join([r"\begingroup", *smaller, *long, r"\endgroup", *notes])
    tabular = [rf"\begin{{tabular}}{{{columns}}}", *head, *body, r"\end{tabular}"]
    spaced = [*caption, r"\smallskip"] if caption else []
    return "\n".join([r"\begin{table}[!htbp]", r"\centering", *spaced, *smaller, *tabular, *notes, r"\end{table}"])


def summary_latex(summary: Summary, label: str | None = None, standalone: bool = False) -> str:
    if label is not None and not re.fullmatch(r"[A-Za-z0-9:._-]+", str(label)):
        raise OptionError(f'label may hold letters, digits and ":._-", as in "tab:models"; not {label!r}.')

    def facts(pairs: Facts) -> str:
        return "\n".join(rf"\noindent\textbf{{{escape(name)}:}} {escape(text)}\par" for name, text in pairs)

    heading = summary.title and rf"\subsection*{{{escape(summary.title)}}}"
    tables = (table_latex(table, None if i else label) for i, table in enumerate(summary.tables))
    text = "\n\n".join(filter(None, [heading, facts(summary.above), *tables, facts(summary.closing)]))
    return f"{_PREAMBLE}\n\\begin{{document}}\n{text}\n\\end{{document}}" if standalone else text


def _figure(cell: str) -> str:
    """True minus signs, and stars that take no width, so that the digits stay in line."""
    return _STARS.sub(r"\\rlap{$^{\g<0>}$}", _MINUS.sub("$-$", escape(cell)))

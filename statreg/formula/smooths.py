"""A learnt smooth, and the encoder that adds smooths to a parametric design."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, product
from statreg.core.design import Block, Design
from statreg.core.errors import DataError, DataWarning, FormulaError, counted, listing, warn
from statreg.core.pieces import POWERS, PieceBlock, Pieces, tensor_block
from statreg.formula import smooth_bases as bases
from statreg.formula.coding import Coding, FactorCoding
from statreg.formula.columns import as_factor
from statreg.formula.encoder import Encoder, NewRows, with_levels
from statreg.formula.functions.splines import centring
from statreg.formula.smooth_terms import MAX_SMOOTH_COLUMNS, MAX_TENSOR_ELEMENTS, SmoothTerm
from statreg.formula.syntax import Node
from statreg.formula.values import Column, Dates, Factor, Matrix, as_numbers

# A basis on the rows at hand, and how to make it from other rows' variables, give its means over all rows.
ColumnMeans = Callable[[PieceBlock, Callable[[Mapping[str, Column]], PieceBlock]], Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class Smooth:
    """A term's basis is the product of its `margins`, a `surface` or the cells of a random effect, times `centring`.

    A factor `by` repeats it for each of `levels`. In the coordinates of `rotation`, each row of `penalties` is the
    diagonal of a penalty. `ranges` holds the least and greatest value of each variable.
    """

    term: SmoothTerm
    penalties: Array
    margins: tuple[Pieces, ...] = ()
    surface: bases.ThinPlate | None = None
    centring: Array | None = None
    rotation: Array | None = None
    levels: tuple[str, ...] | None = None
    ranges: tuple[tuple[float, float], ...] = ()
    dated: tuple[bool, ...] = ()

    @property
    def width(self) -> int:
        """Of one curve or surface."""
        return int(self.penalties.shape[1])

    @property
    def labels(self) -> list[str]:
        stem = self.term.label if self.term.by is None else f"{self.term.label}:{self.term.by.label}"
        return [stem] if self.levels is None else [f"{stem}[{level}]" for level in self.levels]

    def basis(self, columns: list[Array]) -> PieceBlock:
        """Before centring and `by`."""
        if self.surface is not None:
            return PieceBlock.from_matrix(self.surface(np.column_stack(columns)))
        return tensor_block(self.margins, columns)

    def at(self, columns: list[Array]) -> Array:
        """The columns of one curve or surface at these points."""
        matrix = self.basis(columns).expanded(slice(None))
        return matrix if self.centring is None else matrix @ self.centring

    def block(self, values: Mapping[str, Column], basis: Block | None = None) -> Block:
        """All the term's columns. Factors must have the learnt levels."""
        columns = [values[node.text] for node in self.term.variables]
        if basis is None:
            basis = _random_block(columns) if self.term.random else self.basis([as_numbers(x).ravel() for x in columns])
        assert basis.codes is not None and basis.coding is not None
        codes, cells, scale = basis.codes, basis.cells, basis.values
        coding = basis.coding if self.centring is None else basis.coding @ self.centring
        if self.term.by is not None and self.levels is None:
            scale = product(scale, as_numbers(values[self.term.by.text]).ravel())
        elif self.term.by is not None and self.levels is not None:
            factor = as_factor(values[self.term.by.text])
            chosen = np.array([factor.levels.index(level) for level in self.levels])
            if coding.ndim == 1:
                coding = (chosen[:, None] * cells + coding).ravel()
            elif self.surface is not None:
                by_level = (factor.codes[:, None] == chosen)[:, :, None] * coding[:, None]
                return PieceBlock.from_matrix(by_level.reshape(cells, len(chosen) * self.width))
            else:
                coding = np.kron(np.eye(len(factor.levels))[:, chosen], coding)
            codes, cells = factor.codes.astype(np.int32) * cells + codes, cells * len(factor.levels)
        return replace(
            basis, columns=np.arange(coding.shape[-1]), values=scale, codes=codes, cells=cells, coding=coding
        )


def _random_block(columns: list[Column]) -> Block:
    """An effect for each combination of the factors' levels, times the numeric variables."""
    codes, cells = np.zeros(1, dtype=np.int32), 1
    for factor in (column for column in columns if isinstance(column, Factor)):
        codes, cells = codes + factor.codes.astype(np.int32) * cells, cells * len(factor.levels)
    slopes = product(*(as_numbers(column).ravel() for column in columns if not isinstance(column, Factor)))
    return Block(np.arange(cells), slopes, codes, cells, np.arange(cells))


@dataclass(frozen=True, eq=False)
class Curve:
    """One curve, surface or set of random effects: a smooth, or one level of its `by` factor."""

    label: str
    smooth: Smooth
    level: str | None
    columns: slice


@dataclass(frozen=True, eq=False)
class AdditiveEncoder(Encoder):
    """The columns of `parametric`, and then those of each smooth."""

    parametric: Encoder
    smooths: tuple[Smooth, ...]

    @cached_property
    def curves(self) -> tuple[Curve, ...]:
        curves: list[Curve] = []
        start = len(self.parametric.names)
        for smooth in self.smooths:
            for label, level in zip(smooth.labels, smooth.levels or [None], strict=True):
                repeats = sum(label in (curve.label, curve.label.rpartition(" #")[0]) for curve in curves)
                shown = f"{label} #{repeats + 1}" if repeats else label
                curves.append(Curve(shown, smooth, level, slice(start, start + smooth.width)))
                start += smooth.width
        return tuple(curves)

    @cached_property
    def names(self) -> tuple[str, ...]:
        added = (f"{curve.label}[{j + 1}]" for curve in self.curves for j in range(curve.smooth.width))
        return (*self.parametric.names, *added)

    @cached_property
    def term_columns(self) -> dict[str, tuple[int, ...]]:
        columns = dict(self.parametric.term_columns)
        for curve in self.curves:
            label = curve.smooth.term.call.label
            columns[label] = (*columns.get(label, ()), *range(curve.columns.start, curve.columns.stop))
        return columns

    def design(self, values: Mapping[str, Column], rows: int, noise: Mapping[str, float] | None = None) -> Design:
        return joined(self.parametric.design(values, rows, noise), [smooth.block(values) for smooth in self.smooths])

    def encode(self, data: pd.DataFrame, *, lenient: bool = False) -> NewRows:
        """A new level of a random effect gets that effect's mean, which is zero."""
        random = [smooth.term.variables if smooth.term.random else () for smooth in self.smooths]
        if not any(random):
            return super().encode(data, lenient=lenient)
        rows = super().encode(data, lenient=True)
        needed, known = {*self.parametric.terms.variables, *(smooth.term.by for smooth in self.smooths)}, {}
        for node in self.terms.variables:
            if isinstance(coding := self.codings[node.text], FactorCoding):
                found = rows.scope.factor(node)
                codes = with_levels(node, found, coding.levels, lenient=lenient or node not in needed).codes
                if (new := (codes < 0) & (found.codes >= 0)).any():
                    known[node] = 1.0 - new
        if known and not lenient:
            warn(f"New levels of {listing(node.label for node in known)} get a random effect of zero.", DataWarning)
        blocks = list(rows.design.blocks)
        for i, variables in enumerate(random, len(blocks) - len(random)):
            blocks[i] = replace(blocks[i], values=product(blocks[i].values, *map(known.get, variables)))
        return replace(rows, design=replace(rows.design, blocks=tuple(blocks)))


def joined(design: Design, blocks: Sequence[Block]) -> Design:
    return functools.reduce(Design.join, (Design(design.rows, (block,)) for block in blocks), design)


@dataclass(frozen=True, eq=False)
class SmoothLearner:
    """Learns smooths from the rows used. `knots` are the user's, by variable; `select` penalises free functions too."""

    values: Mapping[str, Column]
    codings: Mapping[str, Coding]
    column_means: ColumnMeans
    knots: Mapping[str, Array]
    select: bool = False

    def learn(self, term: SmoothTerm) -> tuple[Smooth, Block]:
        """The smooth, and its columns on these rows."""
        try:
            levels = self._levels(term)
            smooth, basis = (self._random(term, levels), None) if term.random else self._penalised(term, levels)
        except (FormulaError, DataError) as error:
            raise type(error)(f"In {term.call.text}: {error}") from None
        if term.fixed:
            smooth = replace(smooth, penalties=smooth.penalties[:0])
        elif self.select and (free := ~smooth.penalties.any(axis=0)).any():
            smooth = replace(smooth, penalties=np.vstack([smooth.penalties, free]))
        return smooth, smooth.block(self.values, basis)

    def _levels(self, term: SmoothTerm) -> tuple[str, ...] | None:
        for node in (*term.variables, *([] if term.by is None else [term.by])):
            if isinstance(column := self.values[node.text], Matrix) and len(column.suffixes) > 1:
                raise FormulaError(f"'{node.label}' must be one column, not {len(column.suffixes)}.")
        if term.by is None or not isinstance(coding := self.codings[term.by.text], FactorCoding):
            return None
        # As in mgcv, an ordered factor's smooths are departures from its first level.
        return coding.levels[1:] if as_factor(self.values[term.by.text]).kind == "ordered" else coding.levels

    def _random(self, term: SmoothTerm, levels: tuple[str, ...] | None) -> Smooth:
        factors = [coding for node in term.variables if isinstance(coding := self.codings[node.text], FactorCoding)]
        if not factors:
            raise DataError(
                f"a random effect needs groups. If the numbers are labels, write factor({term.variables[-1]})."
            )
        width = math.prod(len(coding.levels) for coding in factors)
        refuse_too_wide(width * len(levels or [None]))
        return Smooth(term=term, penalties=np.ones((1, width)), levels=levels)

    def _penalised(self, term: SmoothTerm, levels: tuple[str, ...] | None) -> tuple[Smooth, PieceBlock]:
        columns, copies = list(self._numbers(term)), len(levels or [None])
        smooth = Smooth(
            term=term,
            penalties=np.empty((0, 0)),
            levels=levels,
            ranges=tuple((float(x.min()), float(x.max())) for x in columns),
            dated=tuple(isinstance(self.values[node.text], Dates) for node in term.variables),
        )
        if term.function == "s" and len(columns) > 1:
            free, points = bases.unpenalised_monomials(len(columns)), np.column_stack(columns)
            distinct = np.unique(points, axis=0)
            k = _size(term.sizes[0], 30 if len(columns) == 2 else 110, len(distinct), free + 1, "combinations")
            refuse_too_wide(k * copies)
            surface, penalty = bases.thin_plate(distinct, points.mean(axis=0), k)
            smooth, penalties, ranks = replace(smooth, surface=surface), [penalty], [k - free]
        else:
            margins = [self._margin(term, j, x, smooth.ranges[j]) for j, x in enumerate(columns)]
            widths = [margin.pieces.width for margin in margins]
            refuse_too_wide(math.prod(widths) * copies)
            if (
                copies**2 * math.prod(POWERS * len(m.pieces.cubics) * m.pieces.width for m in margins)
                > MAX_TENSOR_ELEMENTS
            ):
                raise FormulaError("the basis is too large. Lower k.")
            penalties = [
                np.kron(np.kron(np.eye(math.prod(widths[:j])), margin.penalty), np.eye(math.prod(widths[j + 1 :])))
                for j, margin in enumerate(margins)
            ]
            ranks = [math.prod(widths) // width * (width - m.free) for m, width in zip(margins, widths, strict=True)]
            smooth, free = replace(smooth, margins=tuple(m.pieces for m in margins)), math.prod(m.free for m in margins)
        basis = smooth.basis(columns)
        varying_by = term.by is not None and levels is None and np.ptp(as_numbers(self.values[term.by.text])) > 0
        if term.function != "ti" and not varying_by:
            centred = centring(self.column_means(basis, functools.partial(_basis_of, smooth.basis, term.variables)))
            smooth, free = replace(smooth, centring=centred), free - 1
            penalties = [centred.T @ penalty @ centred for penalty in penalties]
        rotation, diagonals = bases.diagonalised(penalties, ranks, free)
        return replace(smooth, rotation=rotation, penalties=diagonals), basis

    def _numbers(self, term: SmoothTerm) -> Iterator[Array]:
        for node in term.variables:
            if isinstance(column := self.values[node.text], Factor):
                raise DataError(
                    f"'{node.label}' holds categories such as {listing(column.levels, 3)}, and a curve needs numbers. "
                    'Use it as a plain term, as by=, or with bs="re".'
                )
            x = as_numbers(column).ravel()
            if len(set(x[:50].tolist())) < 3 and (count := len(pd.unique(x))) < 3:
                raise DataError(
                    f"'{node.label}' has {counted(count, 'distinct value')}, too few to smooth. Make it a plain term."
                )
            yield x

    def _margin(self, term: SmoothTerm, j: int, x: Array, span: tuple[float, float]) -> bases.Margin:
        basis, size, default = term.bases[j], term.sizes[j], 10 if term.function == "s" else 5
        given = self.knots.get(term.variables[j].label)
        if given is not None and (basis == "tp" or (basis == "ps" and len(given) > 2)):
            raise FormulaError(
                'knots are the two ends of the range or, for bs="cr" and "cc", every knot; "tp" takes none.'
            )
        if given is not None and len(given) == 2 and not given[0] <= span[0] <= span[1] <= given[1]:
            raise DataError(f"the two knots must enclose the data, which runs from {span[0]:g} to {span[1]:g}.")
        if basis == "ps":
            low, high = span if given is None else given
            margin = bases.p_spline(low, high, size or default, term.orders[0] + 1, term.orders[1])
            _warn_if_bunched(term, x, margin.pieces)
        elif given is not None and len(given) > 2:
            if size not in (None, len(given)):
                raise FormulaError(f"k is {size}, but {len(given)} knots were given.")
            margin = bases.cubic_spline(given, cyclic=basis == "cc")
        else:
            distinct = np.unique(x if given is None else np.append(x, given))
            k = _size(size, default, len(distinct), 4 if basis == "cc" else 3, f"values of '{term.variables[j].label}'")
            if basis == "tp":
                margin = bases.thin_plate_curve(distinct, float(x.mean()), k)
            else:
                places = np.linspace(0, len(distinct) - 1, k)
                margin = bases.cubic_spline(np.interp(places, np.arange(len(distinct)), distinct), cyclic=basis == "cc")
        if term.function == "ti":
            own = functools.partial(tensor_block, (margin.pieces,))
            means = self.column_means(own([x]), functools.partial(_basis_of, own, term.variables[j : j + 1]))
            margin = margin.combined(centring(means), margin.free - 1)
        if term.function != "s" and basis in ("ps", "tp"):
            # With coefficients that are values on an even grid, a penalty averages over the other margins (Wood 2006).
            margin = margin.combined(np.linalg.inv(margin.pieces(np.linspace(*span, margin.pieces.width))), margin.free)
        return margin


def _basis_of(
    basis: Callable[[list[Array]], PieceBlock], nodes: Sequence[Node], values: Mapping[str, Column]
) -> PieceBlock:
    return basis([as_numbers(values[node.text]).ravel() for node in nodes])


def _warn_if_bunched(term: SmoothTerm, x: Array, pieces: Pieces) -> None:
    """Even knots are wasted on a long tail, and leave the bulk of the data a single cubic."""
    sample = np.unique(x[:: 1 + len(x) // 2000])
    if len(pieces.breaks) > 7 and len(sample) > 20 and np.bincount(pieces.locate(sample)[0]).max() > 0.9 * len(sample):
        warn(
            f"Nearly all the values in {term.label} fall between two of its evenly spaced knots, so the curve can "
            'hardly bend where the data is. Look for outliers, take logs, or use bs="cr".',
            DataWarning,
        )


def _size(asked: int | None, default: int, distinct: int, least: int, what: str) -> int:
    """A default gives way to few distinct values; a size that was asked for does not."""
    if distinct < least:
        raise DataError(f"there are only {distinct} distinct {what}, and this basis needs {least}.")
    if asked is not None and not least <= asked <= distinct:
        raise DataError(f"k must be from {least} to the number of distinct {what}, which is {distinct:,}.")
    return asked or min(default, distinct)


def refuse_too_wide(width: int) -> None:
    if width > MAX_SMOOTH_COLUMNS:
        raise FormulaError(
            f"{width:,} coefficients are past an additive model's limit of {MAX_SMOOTH_COLUMNS:,}. Lower k; for many "
            "random effects, use sr.lmer."
        )

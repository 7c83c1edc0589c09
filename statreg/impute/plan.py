"""Decide, once for all chains, which columns are imputed, by what method and from which predictors."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, FormulaError, OptionError, counted, listing, recording
from statreg.formula.encoder import Encoder
from statreg.formula.model_frame import model_frame, term_variables
from statreg.formula.scope import Memory, Scope
from statreg.formula.syntax import Call, Literal, Name, Node
from statreg.formula.terms import Terms, expand, parse_formula
from statreg.impute.compatible import CompatibleStep, Outcome
from statreg.impute.derived import Recoding, Relation, Rule, ancestors, derive, linear_relations, recodings
from statreg.impute.methods import CATEGORICAL, Step
from statreg.impute.options import Imputer
from statreg.impute.regressions import factor_gram
from statreg.impute.screening import most_predictors, strongest
from statreg.impute.state import Layout, State
from statreg.impute.variables import MOST_IMPUTED_LEVELS, Variable
from statreg.io.frames import visible_columns

MOST_PREDICTORS = 5000
SMOOTHS = {"s", "te", "ti"}
# Under `model`, a number with no more values than this is drawn from among them.
FEW_VALUES = 10

Event = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Plan:
    """`constants` are columns of one value, which fills their gaps. Each event names a column and what befell it."""

    rows: int
    layout: Layout
    steps: list[Step]
    rules: list[Rule | Recoding]
    relations: list[Relation]
    constants: list[Variable]
    outcome: Outcome | None
    events: list[Event]

    def start(self, values: Mapping[str, Array], rows: int, rng: np.random.Generator) -> State:
        """These rows with what can be deduced, and then an observed value at random in each gap."""
        known = dict(values)
        for relation in self.relations * 2:
            relation.deduce(known)
        state = State(self.layout, known, rows)
        for step in self.steps:
            variable, gaps = step.variable, np.flatnonzero(np.isnan(known[step.variable.name]))
            lent = variable.values[variable.observed]
            state.set(variable.name, gaps, rng.choice(lent[step.within_bounds(lent)], len(gaps)))
        self.follow(state, self.layout.variables)
        return state

    def follow(self, state: State, changed: Collection[str]) -> None:
        """Bring the derived columns into line."""
        changed = set(changed)
        for rule in self.rules:
            if changed.intersection(rule.sources):
                gaps = np.flatnonzero(np.isnan(state.given[rule.name]))
                state.set(rule.name, gaps, rule.evaluate(state, state.values)[gaps])
                changed.add(rule.name)

    @property
    def given(self) -> dict[str, Array]:
        return {name: variable.values for name, variable in self.layout.variables.items()}


def indicator_name(column: str) -> str:
    return f"{column}_missing"


def with_added_columns(frame: pd.DataFrame, imputer: Imputer, memory: Memory) -> tuple[pd.DataFrame, list[Rule]]:
    """The missing indicators and the derived columns. An indicator that is there already stays."""
    absent = [
        name for name in imputer.indicators if name in frame.columns and indicator_name(name) not in frame.columns
    ]
    return derive(
        frame.assign(**{indicator_name(name): frame[name].isna() for name in absent}), imputer.derived, memory
    )


def make_plan(frame: pd.DataFrame, imputer: Imputer, rules: list[Rule], targets: Collection[str] | None = None) -> Plan:
    """`targets` are the columns that need a model; by default, those with gaps."""
    events: list[Event] = []
    model = None if imputer.model is None else model_terms(imputer.model, frame)
    formulas = {name: own_terms(name, text, frame) for name, text in imputer.formulas.items()}
    needed = {name for rule in rules for name in (rule.name, *rule.sources)}
    for terms in [*formulas.values(), *([model] if model else [])]:
        needed |= _columns_read(terms, frame)
    variables, constants = _usable_variables(frame, imputer, needed, events)
    if targets is None:
        targets = {name for name, variable in variables.items() if len(variable.missing)}
    free = {name: v for name, v in variables.items() if name not in imputer.derived}
    relations = linear_relations(free, set(targets) - needed - set(imputer.methods))
    events += [(r.name, f"collinear with {listing(r.weights)}, so computed from them") for r in relations]
    related = {name for relation in relations for name in (relation.name, *relation.weights)}
    copies = recodings([v for name, v in free.items() if name in targets], needed | related | set(imputer.methods))
    events += [(copy.name, f"determined by {listing(copy.sources)}, so computed from it") for copy in copies]
    passive: list[Rule | Recoding] = [*(relation.rule for relation in relations), *copies, *rules]
    layout = Layout(variables)
    if layout.width > MOST_PREDICTORS:
        raise DataError(
            f"The table makes {layout.width:,} predictors, past the limit of {MOST_PREDICTORS:,}. Pass fewer columns."
        )
    computed, nothing = ancestors(passive), np.arange(0)
    steps = [
        Step(
            v,
            _method(v, imputer),
            nothing,
            None,
            _bounds(v, imputer),
            imputer.donors,
            [c for c in copies if name in c.sources],
        )
        for name, v in variables.items()
        if name in targets and name not in computed
    ]
    plan = Plan(len(frame), layout, steps, passive, relations, constants, None, events)
    state = plan.start(plan.given, plan.rows, np.random.default_rng(0))
    outcome = None
    if model is not None:
        assert model.response is not None
        sides = [_columns_read(Terms(model.response, ()), frame), _columns_read(replace(model, response=None), frame)]
        traced = [frozenset(side.union(*(computed.get(name, ()) for name in side))) for side in sides]
        with recording(quiet=True):
            outcome = Outcome.of(imputer, model, state, traced, rules)
    chooser = _Chooser(state, imputer, computed, outcome, events, _distinct_predictors(state, targets, events))
    return replace(plan, outcome=outcome, steps=[chooser.complete(s, formulas.get(s.variable.name)) for s in steps])


def model_terms(model: str, frame: pd.DataFrame) -> Terms:
    formula = parse_formula(model)
    if len(formula.parts) > 1:
        raise FormulaError("model= takes a formula for lm or glm, with no part after '|'.")
    terms = expand(formula, visible_columns(frame))
    if any(isinstance(node, Call) and node.function in SMOOTHS for node in terms.variables):
        terms = expand(parse_formula(with_splines(terms)))
    return replace(terms, removed=())


def with_splines(terms: Terms) -> str:
    """The formula, with natural splines in place of a GAM's smooths."""

    def spelt(node: Node) -> str:
        if not isinstance(node, Call) or node.function not in SMOOTHS:
            return node.text
        options = dict(zip(node.keywords, node.children, strict=True))
        inputs = [child.text for key, child in zip(node.keywords, node.children, strict=True) if key is None]
        curve = "factor({})" if options.get("bs") == Literal("re") else "ns({}, 6)" if len(inputs) == 1 else "ns({}, 3)"
        parts = [*map(curve.format, inputs), *([options["by"].text] if "by" in options else [])]
        return parts[0] if len(parts) == 1 else f"({' * '.join(parts)})"

    right = dict.fromkeys([*(":".join(map(spelt, term)) for term in terms.terms), *map(str, terms.offsets)])
    return f"{terms.response} ~ {' + '.join(right) or 1}"


def own_terms(name: str, text: str, frame: pd.DataFrame) -> Terms:
    """A column's own formula: "a + b", "~ a + b" or "name ~ a + b"."""
    formula = parse_formula(text if "~" in text else f"~ {text}", needs_response=False)
    if formula.response not in (None, Name(name)) or len(formula.parts) > 1:
        raise FormulaError(f'formulas[\'{name}\'] must read like "{Name(name).text} ~ a + b", or "a + b".')
    if name in formula.parts[0].names():
        raise FormulaError(f"formulas['{name}'] predicts '{name}' from itself.")
    terms = expand(replace(formula, response=Name(name)), visible_columns(frame))
    return replace(terms, response=None, removed=(), intercept=True)


def _columns_read(terms: Terms, frame: pd.DataFrame) -> set[str]:
    scope = Scope(frame.iloc[:0], Memory())
    for name in {name for node in term_variables(terms) for name in node.names()} - scope.column_names:
        scope.evaluate(Name(name))  # a constant such as pi, or else an error that suggests a column
    return {name for node in term_variables(terms) for name in scope.sources(node)}


def _usable_variables(
    frame: pd.DataFrame, imputer: Imputer, needed: Collection[str], events: list[Event]
) -> tuple[dict[str, Variable], list[Variable]]:
    variables, constants, scope = {}, [], Scope(frame, Memory())
    for name in visible_columns(frame):
        series = scope.series(name)
        gappy = bool(series.isna().any())
        reason: str | None = "excluded"
        if name not in imputer.exclude and not (gappy and imputer.methods.get(name) == "none"):
            try:
                variable = Variable.read(name, series)
            except DataError:
                reason = "of a type that no model takes"
            else:
                reason = variable.reason_to_set_aside()
                usable = (reason == "constant" and not gappy) or (reason == "an identifier" and not variable.levels)
                if reason is None or (name in needed and usable):
                    variables[name] = variable
                    continue
        if name in needed:
            raise DataError(f"'{name}' is {reason}, so model=, formulas= and derived= cannot use it.")
        if reason == "constant" and gappy:
            constants.append(variable)
        fate = "filled with its one value" if reason == "constant" else "left with its gaps"
        events.append((name, f"{reason}, so {fate if gappy else 'not a predictor'}"))
    return variables, constants


def _method(variable: Variable, imputer: Imputer) -> str:
    classes, ordered = len(variable.distinct), getattr(variable.column, "kind", "") == "ordered"
    suitable = {
        "pmm": not variable.levels or ordered or classes == 2,
        "normal": isinstance(variable.column, np.ndarray),
        "stochastic": isinstance(variable.column, np.ndarray),
        "logistic": classes == 2,
        "multinomial": classes <= MOST_IMPUTED_LEVELS,
        "ordinal": classes <= MOST_IMPUTED_LEVELS and (ordered or not variable.levels or classes == 2),
        "forest": True,
    }
    if (own := imputer.methods.get(variable.name, "none")) != "none":
        if not suitable[own]:
            kind = f"a factor of {counted(classes, 'level')}" if variable.levels else "a column of this type"
            choices = listing(name for name, suits in suitable.items() if suits)
            raise OptionError(f"method '{own}' does not suit '{variable.name}', {kind}. Use one of {choices}.")
        return own
    common = imputer.method
    if common is not None and suitable.get(common) and (variable.levels or common not in CATEGORICAL):
        return common
    return "logistic" if classes == 2 else "pmm" if not variable.levels else "ordinal" if ordered else "multinomial"


def _bounds(variable: Variable, imputer: Imputer) -> tuple[float, float]:
    if variable.name not in imputer.bounds:
        return -np.inf, np.inf
    low, high = imputer.bounds[variable.name]
    if not isinstance(variable.column, np.ndarray):
        raise OptionError(f"bounds apply to numbers, and '{variable.name}' holds none.")
    if not ((variable.distinct >= low) & (variable.distinct <= high)).any():
        raise OptionError(f"No observed value of '{variable.name}' lies within its bounds, {low:g} to {high:g}.")
    return low, high


def _distinct_predictors(state: State, targets: Collection[str], events: list[Event]) -> Array:
    """All but those of complete columns that repeat earlier ones."""
    layout = state.layout
    steady = layout.positions(
        name for name, v in layout.variables.items() if name not in targets and not len(v.missing)
    )
    if 2 * len(steady) > state.rows:
        return np.arange(layout.width)
    repeats = np.setdiff1d(steady, factor_gram(state.gram, steady)[0])
    for name in dict.fromkeys(layout.owners[j] for j in repeats):
        whole = np.isin(layout.positions([name])[1:], repeats).all()
        events.append((name, f"collinear with other columns, so {'not' if whole else 'only in part'} a predictor"))
    return np.setdiff1d(np.arange(layout.width), repeats)


@dataclass(frozen=True, eq=False)
class _Chooser:
    """Gives each step its predictors, out of those `available`."""

    state: State
    imputer: Imputer
    computed: Mapping[str, set[str]]
    outcome: Outcome | None
    events: list[Event]
    available: Array

    def complete(self, step: Step, terms: Terms | None) -> Step:
        layout, name, outcome = self.state.layout, step.variable.name, self.outcome
        # A column computed from this one would feed its last value back.
        barred = {name, indicator_name(name), *(other for other, sources in self.computed.items() if name in sources)}
        modelled = set() if outcome is None else (outcome.response | outcome.inputs)
        if name in modelled and (terms is not None or step.method in ("forest", "stochastic")):
            raise OptionError(f"'{name}' is imputed by model=, so it takes no formula and not method '{step.method}'.")
        if terms is not None:
            plain = [term for term in terms.terms if len(term) == 1 and term[0].label in layout.variables]
            further = terms.keeping([term for term in terms.terms if term not in plain])
            columns = layout.positions(term[0].label for term in plain)
            return replace(step, columns=columns, encoder=self._encoder(further) if further.terms else None)
        forced = layout.positions(modelled - barred)
        columns = self._screened(
            step, np.intersect1d(self.available, layout.positions(layout.places.keys() - barred)), forced
        )
        if outcome is None or name not in modelled:
            return replace(step, columns=columns)
        method = step.method
        if method == "pmm" and (step.variable.levels or len(step.variable.distinct) <= FEW_VALUES):
            method = "ordinal"
        low, least = step.bounds[0], step.variable.distinct[0]
        if method == "pmm" and name not in outcome.response and name not in self.imputer.bounds and least >= 0:
            # As under matching, a column that is never negative, or never zero, stays so.
            low = min(least, 1e-300)
        auxiliary = np.setdiff1d(columns, forced)
        return CompatibleStep(
            step.variable,
            method,
            layout.positions(outcome.inputs - barred),
            bounds=(low, step.bounds[1]),
            recodings=step.recodings,
            within=forced,
            auxiliary=auxiliary if len(auxiliary) else None,
        )

    def _screened(self, step: Step, candidates: Array, forced: Array) -> Array:
        variable, layout = step.variable, self.state.layout
        equations = {"multinomial": len(variable.distinct) - 1, "logistic": 1, "ordinal": 1}.get(step.method, 0)
        most = len(candidates) if step.method == "forest" else most_predictors(len(variable.observed), equations)
        if equations or len(candidates) - 1 > most:
            gram = self.state.gram_on(variable.observed, variable.missing)
            # The observed rows say nothing of a predictor that is constant among them.
            varying = gram.diagonal() - gram[0] ** 2 / gram[0, 0] > 1e-9 * gram[0, 0]
            candidates = candidates[varying[candidates] | (candidates == 0)]
            if len(candidates) - 1 > most:
                chosen = strongest(gram, candidates, forced, layout.places[variable.name], most)
                kept = f"{len(chosen) - 1:,} of {counted(len(candidates) - 1, 'predictor')}"
                self.events.append((variable.name, f"imputed from the strongest {kept}, as its rows bear no more"))
                return chosen
        return np.union1d(candidates, forced)

    def _encoder(self, terms: Terms) -> Encoder:
        names = {name for node in terms.variables for name in node.names()} & self.state.values.keys()
        scope = Scope(self.state.frame({name: self.state.values[name] for name in names}), Memory())
        return model_frame(scope, terms.variables).encoder(terms)

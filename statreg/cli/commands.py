"""The commands. Each loads only when it is named, so that a run imports only what it uses."""

import io
import re
import sys
import warnings
from typing import Any

import click

import statreg as sr
from statreg.cli import inputs, outputs
from statreg.cli.flags import Command, flags_for, given, listed
from statreg.core.errors import OptionError, StatregError, StatregWarning

MODELS = {
    "lm": "Linear model, with absorbed effects after |.",
    "glm": "Generalised linear model.",
    "gam": "Generalised additive model.",
    "loess": "Local regression.",
    "ridge": "Ridge regression.",
    "lasso": "The lasso.",
    "elastic_net": "The elastic net.",
    "pls": "Partial least squares.",
    "pcr": "Principal component regression.",
    "rlm": "Robust regression.",
    "rq": "Quantile regression.",
    "ordinal": "Ordered categories.",
    "multinomial": "Unordered categories.",
    "lmer": "Linear mixed model.",
    "panel": "Panel model.",
    "iv": "Instrumental variables.",
    "learner": "A random forest or another learner.",
}
# Options whose values name columns, which must then be read.
_COLUMN_OPTIONS = ("weights", "subset", "cluster", "index", "folds", "groups", "time")


class _Commands(click.Group):
    command_class = Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*MODELS, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("-", "_")
        return _model_command(name) if name in MODELS else self.commands.get(name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Models (statreg MODEL FORMULA FILE)"):
            formatter.write_dl(list(MODELS.items()))
        with formatter.section("Other commands"):
            formatter.write_dl([(name, command.get_short_help_str(70)) for name, command in self.commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        """Our errors and warnings reach the terminal as plain sentences."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", StatregWarning)
            ctx.obj = shown = set[str]()
            try:
                return super().invoke(ctx)
            except StatregError as error:
                raise click.ClickException(_in_flags(str(error))) from None
            except MemoryError:
                raise click.ClickException("The job needs more memory than there is.") from None
            finally:
                for message in dict.fromkeys(str(warning.message) for warning in caught):
                    if message not in shown:
                        click.echo(f"Warning: {_in_flags(message)}", err=True)


def _in_flags(message: str) -> str:
    """Name the options as the command spells them."""
    message = message.replace("header=False", "--header 0").replace("rows=True", "--save-rows")
    message = re.sub(
        r"(Call|Fit it on that frame's) \.compute\(\).*", "Add --in-memory if the rows fit there.", message
    )
    message = re.sub(r"^(summary|tidy)\(\) has no argument '(\w+)'.*", r"--\2 does not apply to this model.", message)
    names = "sep|decimal|encoding|header|dates|na|text|sheet|subset|weights|cluster|family|link"
    return re.sub(rf"(?<![\w(])(?<!, )({names})=(\"|\d)?", lambda m: f"--{m[1]}{' ' + m[2] if m[2] else ''}", message)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="statreg")
def statreg() -> None:
    """Fit a model to a data file, with R's formulas.

    \b
    statreg lm "mpg ~ wt + factor(cyl)" cars.csv
    """


def _model_command(name: str) -> click.Command:
    model = getattr(sr, name)
    flags = flags_for(model)

    def run(formula: str, file: str, **values: Any) -> None:
        options, tool = given(values, flags), outputs.chosen_tool(values)
        lags = options.pop("lags", None)
        if lags is not None and "vcov" not in options:
            raise click.UsageError("--lags needs --vcov HAC or --vcov DK.")
        naming = [options.get(option) for option in _COLUMN_OPTIONS] + outputs.columns_named(values)
        with inputs.model_data(file, formula, naming, values) as data:
            fit = model(formula, data, **options)
            if lags is not None:
                fit = fit.with_vcov(options["vcov"], cluster=options.get("cluster"), lags=lags)
            outputs.deliver(fit, tool, values)

    arguments = [click.Argument(["formula"]), click.Argument(["file"])]
    parameters = [*arguments, *flags, *outputs.FIT_FLAGS, *outputs.FORMAT_FLAGS, *inputs.READ_FLAGS]
    parameters += inputs.DASK_FLAGS if name in ("lm", "glm", "gam") else []
    return Command(name, callback=run, params=parameters, help=MODELS[name])


@statreg.command(params=[click.Argument(["saved"]), click.Argument(["file"]), *inputs.READ_FLAGS, *inputs.DASK_FLAGS])
@click.option("--interval", type=click.Choice(["confidence", "prediction"]), help="Add standard errors and limits.")
@click.option("--level", type=float, help="The limits' level.  [default: 0.95]")
@click.option("--scale", help='"link", or "original" to undo a log on the left side.')
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy this column, such as an identifier, to the output.")
@click.option("-o", "--output", metavar="FILE", help="Write here, and not to the terminal.")
def predict(saved: str, file: str, **values: Any) -> None:
    """Predict from a saved model: CSV with a line for each row of FILE."""
    from statreg.cli.predictions import write_predictions

    if values["level"] is not None and values["interval"] is None:
        raise OptionError("--level goes with --interval.")
    write_predictions(sr.load(saved), file, values)


@statreg.command(params=[click.Argument(["saved"]), *outputs.FIT_FLAGS, *outputs.FORMAT_FLAGS])
def show(saved: str, **values: Any) -> None:
    """Show a saved model's summary, effects or report."""
    outputs.deliver(sr.load(saved), outputs.chosen_tool(values), values)


@statreg.command(params=[click.Argument(["models"], nargs=-1, required=True), *outputs.FORMAT_FLAGS])
@click.option("--stars", is_flag=True, help="Mark small p-values.")
@click.option("--limits", is_flag=True, help="Show confidence limits, and not standard errors.")
@click.option("--exponentiate", is_flag=True, help="Show odds or rate ratios.")
@click.option("--keep", multiple=True, metavar="TERM", help="Show only these terms.")
@click.option("--drop", multiple=True, metavar="TERM", help="Leave out these terms.")
@click.option("--rename", multiple=True, nargs=2, metavar="TERM LABEL", help="Show a term under another name.")
def table(models: tuple[str, ...], **values: Any) -> None:
    """Put saved models side by side."""
    outputs.write(outputs.model_table(models, values), values)


@statreg.command(params=[click.Argument(["file"]), *outputs.FORMAT_FLAGS, *inputs.READ_FLAGS])
@click.option("--by", type=listed, metavar="COLUMN", help="Give each level of these columns its own figures.")
@click.option("--column", "columns", multiple=True, metavar="COLUMN", help="Describe only these columns.")
def describe(file: str, by: str | list[str] | None, columns: tuple[str, ...], **values: Any) -> None:
    """Describe a file's columns, as a paper's Table 1 does."""
    names = [*columns, *([by] if isinstance(by, str) else by or ())]
    data = inputs.read_columns(file, names, given(values, inputs.READ_FLAGS), only=bool(columns), needed=names)
    outputs.write(sr.describe(data, by=by), values)

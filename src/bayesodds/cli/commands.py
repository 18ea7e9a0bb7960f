"""The commands and their options."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import bayesodds as bo

from . import reading

app = typer.Typer(
    help="Which hypothesis the data favour, by how much, which is now more probable, and what to "
    "do.",
    epilog="Exit status: 0 for an answer, 1 for an error, 2 for wrong usage, and 3 for an answer "
    "that is unreliable.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Json = Annotated[bool, Option("--json", help="Print one JSON object in place of text.")]
Loss = Annotated[
    str | None,
    Option(metavar="JSON", help='Also decide, given {"action": {"truth": loss, ...}, ...}.'),
]
Prior = Annotated[
    list[str] | None,
    Option(metavar="NAME=P", help="A prior probability, as 0.1 or 1/3. Repeat for every name."),
]
Potential = Annotated[
    list[str] | None,
    Option(metavar="NAME=ROLE", help="A pm.Potential's role: prior or likelihood. Repeatable."),
]
Method = Annotated[Literal["auto", "importance", "bridge", "smc"], Option(help="The estimator.")]
TargetMcse = Annotated[float, Option(help="The largest acceptable standard error, in logs.")]
MaxSeconds = Annotated[float, Option(help="The time allowed for each estimate.")]
Cores = Annotated[int | None, Option(help="Workers. By default one a core, up to 8.")]
Seed = Annotated[int | None, Option(min=0, help="Gives the same numbers on every run.")]


@app.command()
def demo(random_seed: Seed = None, as_json: Json = False) -> int:
    """Run two worked examples, estimates beside exact values.

    Is someone who scored 135 on an IQ test gifted? And does a Bayes factor of 4 overturn prior
    odds of 1 to 9?
    """
    from .demo import examples
    from .output import show_examples

    return show_examples(examples(random_seed), as_json)


@app.command()
def compare(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="Python files that define PyMC models.")
    ],
    model: Annotated[
        list[str] | None, Option(metavar="NAME", help="Use only these models. Repeatable.")
    ] = None,
    prior_prob: Prior = None,
    loss: Loss = None,
    potential: Potential = None,
    check_data: Annotated[bool, Option(help="Refuse models of different data.")] = True,
    method: Method = "auto",
    target_mcse: TargetMcse = 0.01,
    max_seconds: MaxSeconds = 300,
    cores: Cores = None,
    random_seed: Seed = None,
    as_json: Json = False,
) -> int:
    """Compare the PyMC models that Python files define.

    Each file is run, so use only files that you trust. A model takes the name of its variable,
    and a file's lone `model` that of the file. By default all are equally probable. One model
    alone gets its log marginal likelihood.

    \b
    bayesodds compare drift.py steady.py --prior-prob drift=0.1 --prior-prob steady=0.9
    """
    from ..results.inputs import loss_table
    from .files import models_in
    from .output import show_comparison, show_evidence

    prior, losses = reading.probabilities(prior_prob), reading.loss(loss)
    options: dict[str, Any] = {
        "potentials": reading.assignments(potential, "--potential"),
        "method": method,
        "target_mcse": target_mcse,
        "max_seconds": max_seconds,
        "cores": cores,
        "random_seed": random_seed,
    }
    with redirect_stdout(sys.stderr):  # what a user's code prints is no part of the answer
        models = models_in(files, model)
        if len(models) == 1 and not (prior or losses):
            [(name, only)] = models.items()
            show = partial(show_evidence, name, bo.evidence(only, **options))
        else:
            if losses:
                loss_table(losses, list(models), "model")  # a mistake shows before the long part
            result = bo.compare(models, prior_prob=prior, check_data=check_data, **options)
            show = partial(show_comparison, result, losses)
    return show(as_json)


@app.command()
def hypothesis(
    file: Annotated[Path, Argument(metavar="FILE", help="A Python file that defines the model.")],
    statements: Annotated[
        list[str],
        Argument(metavar="STATEMENT", help="Each in quotes, as 'a < b' or 'name: a < b'."),
    ],
    model: Annotated[
        str | None, Option(metavar="NAME", help="Which model, if the file has several.")
    ] = None,
    prior_prob: Prior = None,
    loss: Loss = None,
    potential: Potential = None,
    method: Method = "auto",
    target_mcse: TargetMcse = 0.01,
    max_seconds: MaxSeconds = 300,
    cores: Cores = None,
    random_seed: Seed = None,
    as_json: Json = False,
) -> int:
    """Weigh statements about one model's parameters.

    The file is run, so use only a file that you trust. The statements must exclude each other,
    and what they leave over is named "otherwise". Regions take their prior probabilities from the
    model. Put -- before a statement that starts with a minus sign.

    \b
    bayesodds hypothesis iq.py 'gifted: mu >= 130' 'typical: mu < 130'
    """
    from .files import model_in
    from .output import show_comparison

    named = reading.statements(statements)
    prior, losses = reading.probabilities(prior_prob), reading.loss(loss)
    with redirect_stdout(sys.stderr):
        chosen = model_in(file, model)
        result = bo.hypothesis(
            named,
            model=chosen,
            prior_prob=prior,
            potentials=reading.assignments(potential, "--potential"),
            method=method,
            target_mcse=target_mcse,
            max_seconds=max_seconds,
            cores=cores,
            random_seed=random_seed,
        )
    return show_comparison(result, losses, as_json)


@app.command()
def odds(
    of: Annotated[str, Argument(metavar="NAME", help="The hypothesis that both ratios are for.")],
    over: Annotated[str, Option(metavar="NAME", help="The hypothesis that they are against.")],
    bayes_factor: Annotated[str, Option(metavar="RATIO", help="As 4, 1/4, 1:4 or 1e500.")],
    prior_odds: Annotated[str, Option(metavar="RATIO", help="Odds, not a probability: 1:9.")],
    loss: Loss = None,
    as_json: Json = False,
) -> int:
    """Multiply prior odds by a Bayes factor.

    \b
    bayesodds odds M1 --over M0 --bayes-factor 4 --prior-odds 1:9
    """
    from .output import show_comparison

    result = bo.update_odds(
        of,
        over=over,
        bayes_factor=bo.Odds(of, over, reading.log_ratio(bayes_factor, "--bayes-factor")),
        prior_odds=bo.Odds(of, over, reading.log_ratio(prior_odds, "--prior-odds")),
    )
    return show_comparison(result, reading.loss(loss), as_json)

"""`jaxzeta score`: its options, and the choice between a log and an array of counts.

Each kind of input imports its own dependencies, so that neither pays for those of the other.
"""

from pathlib import Path
from typing import Annotated

import typer

from jaxzeta.cli.numbers import parse_number, parse_numbers
from jaxzeta.validation.errors import ArgumentError

_LOG_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq"}


def score(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A CSV or Parquet log of transitions, or an .npy or .npz file of counts [..., K].",
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The .csv, .parquet or, for counts, .npy to write.")
    ],
    prior: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST",
            help="The pseudo-count; for counts, also one for each outcome. "
            "[default: 1/K for a log, 1 for counts]",
        ),
    ] = None,
    state: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Log: the state. Repeat it for several columns."),
    ] = None,
    action: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Log: the action, if there is one.")
    ] = None,
    next_state: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Log: the next state.")
    ] = None,
    order_by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Log: the time or step. [default: file order]"),
    ] = None,
    k: Annotated[
        str | None, typer.Option("--k", metavar="N", help="Log: the window length. [default: 10]")
    ] = None,
    outcomes: Annotated[
        str | None, typer.Option(metavar="N", help="Log: K. [default: the number of states]")
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(metavar="X", help="Log: estimate the n at which E[ζ] falls to X."),
    ] = None,
    last: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Counts: last outcomes [...], or windows [..., k]."),
    ] = None,
    signed: Annotated[bool, typer.Option("--signed", help="Counts: keep the sign of ζ.")] = False,
    array: Annotated[
        str | None, typer.Option(metavar="NAME", help="Counts: which array of FILE.")
    ] = None,
    last_array: Annotated[
        str | None, typer.Option(metavar="NAME", help="Counts: which array of --last.")
    ] = None,
) -> None:
    """Compute ζ for each state-action pair of a log, or for each row of an array of counts.

    For counts without --last, it is the mean of ζ over the order of the samples.
    """
    priors = parse_numbers("--prior", prior or [])
    columns = {"state": state, "action": action, "next_state": next_state, "order_by": order_by}
    suffixes = [suffix.lower() for suffix in path.suffixes]
    is_array = suffixes[-1:] in ([".npy"], [".npz"])
    is_log = not is_array and (state or next_state or _LOG_SUFFIXES.intersection(suffixes))
    try:
        if is_log:
            options = {"last": last, "signed": signed, "array": array, "last_array": last_array}
            _refuse_options("an array of counts", **options)
            _run_score_log(path, columns, out, priors, k, outcomes, threshold)
        else:
            _refuse_options("a log", **columns, k=k, outcomes=outcomes, threshold=threshold)
            from jaxzeta.cli.score_counts import score_counts  # noqa: PLC0415

            score_counts(path, array, last, last_array, priors or [1], signed, out)
    except ImportError as error:  # The extra `logs` is not installed.
        raise ValueError(str(error)) from error


def _run_score_log(
    path: Path,
    columns: dict[str, list[str] | None],
    output_path: Path,
    priors: list[float],
    k: str | None,
    outcomes: str | None,
    threshold: str | None,
) -> None:
    from jaxzeta.cli.score_log import score_log  # noqa: PLC0415

    if len(priors) > 1:
        raise ArgumentError("prior", f"must be one number for a log, not {len(priors)}")
    score_log(
        path,
        columns,
        output_path,
        k=10 if k is None else parse_number("--k", k, integer=True),
        prior=priors[0] if priors else None,
        outcomes=None if outcomes is None else parse_number("--outcomes", outcomes, integer=True),
        threshold=None if threshold is None else parse_number("--threshold", threshold),
    )


def _refuse_options(input_kind: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            raise ArgumentError(name, f"applies only to {input_kind}")

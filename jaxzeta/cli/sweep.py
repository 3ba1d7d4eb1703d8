"""`jaxzeta sweep`. JAX and Matplotlib are imported only once the options have been parsed."""

import importlib
import itertools
import threading
import time
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxzeta as jz
from jaxzeta.cli.numbers import parse_number, parse_numbers
from jaxzeta.cli.progress import progress_bar
from jaxzeta.cli.report_files import check_reports_replaceable, write_report
from jaxzeta.cli.schedulers import SCHEDULERS
from jaxzeta.sweeps import CSV_NAME, PLOT_NAME


def _make_list_option(name: str, help_text: str) -> Any:
    return typer.Option(name, metavar="LIST", help=help_text)


def sweep(
    n: Annotated[
        list[str] | None, _make_list_option("--n", "Sample sizes.  [default: 10,100,…,1e9]")
    ] = None,
    outcomes: Annotated[
        list[str] | None,
        _make_list_option("--outcomes", "Numbers of outcomes K.  [default: 4,16,32]"),
    ] = None,
    concentration: Annotated[
        list[str] | None,
        _make_list_option(
            "--concentration", "Of the Dirichlet that p is drawn from.  [default: 0.1,1]"
        ),
    ] = None,
    zipf: Annotated[
        list[str] | None,
        _make_list_option("--zipf", "Exponents s of a fixed p proportional to 1/rank^s."),
    ] = None,
    probs: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST|FILE",
            help="One fixed p: a list, an .npy file, or text with one number a line.",
        ),
    ] = None,
    prior: Annotated[
        list[str] | None,
        _make_list_option("--prior", "The learner's pseudo-count for each outcome.  [default: 1]"),
    ] = None,
    k: Annotated[
        list[str] | None, _make_list_option("--k", "Window lengths.  [default: 1,10]")
    ] = None,
    draws: Annotated[
        str | None,
        typer.Option(
            metavar="N", help="Draws for each cell.  [default: 1e5; with --rtol, a cap of 1e8]"
        ),
    ] = None,
    rtol: Annotated[
        str | None,
        typer.Option(metavar="X", help="Stop each cell at this relative standard error."),
    ] = None,
    quantiles: Annotated[
        list[str] | None,
        _make_list_option("--quantiles", "Levels of the exact quantiles of ζ, for k = 1."),
    ] = None,
    signed: Annotated[bool, typer.Option("--signed", help="Keep the sign of ζ.")] = False,
    seed: Annotated[str, typer.Option(metavar="N", help="From 0 to 2^64 - 1.")] = "0",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to save and resume.  [default: sweeps/seed-N]"),
    ] = None,
    coordinator: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Several hosts: where rank 0 listens.")
    ] = None,
    rank: Annotated[
        int | None, typer.Option(min=0, help="Several hosts: this process's index.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(min=1, help="Several hosts: the number of processes.")
    ] = None,
    detect: Annotated[
        str | None,
        typer.Option(metavar="|".join(SCHEDULERS), help="Take those three from the scheduler."),
    ] = None,
) -> None:
    """Measure how E[ζ] falls with n, and write a CSV and a plot.

    The same command resumes an interrupted sweep. List options and --probs may be repeated.
    """
    start_time = time.monotonic()
    integer_lists = {"n": n, "outcomes": outcomes, "k": k}
    real_lists = {
        "concentration": concentration,
        "zipf": zipf,
        "prior": prior,
        "quantiles": quantiles,
    }
    arguments: dict[str, Any] = {
        name: parse_numbers(f"--{name}", texts, integer=name in integer_lists)
        for name, texts in (integer_lists | real_lists).items()
        if texts
    }
    arguments |= {
        name: parse_number(f"--{name}", text, integer=name != "rtol")
        for name, text in {"draws": draws, "rtol": rtol, "seed": seed}.items()
        if text is not None
    }
    if probs:
        from jaxzeta.cli.probs import read_probs  # noqa: PLC0415

        arguments["probs"] = read_probs(probs)
    output_directory = out or Path("sweeps", f"seed-{arguments['seed']}")

    import jax  # noqa: PLC0415

    from jaxzeta.cli import devices  # noqa: PLC0415

    devices.configure_cpu_devices()
    devices.join_cluster(coordinator, rank, size, detect)
    if jax.process_index() > 0:
        jz.run_sweep(**arguments, signed=signed)
        return
    check_reports_replaceable(output_directory)
    rows = _run_with_progress(
        arguments | {"signed": signed}, output_directory, devices.describe_devices()
    )
    _write_results(rows, output_directory, arguments.get("rtol"))
    print(
        f"Wrote {output_directory / CSV_NAME} and {output_directory / PLOT_NAME} "
        f"in {time.monotonic() - start_time:.1f} s."
    )


def _run_with_progress(
    arguments: dict[str, Any], output_directory: Path, device_description: str
) -> list[dict[str, Any]]:
    call_indices = itertools.count()

    def report_progress(completed: int, total: int) -> None:
        call_index = next(call_indices)
        if call_index == 0:
            if "rtol" in arguments:
                goal = f"to a relative error of {arguments['rtol']:g}"
            else:
                goal = f"{total:,} draws"
            resumed = f"; {output_directory} holds {completed:,} draws already" if completed else ""
            print(f"Running on {device_description}: {goal}{resumed}.", flush=True)
        elif call_index == 1:  # The devices are running, so the import delays nothing.
            threading.Thread(target=importlib.import_module, args=("jaxzeta.cli.plot",)).start()
        update_bar(completed, total)

    with progress_bar("draws") as update_bar:
        return jz.run_sweep(**arguments, out=output_directory, progress=report_progress)


def _write_results(rows: list[dict[str, Any]], output_directory: Path, rtol: float | None) -> None:
    from jaxzeta.cli import plot, report  # noqa: PLC0415

    curves = report.group_curves(rows)
    write_report(output_directory / CSV_NAME, report.format_csv(curves))
    write_report(output_directory / PLOT_NAME, plot.render_plot(curves))
    report.print_tables(curves, show_draws=rtol is not None)
    if rtol is not None and (
        capped_count := sum(row["stderr"] > rtol * abs(row["mean"]) for row in rows)
    ):
        print(f"{capped_count} of {len(rows)} cells reached --draws before --rtol: raise --draws.")

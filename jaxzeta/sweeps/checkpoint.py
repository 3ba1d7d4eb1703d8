"""The serialisation of sweep.json and of a cell's seed. docs/sweeps.md describes the format.

Every key and every hashed value is written out here, so renaming a Python field changes neither.
"""

import dataclasses
import hashlib
import json
import sys
from typing import Any

import numpy as np

from jaxzeta.expectation.standard_error import compute_draw_bound
from jaxzeta.sweeps import grid
from jaxzeta.sweeps.exact_values import ExactValues
from jaxzeta.sweeps.grid import Cell
from jaxzeta.sweeps.moments import Moments
from jaxzeta.sweeps.sources import SourceSpec, make_probs_spec
from jaxzeta.validation import arguments, limits

FORMAT = 2
_MAX_FLOAT = sys.float_info.max

Record = dict[str, Any]


@dataclasses.dataclass
class Checkpoint:
    """The content of sweep.json."""

    seed: int
    runs: list[Record] = dataclasses.field(default_factory=list)
    moments: dict[Cell, Moments] = dataclasses.field(default_factory=dict)
    exact_values: dict[Cell, ExactValues] = dataclasses.field(default_factory=dict)


def derive_cell_seed(seed: int, cell: Cell, *labels: str) -> np.ndarray:
    """Return two uint32 words that depend on the sweep's seed, the cell's values and `labels`."""
    source = cell.source
    probs = source.probs if source.zipf_exponent is None else {"zipf": source.zipf_exponent}
    values: list[object] = [seed, source.outcome_count, source.concentration, probs]
    values += [cell.prior, cell.k, cell.signed, cell.n, *labels]
    digest = hashlib.blake2b(json.dumps(values).encode(), digest_size=8).digest()
    return np.frombuffer(digest, "<u4")


def serialize_checkpoint(checkpoint: Checkpoint) -> bytes:
    """Return the content of sweep.json, in the current format."""
    vectors = {
        cell.source.digest: {"name": cell.source.name, "probs": cell.source.probs}
        for cell in checkpoint.moments
        if cell.source.probs is not None
    }
    cells = [
        _serialize_cell(cell, moments, checkpoint.exact_values.get(cell))
        for cell, moments in checkpoint.moments.items()
    ]
    document = {
        "format": FORMAT,
        "seed": checkpoint.seed,
        "runs": checkpoint.runs,
        "cells": cells,
        "vectors": vectors,
    }
    return json.dumps(document, indent=1).encode()


def _serialize_cell(cell: Cell, moments: Moments, exact: ExactValues | None) -> Record:
    record: Record = {
        "outcomes": cell.source.outcome_count,
        "concentration": cell.source.concentration,
        "zipf": cell.source.zipf_exponent,
        "vector": cell.source.digest,
        "prior": cell.prior,
        "k": cell.k,
        "signed": cell.signed,
        "n": cell.n,
        "draws": moments.draw_count,
        "mean": moments.mean,
        "squares": moments.squared_deviations,
        "bound": moments.bound,
        "float": moments.dtype,
    }
    if exact is not None:
        record |= {"exact": exact.mean, "limit": exact.limit, "quantiles": exact.quantiles}
    return record


def deserialize_checkpoint(content: bytes, expected_seed: int | None = None) -> Checkpoint:
    """Return the checkpoint in `content`, of any format so far.

    Raises:
        ValueError: with a message that continues a sentence whose subject is the file.
    """
    try:
        document = json.loads(content)
        version = arguments.validate_integer("format", document["format"], 1, limits.MAX_COUNT)
        if version > FORMAT:
            problem = f"has format {version}, and this release reads {FORMAT}: upgrade jaxzeta"
        elif expected_seed not in (None, document["seed"]):
            problem = (
                f"was made with seed {document['seed']}, not {expected_seed}: use another directory"
            )
        else:
            return _parse_document(_migrate_format_1(document) if version == 1 else document)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        problem = f"is not a sweep's state ({cause}): restore it, or use another directory"
    raise ValueError(problem)


def _migrate_format_1(document: Record) -> Record:
    """Format 1 has `probs` in each cell, the float type in `runs` only, and no `bound`."""
    is_float64 = {run["float"] for run in document["runs"]} == {"float64"}
    vectors: Record = {}
    cells = []
    for record in document["cells"]:
        if record["draws"] == 0:  # Written for unstarted cells by a sweep of several processes.
            continue
        record |= {"zipf": None, "vector": None, "float": "float64" if is_float64 else "float32"}
        specs = {}
        if record["probs"] is not None:
            spec = make_probs_spec(record["probs"])
            record["vector"], specs[str(spec.digest)] = spec.digest, spec
            vectors[record["vector"]] = {"name": None, "probs": record["probs"]}
        cell = _parse_cell(record, specs)
        # Its draws for k = 1 can miss a rare outcome, as a drawn slot of a longer window can.
        bound = compute_draw_bound(cell.n, cell.source.make_source(), cell.prior, max(cell.k, 2))
        cells.append(record | {"bound": float(bound)})
    return document | {"cells": cells, "vectors": vectors}


def _parse_document(document: Record) -> Checkpoint:
    seed = arguments.validate_integer("seed", document["seed"], 0, limits.MAX_SEED)
    checkpoint = Checkpoint(seed, list(document["runs"]))
    specs = {
        digest: make_probs_spec(vector["probs"], vector["name"])
        for digest, vector in document["vectors"].items()
    }
    for record in document["cells"]:
        cell = _parse_cell(record, specs)
        if cell in checkpoint.moments:
            raise ValueError(f"a cell with n = {cell.n} and k = {cell.k} occurs twice")
        checkpoint.moments[cell] = _parse_moments(record)
        if "exact" in record:
            quantiles = {float(level): float(value) for level, value in record["quantiles"].items()}
            checkpoint.exact_values[cell] = ExactValues(
                float(record["exact"]), float(record["limit"]), quantiles
            )
    return checkpoint


def _parse_cell(record: Record, specs_by_digest: dict[str, SourceSpec]) -> Cell:
    outcome_count = grid.validate_outcome_count("outcomes", record["outcomes"])
    if record["vector"] is not None:
        source = specs_by_digest[record["vector"]]
    elif record["zipf"] is not None:
        exponent = grid.validate_zipf_exponent("zipf", record["zipf"])
        source = SourceSpec(outcome_count, zipf_exponent=exponent)
    else:
        concentration = grid.validate_mass("concentration", record["concentration"])
        source = SourceSpec(outcome_count, concentration=concentration)
    if not isinstance(record["signed"], bool):
        raise ValueError(f"signed must be true or false, not {record['signed']!r}")
    return Cell(
        source=source,
        prior=grid.validate_mass("prior", record["prior"]),
        k=grid.validate_count("k", record["k"]),
        signed=record["signed"],
        n=grid.validate_count("n", record["n"]),
    )


def _parse_moments(record: Record) -> Moments:
    if record["float"] not in ("float32", "float64"):
        raise ValueError(f"float must be float32 or float64, not {record['float']!r}")
    return Moments(
        draw_count=arguments.validate_integer("draws", record["draws"], 2, 2 * limits.MAX_DRAWS),
        mean=grid.validate_real("mean", record["mean"], -_MAX_FLOAT, _MAX_FLOAT),
        squared_deviations=grid.validate_real("squares", record["squares"], 0, _MAX_FLOAT),
        bound=grid.validate_real("bound", record["bound"], 0, _MAX_FLOAT),
        dtype=record["float"],
    )

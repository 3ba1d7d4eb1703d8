"""Logs of transitions: reading, ordering, counting and scoring them. Needs the extra `logs`."""

import importlib.util

if not all(map(importlib.util.find_spec, ("duckdb", "pyarrow"))):
    raise ImportError(
        "logs and tables need DuckDB and PyArrow: run pip install '.[logs]' in jaxzeta's checkout"
    )

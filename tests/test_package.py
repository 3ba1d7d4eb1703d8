import subprocess
import sys

import jax
import jax.numpy as jnp
import jaxtyping
import numpy as np
import pytest

import jaxzeta as jz
from jaxzeta.backends import get_backend, use_backend
from jaxzeta.estimators import rows

IMPORT = """
import sys, jax
from jax._src import xla_bridge
before = dict(jax.config.values)
import jaxzeta
assert callable(jaxzeta.zeta) and "scipy" not in sys.modules
from jaxzeta import *
assert before.items() <= jax.config.values.items()
assert not xla_bridge.backends_are_initialized()
assert not {"gymnax", "matplotlib", "rich", "typer", "jaxzeta.cli"} & set(sys.modules)
"""


def test_importing_changes_no_setting_and_touches_no_device():
    assert subprocess.run([sys.executable, "-c", IMPORT], check=False).returncode == 0


COUNTS, WINDOWS = np.ones((3000, 7), np.int32), np.zeros((3000, 40), np.int32)
SOURCE = jz.Dirichlet([1, 2, 3, 4, 5, 6, 7])


def track(tracker):
    return tracker.update(tracker.init(), *WINDOWS.T[:3])


KERNELS = {
    "zeta": lambda key: jz.zeta(COUNTS, WINDOWS[:, 0]),
    "window_zeta": lambda key: [jz.window_zeta(COUNTS, WINDOWS[:, :k]) for k in (3, 40)],
    "others": lambda key: [
        jz.unordered_zeta(COUNTS),
        jz.zeta_between(COUNTS, COUNTS),
        jz.cv_zeta(COUNTS, WINDOWS),
    ],
    "samplers": lambda key: jz.sample_multinomial(key, 100, jz.sample_dirichlet(key, COUNTS)),
    "sample_zeta": lambda key: jz.sample_zeta(key, 100, SOURCE, draws=10**7),
    "estimate_zeta": lambda key: jz.estimate_zeta(key, 100, SOURCE, draws=10**9, k=10),
    "trackers": lambda key: [track(jz.dense_tracker(9, 2, forget=8)), track(jz.hashed_tracker(99))],
    "fit_prior": lambda key: jz.fit_prior(COUNTS),
}


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_kernels_lower_for_cuda_with_no_call_to_the_host(kernel):
    with use_backend("gpu"):
        assert get_backend().BATCH_ENTRY_COUNT > 10**7
        exported = jax.export.export(jax.jit(kernel), platforms=["cuda"])(jax.random.key(0))
    assert "callback" not in exported.mlir_module()
    # That one is float64. In float32, a GPU would compute a dot product at lower precision.
    assert "dot_general" not in exported.mlir_module() or kernel is KERNELS["fit_prior"]


def test_array_annotations_are_enforced():
    with pytest.raises(jaxtyping.TypeCheckError):
        rows.sum_fractional_counts(jnp.ones(()))

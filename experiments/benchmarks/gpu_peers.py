"""PyTorch and CuPy, where there is a GPU and they are installed."""

import functools
import importlib.util
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks import array_peers


class Library(NamedTuple):
    """An array module, and how to move an array to it, compile a function, wait, and draw ζ."""

    xp: Any
    move: Callable
    wrap: Callable
    wait: Callable
    sample_zeta: Callable


def libraries():
    """The peers, by name."""
    if jax.default_backend() != "gpu":
        return {}
    return {
        name: peer
        for package, load in (("torch", _torch), ("cupy", _cupy))
        if importlib.util.find_spec(package)
        for name, peer in load().items()
    }


def _waiting(function, wait):
    def call(*arguments):
        result = function(*arguments)
        wait()
        return result

    return call


def _torch(device="cuda"):
    import torch  # noqa: PLC0415

    def move(x):
        return torch.from_dlpack(x).to(device)

    def uniform(shape):
        return torch.rand(shape, dtype=torch.float64, device=device)

    def gamma(shape):
        return torch.distributions.Gamma(shape, 1, validate_args=False).sample()

    torch.compiler.reset()  # After eight shapes it would stop compiling.
    wait = torch.get_device_module(device).synchronize
    draw = functools.partial(_sample_zeta, torch, move, uniform, gamma, torch.binomial)
    return {
        "torch": Library(torch, move, lambda f: f, lambda _: wait(), _waiting(draw, wait)),
        "torch.compile": Library(
            torch,
            move,
            lambda f: torch.compile(f, dynamic=False),
            lambda _: wait(),
            _waiting(torch.compile(draw, dynamic=False), wait),
        ),
    }


def _cupy():
    import cupy  # noqa: PLC0415

    rng, wait = cupy.random.default_rng(0), cupy.cuda.Device().synchronize

    def binomial(n, p):
        return rng.binomial(n.astype(np.int64), p)

    draw = functools.partial(
        _sample_zeta, cupy, cupy.asarray, rng.random, rng.standard_gamma, binomial
    )
    return {
        "cupy": Library(cupy, cupy.asarray, lambda f: f, lambda _: wait(), _waiting(draw, wait))
    }


def _sample_zeta(xp, move, uniform, gamma, binomial, n, parameter, fixed, k, draws):
    """Arrays are `[K, draws]`, so that each step of the chain reads contiguous memory."""
    weights = xp.tile(move(parameter)[:, None], (1, draws))
    weights = weights if fixed else gamma(weights)
    below = xp.cumsum(weights, 0)
    shares = weights / below.clip(1e-300)

    def multinomial(size):
        """A chain of binomials: neither library has a multinomial whose cost is free of n."""
        left, columns = xp.full_like(weights[0], size), []
        for j in range(len(weights) - 1, 0, -1):
            columns.append(binomial(left, shares[j]))
            left = left - columns[-1]
        return xp.stack([left, *reversed(columns)])

    earlier = multinomial(n - k)
    if k == 1:
        last = (below[:-1] < uniform(draws) * below[-1]).sum(0)
        seen = array_peers.take(xp, earlier.T, last[:, None])[:, 0] + 1
        inside = seen * xp.log1p(1 / seen)
    else:
        recent = multinomial(k)
        inside = ((earlier + recent) * xp.log1p(recent / (earlier + 1))).sum(0)
    return abs(inside / n - math.log1p(k / (n - k + len(weights))))

"""The plain JAX that a user would write: the formula for one row, `vmap`, and `jax.random`."""

import functools

import jax
import jax.numpy as jnp


def between(counts, earlier, prior):
    n, recent = counts.sum(), counts - earlier
    inside = jnp.sum(counts * jnp.log1p(recent / (earlier + prior)))
    return jnp.abs(inside / n - jnp.log1p(recent.sum() / (earlier.sum() + prior.sum())))


def of_window(counts, window, prior):
    n, k, seen = counts.sum(), len(window), counts[window]
    recent = (window[:, None] == window).sum(1)
    inside = jnp.sum(seen / recent * jnp.log1p(recent / (seen - recent + prior[window])))
    return jnp.abs(inside / n - jnp.log1p(k / (n - k + prior.sum())))


def unordered(counts, prior):
    n = counts.sum()
    each = counts / n * jnp.log1p(1 / (jnp.maximum(counts - 1, 0) + prior))
    return jnp.sum(counts / n * jnp.abs(each - jnp.log1p(1 / (n - 1 + prior.sum()))))


def over_rows(function):
    """`prior`, the last argument, is `[rows or 1, K]`."""

    def mapped(*arrays):
        *data, prior = arrays
        if len(prior) == 1:
            return jax.vmap(lambda *row: function(*row, prior[0]))(*data)
        return jax.vmap(function)(*arrays)

    return jax.jit(mapped)


@jax.jit
def bare_read(*arrays):
    """The fastest pass over the inputs that we know of in JAX: sums of 256 entries on a CPU."""
    if jax.default_backend() != "cpu":
        return [x.sum() for x in arrays]
    flat = [x.ravel()[: x.size // 256 * 256].reshape(-1, 256) for x in arrays]
    flat = [x.view(f"int{8 * x.itemsize}") for x in flat]  # Two float sums are not vectorised.
    return [
        jax.lax.reduce(
            (x, x * x), (x.dtype.type(0),) * 2, lambda a, b: (a[0] + b[0], a[1] + b[1]), (1,)
        )
        for x in flat
    ]


dirichlet = jax.jit(jax.random.dirichlet, static_argnums=2)
multinomial = jax.jit(jax.random.multinomial)


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def sample_zeta(key, n, parameter, fixed, k, draws):
    def draw(key):
        keys = jax.random.split(key, 3)
        probs = parameter if fixed else jax.random.dirichlet(keys[0], parameter)
        window = jax.random.choice(keys[1], len(probs), (k,), p=probs)
        counts = jax.random.multinomial(keys[2], n - k, probs).at[window].add(1)
        return of_window(counts, window, jnp.ones_like(probs))

    return jax.vmap(draw)(jax.random.split(key, draws))

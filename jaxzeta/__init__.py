"""Learning progress ζ for Dirichlet transition models, in JAX."""

import lazy_loader

from jaxzeta.version import VERSION as __version__

# __init__.pyi lists the public names. Each module is imported when one of its names is first used.
__getattr__, __dir__, _public_names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [*_public_names, "__version__"]  # noqa: PLE0604

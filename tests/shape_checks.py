"""A type checker for jaxtyping's import hook that enforces array annotations and no others.

A general checker would reject invalid arguments before the library's own validation sees them.
"""

import functools
import inspect
import typing

from jaxtyping import AbstractArray


def check_shapes(function):
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                check_value(value, parameter.annotation)
        result = function(*args, **kwargs)
        check_value(result, signature.return_annotation)
        return result

    return call


def check_value(value, annotation):
    members = typing.get_args(annotation)
    if typing.get_origin(annotation) is tuple and Ellipsis not in members:
        for item, member in zip(value, members, strict=True):
            check_value(item, member)
    elif inspect.isclass(annotation) and issubclass(annotation, AbstractArray):
        assert isinstance(value, annotation), f"expected {annotation}"

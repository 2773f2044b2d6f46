"""Constructors are the schema: a part asks for sizes by name, and its other parameters are recipe options."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from .errors import UsageError, unknown_name


def parameters(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named parameters of a class or function. A constructor that takes **options has its parent's too."""
    found = inspect.signature(factory, eval_str=True).parameters.values()
    named = {p.name: p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    if inspect.isclass(factory) and any(p.kind is p.VAR_KEYWORD for p in found) and factory.__base__ is not object:
        return parameters(factory.__mro__[1]) | named
    return named


def check_options(
    factory: Callable[..., Any], options: Mapping[str, Any], place: str, offered: Collection[str] = ()
) -> dict[str, Any]:
    """Validate `options` against the annotations of `factory`, and report every mistake at once."""
    accepted = {name: p for name, p in parameters(factory).items() if name not in offered}
    checked, problems = {}, []
    for name, value in options.items():
        if name not in accepted:
            problems.append(f"{place}: {unknown_name('option', name, accepted)}")
            continue
        try:
            hint = accepted[name].annotation
            checked[name] = TypeAdapter(Any if hint is inspect.Parameter.empty else hint).validate_python(value)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, [place, name, *(first["loc"] if isinstance(value, dict) else ())]))
            problems.append(f"{key}: {first['msg'].lower()}, not {first['input']!r}")
    for name, parameter in accepted.items():
        if name not in options and parameter.default is parameter.empty:
            given = f" (given without asking: {', '.join(sorted(offered))})" if offered else ""
            problems.append(f"{place}: '{name}' is needed; set {place}.{name} in the recipe{given}")
    if problems:
        raise UsageError("\n".join(problems))
    return checked


def construct[T](factory: Callable[..., T], options: Mapping[str, Any], place: str, **offered: Any) -> T:
    """Call `factory` with its checked options and with those of the `offered` values that it names."""
    wanted = {name: offered[name] for name in parameters(factory) if name in offered}
    return factory(**wanted, **check_options(factory, options, place, offered))

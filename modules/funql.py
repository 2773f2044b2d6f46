"""GeoQuery's FunQL, with a module for each function. One fails where its inputs are of the wrong kind.

how many states border texas?    count(state(next_to_2(stateid[texas])))
"""

from typing import Annotated, Any, ClassVar

import nmn
from nmn import Fallible, Raw, UsageError
from nmn.tasks.geoquery.funql import FUNCTIONS, Found, Function
from nmn.tasks.geoquery.geobase import Geobase
from nmn.tasks.name_sets import Names

Bases = Annotated[list[Geobase], nmn.World()]
_TYPES: dict[str, Any] = {
    name: Annotated[list[Found], nmn.Type(name)] for name in ("Things", "Measures", "Total", "Number")
}
Value = Annotated[list[Found], nmn.Type("Value")]  # each module narrows it


@nmn.module_set("funql")
class Funql(nmn.ModuleSet):
    """FunQL, exactly, over GeoQuery's database."""

    roots = (_TYPES["Things"], _TYPES["Measures"], _TYPES["Total"])
    light = True

    def stem(self, worlds: Any) -> list[Geobase]:
        if not (isinstance(worlds, list) and isinstance(worlds[0], Geobase)):
            raise UsageError("the funql modules run on GeoQuery's database; use task: geoquery")
        return worlds

    def head(self, values: list[Found], kind: str) -> list[Names]:
        return [own.answer() for own in values]

    def readable(self, values: list[Found], kind: str, world: Any) -> list[Names]:
        return self.head(values, kind)


class _Call(nmn.Module):
    function: ClassVar[Function]

    def each(self, *columns: list[Any]) -> Fallible[Any]:
        found = list(map(self.function.run, *columns, strict=False))
        return Fallible(found, [not own.kinds for own in found])


class _Constant(_Call):
    def forward(self, bases: Bases) -> Fallible[Value]:
        return self.each(bases)


class _Name(_Call):
    def forward(self, bases: Bases, name: Raw) -> Fallible[Value]:
        return self.each(bases, name)


class _Unary(_Call):
    def forward(self, bases: Bases, a: Value) -> Fallible[Value]:
        return self.each(bases, a)


class _NamedUnary(_Call):
    def forward(self, bases: Bases, name: Raw, a: Value) -> Fallible[Value]:
        return self.each(bases, name, a)


class _Binary(_Call):
    def forward(self, bases: Bases, a: Value, b: Value) -> Fallible[Value]:
        return self.each(bases, a, b)


for _name, _function in FUNCTIONS.items():
    _base = [[_Constant, _Unary, _Binary], [_Name, _NamedUnary]][_function.takes_name][len(_function.inputs)]
    _narrowed = {parameter: _TYPES[kind] for parameter, kind in zip("ab", _function.inputs, strict=False)}
    _members = {"function": _function, "narrowed": _narrowed | {"return": _TYPES[_function.output]}}
    nmn.module(_name, set="funql")(
        type(_name, (_base,), _members | {"__doc__": _function.summary, "__module__": __name__})
    )

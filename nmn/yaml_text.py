"""Reading YAML that people type."""

from typing import Any

import yaml

from .errors import UsageError

_MAX_VALUES = 100_000  # YAML aliases can make a short file huge


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:  # YAML would keep the last one without a word
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, place: str) -> Any:
    """Read YAML that a user wrote."""
    try:
        document = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        odd = "; replace its no-break spaces with plain ones" * ("\N{NO-BREAK SPACE}" in text)
        raise UsageError(f"{place}{line}: not valid YAML: {error.problem}{odd}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{place}: not valid YAML: {error}") from None
    pending = [document]
    for _ in range(_MAX_VALUES):
        if not pending:
            return document
        value = pending.pop()
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    raise UsageError(f"{place} holds more than the limit of {_MAX_VALUES:,} values")

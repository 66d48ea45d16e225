"""`--config`: a TOML file whose top-level keys are the flags' names."""

import tomllib
from pathlib import Path
from typing import Any

from cyclopts import App, ArgumentCollection
from cyclopts.config import Dict

from anyreg.errors import OptionError


def from_config(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Give the flags that the command line has not, from the file that it names."""
    given = [token.value for one in arguments if one.name == "--config" for token in one.tokens]
    if not given:
        return
    try:
        keys = tomllib.loads(Path(given[0]).read_text("utf-8-sig"))
    except ValueError as error:
        raise OptionError(f"--config {given[0]} is not TOML in UTF-8: {error}") from None
    flags = {key.replace("_", "-"): _as_flag(key, value) for key, value in keys.items()}
    Dict(flags, use_commands_as_keys=False, source=given[0])(app, commands, arguments)


def _as_flag(key: str, value: Any) -> Any:
    """TOML's tables, numbers and dates, as the command line writes them.

    >>> _as_flag("margin", {"latency": "2%"}), _as_flag("split", {"2027-01-01": [95, 5]})
    (['latency=2%'], '2027-01-01: 95/5')
    """
    if key == "split" and isinstance(value, list):
        return "/".join(map(str, value))
    if key == "split" and isinstance(value, dict):
        if any(isinstance(own, dict | list | str) for own in value.values()):
            return "; ".join(f"{day}: {_as_flag(key, own)}" for day, own in value.items())
        return ",".join(f"{arm}={share}" for arm, share in value.items())
    if isinstance(value, dict):
        return [f"{name}={own}" for name, own in value.items()]
    if isinstance(value, list):
        return list(map(str, value))
    return value if isinstance(value, bool) else str(value)

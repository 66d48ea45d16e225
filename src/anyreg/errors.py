"""The errors that anyreg raises for input it cannot use."""


class AnyregError(Exception):
    """Base of every error that anyreg raises on purpose."""


class OptionError(AnyregError, ValueError):
    """An option or argument has a value, or a combination, that is not supported."""


class FormulaError(AnyregError, ValueError):
    """A formula cannot be parsed, is not allowed, or names something that does not exist."""


class DataError(AnyregError, ValueError):
    """A file, frame or array cannot be used. The model is left as it was."""


class StateError(AnyregError):
    """A saved state cannot be read, written or continued. The file is left as it was."""

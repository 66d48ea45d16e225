"""What other packages' formulas may say and ours may not, and what to write instead."""

import re

from anyreg.errors import FormulaError

_ADVICE = {
    "Surv survival": (
        "survival models are not supported. For a constant hazard, fit the 0/1 event with "
        "family='poisson' and offset='log(time)'"
    ),
    "lag lead shift diff L l F f d D cumsum rolling": (
        "a formula sees one row at a time. Add the column first, as with "
        "data.groupby('user')['x'].shift(1)"
    ),
    "s te ti t2 ns cr cc cs rcs lo spline pspline": (
        "the one smooth is a B-spline of fixed size: write bs(x, df=5). For a smooth of unknown "
        "shape, use KernelModel"
    ),
    "offset": "an offset is an option: give offset='column' or offset='log(column)' (--offset)",
    "weights": "weights are an option: give weights='column' (--weights)",
    "cluster": "clusters are an option: give cluster='column' (--cluster)",
    "cbind": (
        "give one outcome. For successes out of trials, give family='logistic' and "
        "trials='column' (--trials)"
    ),
    "factor as_factor character ordered categorical Categorical c str": (
        "write C(g) to read a column as labels, or put it after | to absorb its effects"
    ),
    "relevel": "write C(g, Treatment('level')) to choose the reference level",
    "i interaction": "write C(g) for a factor, C(g):x for its slopes, and a:b for an interaction",
    "fe absorb strata": "write the column after | to absorb its effects, as in 'y ~ x | user'",
    "numeric integer float int": "write I(x) to read a column as numbers",
    "ifelse if_else": "write where(condition, a, b)",
    "ln": "write log(x) for the natural logarithm",
    "logit qlogis": "write log(p / (1 - p)), or give family='logistic' for a yes/no outcome",
    "pow": "write I(x**2)",
    "cut qcut rank ntile mean median sum std sd var": (
        "it needs all the rows at once. Add the column first, or write center(x), scale(x) or a "
        "condition such as I(x > 5)"
    ),
    "sw sw0 csw csw0": "a formula is one model. Fit each on its own",
}
_CALLS = {name: advice for names, advice in _ADVICE.items() for name in names.split()}

QUOTED = re.compile(r"""`([^`]*)`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_INSTRUMENTS = (
    "Instrumental variables are not supported. Regress the outcome on the instrument itself, for "
    "the intention-to-treat effect: it is zero if the treatment has none. Two stages fitted by "
    "hand give intervals that do not hold."
)
_RANDOM_EFFECTS = (
    "Random effects such as (1 | g) are not supported. Write 'y ~ x | g' to absorb an effect for "
    "each group, or give cluster='g' to allow for related errors. For a logical or, write I(a | b)."
)


def advice_on(call: str) -> str | None:
    """What to do in place of a function that we lack, be it `cut`, `pd.cut` or `x.shift`."""
    return _CALLS.get(call.rpartition(".")[2])


def advice_on_marks(formula: str) -> str:
    """For a formula that cannot be parsed."""
    plain = without_quotes(formula)
    by_mark = {
        "#": "Write a:b for an interaction, and a * b with its main effects too.",
        "%in%": "Write I(g in ['a', 'b']) for a set of levels.",
        **dict.fromkeys(("<", ">", "=="), "Put a condition inside I(), as in I(x > 5)."),
    }
    found = [advice for mark, advice in by_mark.items() if mark in plain]
    found += ["Write it as 'y ~ a + b'."] * ("~" not in plain)
    return " ".join([*found[:1], "Put names with spaces or symbols in backticks."])


def without_quotes(text: str) -> str:
    """The same length of text, with a plain name in place of each quoted one."""
    return QUOTED.sub(lambda quoted: "_" * len(quoted[0]), text)


def check_structure(formula: str) -> None:
    """Refuse instruments and random effects, by name."""
    plain = without_quotes(formula)
    in_python: list[bool] = []  # for each open bracket. There | and ~ are logic.
    tildes = 0
    for mark in re.finditer(r"\w\(|[][(){}|~]", plain):
        if mark[0] in ")]}":
            del in_python[-1:]
        elif mark[0] not in "|~":
            in_python.append(mark[0] not in "([" or in_python[-1:] == [True])
        elif in_python[-1:] == [True]:
            continue
        elif mark[0] == "|" and in_python:
            raise FormulaError(_RANDOM_EFFECTS)
        elif mark[0] == "~":
            if tildes and re.search(r"[|[(]", plain[: mark.start()]):
                raise FormulaError(_INSTRUMENTS)
            tildes += 1

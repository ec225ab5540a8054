"""Every function that an expression may call. A name that is not here cannot run."""

from tildefit.design.functions import bases, factors, maths, summaries, text

FUNCTIONS = {**maths.FUNCTIONS, **summaries.FUNCTIONS, **factors.FUNCTIONS, **text.FUNCTIONS, **bases.FUNCTIONS}

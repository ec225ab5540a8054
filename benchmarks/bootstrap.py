"""1,000 bootstrap refits of a 200-row random-slope model, beside lme4. Run `make benchmark NAME=bootstrap`.

It needs R with lme4: RSCRIPT is the path of Rscript, if not on PATH. Exits with 1 unless we are 20 times faster.
"""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from measuring import seconds
from serving import running

FORMULA = "y ~ x + (x | g)"
IN_R = f"""
library(lme4)
rows <- read.csv("stdin")
fit <- lmer({FORMULA}, rows)
parameters <- function(refit) c(fixef(refit), getME(refit, "theta"), sigma(refit))
cat(system.time(suppressWarnings(suppressMessages(bootMer(fit, parameters, 1000))))[["elapsed"]])
"""


def main() -> float:
    rng = np.random.default_rng(0)
    groups, x = np.repeat(np.arange(20), 10), rng.normal(size=200)
    y = rng.normal(1, 0.8, 20)[groups] + rng.normal(0.5, 0.5, 20)[groups] * x + rng.normal(size=200)
    data = pd.DataFrame({"y": y, "x": x, "g": groups})
    with TemporaryDirectory() as folder, running(folder, workers=1) as service:
        ours = seconds(lambda: service.fit(data, FORMULA, {"intervals": {"method": "bootstrap", "count": 1000}}))
    command, one_thread = [os.environ.get("RSCRIPT", "Rscript"), "-e", IN_R], {"OMP_NUM_THREADS": "1"}
    theirs = float(subprocess.check_output(command, input=data.to_csv(), text=True, env=os.environ | one_thread))
    print(f"Tildefit {ours:.2f} s over HTTP; bootMer {theirs:.2f} s; {theirs / ours:.1f} times faster")
    return theirs / ours


if __name__ == "__main__":
    sys.exit(main() < 20)

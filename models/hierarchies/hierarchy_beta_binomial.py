"""Success rates of 40 units, pooled by a beta distribution of unknown mean and concentration.

The data are synthetic.
"""

import numpy as np
import pymc as pm
from scipy import special, stats

LOG_Z = -94.446011
UNCERTAINTY = 1e-5
MAX_EVALUATIONS = 130_000
SOURCE = (
    "The rates are integrated by the beta-binomial closed form, and the two hyperparameters on a "
    "grid."
)


rng = np.random.RandomState(3)
trials = rng.randint(5, 60, 40)
successes = rng.binomial(trials, rng.beta(3, 17, 40))

with pm.Model() as model:
    phi = pm.Uniform("phi", 0, 1)
    kappa = pm.Pareto("kappa", alpha=1.5, m=1)
    rate = pm.Beta("rate", phi * kappa, (1 - phi) * kappa, shape=40)
    pm.Binomial("successes", trials, rate, observed=successes)


def derive():
    logit, d_logit = np.linspace(-4, 1, 126, retstep=True)
    log_excess, d_excess = np.linspace(-4, 17, 211, retstep=True)
    phi, kappa = np.ix_(special.expit(logit), 1 + np.exp(log_excess))
    total = np.log(phi * (1 - phi)) + stats.pareto.logpdf(kappa, 1.5) + log_excess
    for k, n in zip(successes, trials, strict=True):
        total += stats.betabinom.logpmf(k, n, phi * kappa, (1 - phi) * kappa)
    return special.logsumexp(total) + np.log(d_logit * d_excess)

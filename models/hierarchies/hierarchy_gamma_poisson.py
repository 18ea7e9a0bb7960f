"""Failure rates of 30 machines, pooled by a gamma distribution. Many have not yet failed.

The data are synthetic.
"""

import numpy as np
import pymc as pm
from scipy import special, stats

LOG_Z = -73.313922
UNCERTAINTY = 1e-5
MAX_EVALUATIONS = 130_000
SOURCE = (
    "The rates are integrated by the negative binomial closed form, and the two hyperparameters "
    "on a grid."
)


rng = np.random.RandomState(4)
hours = rng.lognormal(1.5, 1.2, 30)
failures = rng.poisson(hours * rng.gamma(0.7, 0.8, 30))

with pm.Model() as model:
    alpha = pm.Exponential("alpha", 1)
    beta = pm.Gamma("beta", 0.1, 1)
    rate = pm.Gamma("rate", alpha, beta, shape=30)
    pm.Poisson("failures", rate * hours, observed=failures)


def derive():
    log_alpha, d_alpha = np.linspace(-5, 3, 161, retstep=True)
    log_beta, d_beta = np.linspace(-9, 4, 261, retstep=True)
    alpha, beta = np.ix_(np.exp(log_alpha), np.exp(log_beta))
    total = -alpha + stats.gamma.logpdf(beta, 0.1) + np.log(alpha * beta)
    for count, exposure in zip(failures, hours, strict=True):
        total += stats.nbinom.logpmf(count, alpha, beta / (beta + exposure))
    return special.logsumexp(total) + np.log(d_alpha * d_beta)

"""Small models of hard kinds. Each function gives a fresh model and its log marginal likelihood."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc_extras.distributions import DiscreteMarkovChain
from scipy import integrate, special, stats

EFFECTS = np.array([1.9, -0.4, 0.3, -2.2, 0.8, 0.1, -1.1, 2.6])
SPARSE = np.array([0.1, -0.4, 0.9, 2.5, -1.2])


def log_quadrature(log_density, low, high):
    x = np.linspace(low, high, 801)
    logs = np.array([log_density(each) for each in x])
    return logs.max() + np.log(integrate.simpson(np.exp(logs - logs.max()), x=x))


def log_gamma_poisson(total, size, shape, rate):
    """Without the counts' factorials."""
    gammas = special.gammaln(shape + total) - special.gammaln(shape)
    return gammas + shape * np.log(rate) - (shape + total) * np.log(rate + size)


def log_filtered(log_likelihoods, step):
    """A random walk from N(0, 1), by the forward recursion on a grid."""
    x, width = np.linspace(-7, 7, 2801, retstep=True)
    mass, kernel = width * stats.norm.pdf(x), width * stats.norm.pdf(x, 0, step)
    for row in np.exp(log_likelihoods(x[:, None])).T:
        last = mass * row
        mass = np.convolve(last, kernel, mode="same")
    return np.log(last.sum())


def random_walk(size, step):
    return pm.GaussianRandomWalk("x", 0, step, init_dist=pm.Normal.dist(), steps=size - 1)


def linear():
    design = np.random.default_rng(0).normal(size=(8, 3))
    with pm.Model() as model:
        pm.Normal("y", design @ pm.Normal("b", 0, 2, shape=3), observed=EFFECTS)
    return model, stats.multivariate_normal.logpdf(EFFECTS, cov=4 * design @ design.T + np.eye(8))


def one_rate():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=3)
    return model, stats.nbinom.logpmf(3, 2, 0.5)


def _under_a_vague_scale(family, likelihood):
    """Nearly all of the prior lies where the likelihood has reached its limit at zero."""
    with pm.Model() as model:
        effect = family("effect", 0, pm.Gamma("scale", 0.01, 0.01), shape=8)
        pm.Normal("y", effect, observed=EFFECTS)
    prior = stats.gamma(0.01, scale=100)
    below = prior.logcdf(np.exp(-10)) + stats.norm.logpdf(EFFECTS).sum()
    above = log_quadrature(
        lambda u: prior.logpdf(np.exp(u)) + u + np.log(likelihood(np.exp(u))).sum(), -10, 6
    )
    return model, np.logaddexp(below, above)


def vague_normal_scale():
    return _under_a_vague_scale(pm.Normal, lambda s: stats.norm.pdf(EFFECTS, 0, np.hypot(1, s)))


def vague_laplace_scale():
    def convolved(b):
        sides = sum(special.erfcx((1 / b + sign * EFFECTS) / 2**0.5) for sign in (1, -1))
        return np.exp(-(EFFECTS**2) / 2) * sides / (4 * b)

    return _under_a_vague_scale(pm.Laplace, convolved)


def _spiked(prior):
    with pm.Model() as model:
        pm.Normal("y", prior(), observed=SPARSE)
    each = stats.norm.pdf(SPARSE[:, None], 0, np.hypot(1, [1e-5, 3])).mean(axis=1)
    return model, np.log(each).sum()


def spike_by_indicator():
    return _spiked(lambda: pm.Normal("b", 0, pt.switch(pm.Bernoulli("g", 0.5, shape=5), 3, 1e-5)))


def spike_by_mixture():
    return _spiked(lambda: pm.NormalMixture("b", [0.5, 0.5], [0, 0], [1e-5, 3], shape=5))


def outlier_in_a_series():
    """The walk may follow the seventh point or pass it by, and each has much of the mass."""
    y = 0.3 * np.sin(np.arange(14)) + 2.0 * (np.arange(14) == 6)
    with pm.Model() as model:
        pm.StudentT("y", nu=8, mu=random_walk(14, 0.4), sigma=0.04, observed=y)
    return model, log_filtered(lambda x: stats.t.logpdf(y, 8, x, 0.04), 0.4)


def squared_series():
    """Each stretch between two near zeros may have either sign."""
    y = (1.5 * np.sin(np.arange(40) / 3)) ** 2
    with pm.Model() as model:
        pm.Normal("y", random_walk(40, 0.4) ** 2, 0.2, observed=y)
    return model, log_filtered(lambda x: stats.norm.logpdf(y, x**2, 0.2), 0.4)


def counts_in_a_series():
    y = np.random.default_rng(0).poisson(np.exp(1 + np.sin(np.arange(30) / 4)))
    with pm.Model() as model:
        pm.Poisson("y", pt.exp(random_walk(30, 0.3)), observed=y)
    return model, log_filtered(lambda x: stats.poisson.logpmf(y, np.exp(x)), 0.3)


def zero_inflated_regression():
    """A rotation of the coefficients, which leaves their prior alone, separates the groups."""
    rng = np.random.default_rng(0)
    y = rng.poisson(1.5, (25, 6)) * (rng.random((25, 6)) < 0.8)
    design = np.linalg.qr(rng.normal(size=(6, 6)))[0]
    with pm.Model() as model:
        psi = pm.math.sigmoid(design @ pm.Normal("g", 0, 2, shape=6))
        pm.ZeroInflatedPoisson("y", psi, pt.exp(design @ pm.Normal("b", shape=6)), observed=y)
    g, b = np.linspace(-12, 12, 121)[:, None], np.linspace(-4, 3, 141)
    prior = stats.norm.logpdf(g, 0, 2) + stats.norm.logpdf(b) + np.log(0.2 * 0.05)
    psi, counts = special.expit(g), y[:, :, None, None]
    logs = np.log(psi * stats.poisson.pmf(counts, np.exp(b)) + (1 - psi) * (counts == 0))
    return model, special.logsumexp(prior + logs.sum(axis=0), axis=(1, 2)).sum()


def narrow_peak():
    """After Skilling (2006), Bayesian Analysis 1: a spike beside the top of a slab."""
    y, shifts, sds = np.zeros(16), [0, 0.15], [0.4, 0.02]
    with pm.Model() as model:
        x = pm.Normal("x", shape=16)
        parts = [
            pm.MvNormal.dist(x - shift, sd**2 * np.eye(16))
            for shift, sd in zip(shifts, sds, strict=True)
        ]
        pm.Mixture("y", [0.1, 0.9], parts, observed=y)
    logs = 16 * stats.norm.logpdf(shifts, 0, np.hypot(1, sds))
    return model, special.logsumexp(logs, b=[0.1, 0.9])


def narrow_peak_by_hand():
    def log_density(y, x):
        slab, spike = (
            pm.logp(pm.Normal.dist(x - a, b), y).sum() for a, b in zip(shifts, sds, strict=True)
        )
        return pt.log(0.1 * pt.exp(slab) + 0.9 * pt.exp(spike))

    shifts, sds = [0, 0.15], [0.4, 0.02]
    with pm.Model() as model:
        x = pm.Normal("x", shape=16)
        pm.CustomDist("y", x, logp=log_density, signature="(n)->(n)", observed=np.zeros(16))
    return model, narrow_peak()[1]


def spikes_at_the_data():
    """Most rows are measured almost exactly, and the prior is not normal."""
    with pm.Model() as model:
        x = pm.StudentT("x", nu=4, mu=0, sigma=2, shape=8)
        pm.NormalMixture("y", [0.7, 0.3], x[:, None], [1e-6, 1.0], observed=EFFECTS)
    prior = stats.t(4, 0, 2).logpdf
    slabs = [
        log_quadrature(lambda x, y=y: prior(x) - (x - y) ** 2 / 2, y - 8, y + 8) for y in EFFECTS
    ]
    slabs = np.log(0.3 / np.sqrt(2 * np.pi)) + np.array(slabs)
    return model, np.logaddexp(np.log(0.7) + prior(EFFECTS), slabs).sum()


def spike_and_laplace_slab():
    with pm.Model() as model:
        parts = [pm.Normal.dist(0, 1e-6), pm.Laplace.dist(0, 2)]
        pm.Normal("y", pm.Mixture("x", [0.5, 0.5], parts, shape=5), 1, observed=SPARSE)
    sides = [special.log_ndtr(s * SPARSE - 0.5) - s * SPARSE / 2 for s in (1, -1)]
    slab = np.logaddexp(*sides) + 1 / 8 - np.log(4)
    return model, (np.logaddexp(stats.norm.logpdf(SPARSE), slab) - np.log(2)).sum()


def many_variables():
    with pm.Model() as model:
        for i in range(40):
            pm.Normal(f"y{i}", pm.Normal(f"x{i}"), observed=i / 20)
    return model, stats.norm.logpdf(np.arange(40) / 20, 0, 2**0.5).sum()


def repeated_rows():
    y = np.random.default_rng(0).binomial(1, 0.3, 20_000)
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=y)
    return model, special.betaln(2 + y.sum(), 2 + (1 - y).sum()) - special.betaln(2, 2)


def rare_interaction():
    """No draw from the prior would show that the indicators interact."""
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=14)
        pm.Normal("y", z + 3 * z.prod(), observed=np.ones(14))
    on, off, shifted = stats.norm.pdf(1, [1, 0, 4])
    return model, np.log(((on + off) ** 14 - on**14 + shifted**14) / 2**14)


def hidden_chain():
    y, moves = np.tile(EFFECTS, 2), np.array([[0.9, 0.1], [0.3, 0.7]])
    with pm.Model() as model:
        states = [pm.Bernoulli("z0", 0.5)]
        for t in range(1, len(y)):
            states.append(pm.Bernoulli(f"z{t}", 0.1 + 0.6 * states[-1]))
        pm.Normal("y", 2 * pt.stack(states), observed=y)
    mass = np.full(2, 0.5)
    for value in y:
        mass = (mass * stats.norm.pdf(value, [0, 2])) @ moves
    return model, np.log(mass.sum())


def markov_chain():
    """``hidden_chain`` as one variable, whose density reads a table at two random indices."""
    moves = np.array([[0.9, 0.1], [0.3, 0.7]])
    with pm.Model() as model:
        states = DiscreteMarkovChain("z", P=moves, init_dist=pm.Bernoulli.dist(0.5), shape=16)
        pm.Normal("y", 2 * states, observed=np.tile(EFFECTS, 2))
    return model, hidden_chain()[1]


def sum_of_indicators():
    """Too many meet in one factor to be summed out."""
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("z", 0.3, shape=30).sum(), 2, observed=16)
    k = np.arange(31)
    return model, np.log(stats.binom.pmf(k, 30, 0.3) @ stats.norm.pdf(16, k, 2))


def two_signs(size=3):
    """Each coordinate is seen only through its square, and the coordinates are then rotated."""
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0]
    with pm.Model() as model:
        x = rotation @ pm.Normal("x", 0, 2, shape=size) + 0.3
        pm.Normal("y", x**2, 0.5, observed=np.full(size, 4.0))
    return model, size * _log_square()


def _log_square():
    return log_quadrature(
        lambda x: stats.norm.logpdf(x, 0.3, 2) + stats.norm.logpdf(4, x**2, 0.5), -4, 4
    )


def separate_pairs(count=4):
    """Each pair has two modes, so together they have ``2 ** count``."""
    with pm.Model() as model:
        x = pm.Normal("x", 0.15, 2**0.5, shape=(count, 2)).sum(axis=1)
        pm.Normal("y", x**2, 0.5, observed=np.full(count, 4.0))
    return model, count * _log_square()


def _pooled(rates):
    y = np.random.default_rng(0).negative_binomial(2, 0.4, 20)
    with pm.Model() as model:
        pm.Poisson("y", rates(pm.LogNormal("beta")), observed=y)
    return model, log_quadrature(
        lambda u: stats.norm.logpdf(u) + stats.nbinom.logpmf(y, 2, special.expit(u)).sum(), -4, 4
    )


def conjugate_rates():
    return _pooled(lambda beta: pm.Gamma("rate", 2, beta, shape=20))


def pooled_rates():
    """The same, written so that the graph does not show it to be conjugate."""
    return _pooled(lambda beta: 1 / pm.InverseGamma("wait", 2, beta, shape=20))


def ordered_changes():
    y, time = np.random.default_rng(0).poisson(np.repeat([2, 6, 3], 8)), np.arange(24)
    with pm.Model() as model:
        first = pm.DiscreteUniform("first", 1, 22)
        second = pm.DiscreteUniform("second", first + 1, 23)
        rate = pm.Gamma("rate", 2, 0.5, shape=3)
        later = pm.math.switch(time < second, rate[1], rate[2])
        pm.Poisson("y", pm.math.switch(time < first, rate[0], later), observed=y)
    logs = [
        sum(log_gamma_poisson(part.sum(), len(part), 2, 0.5) for part in np.split(y, [a, b]))
        - np.log(22 * (23 - a))
        for a in range(1, 23)
        for b in range(a + 1, 24)
    ]
    return model, special.logsumexp(logs) - special.gammaln(y + 1).sum()


def pooled_pairs():
    """Sixteen groups have a rate and a share of zeros each. The truth sums over the true zeros."""
    rng = np.random.default_rng(0)
    y = rng.poisson(rng.gamma(3, 1, 16), (6, 16)) * (rng.random((6, 16)) < 0.7)
    with pm.Model() as model:
        rate = pm.Gamma("rate", 3, pm.LogNormal("beta"), shape=16)
        pm.ZeroInflatedPoisson("y", pm.Beta("psi", 2, 2, shape=16), rate, observed=y)
    off = np.arange(7)[:, None]
    ways = special.comb((y == 0).sum(axis=0), off) * special.beta(8 - off, 2 + off) * 6

    def given(u):
        logs = log_gamma_poisson(y.sum(axis=0), 6 - off, 3, np.exp(u))
        return stats.norm.logpdf(u) + special.logsumexp(logs, axis=0, b=ways).sum()

    return model, log_quadrature(given, -4, 4) - special.gammaln(y + 1).sum()


def five_heavy_effects():
    """Student t effects as a scale mixture. Strong data make a funnel of their standard draws."""
    y = np.array([9, 0, 0, 2, 1])
    with pm.Model() as model:
        scale = pm.Uniform("scale", 0, 40) / pm.math.sqrt(pm.Gamma("local", 2, 2, shape=5))
        pm.Poisson("y", pm.math.exp(pm.Normal("effect", 0, scale)), observed=y)
    effect = np.sinh(u := np.linspace(-10, 2.5, 20_001))
    rows = stats.poisson.pmf(y[:, None], np.exp(effect)) * np.cosh(u) * (u[1] - u[0])

    def given(log_scale):
        masses = rows @ stats.t.pdf(effect, 4, scale=np.exp(log_scale))
        return log_scale - np.log(40) + np.log(masses).sum()

    return model, log_quadrature(given, -5, np.log(40))


def zero_sum_effects():
    y = np.random.default_rng(0).normal(size=(4, 3))
    with pm.Model() as model:
        effects = pm.ZeroSumNormal("effects", pm.HalfNormal("sd"), shape=y.shape, n_zerosum_axes=2)
        pm.Normal("y", effects, 1, observed=y)
    shape = np.kron(np.eye(4) - 1 / 4, np.eye(3) - 1 / 3)

    def given(sd):
        marginal = stats.multivariate_normal(cov=np.eye(y.size) + sd**2 * shape)
        return stats.halfnorm.logpdf(sd) + marginal.logpdf(y.ravel())

    return model, log_quadrature(given, 0, 6)


def soft_sum():
    """A sum of 300 effects is held near zero. The Student t is a normal to within rounding."""
    y = np.random.default_rng(0).normal(0.1, 1.4, 300)
    with pm.Model() as model:
        effects = pm.Normal("effects", shape=len(y))
        pm.Normal("sum", effects.sum(), 0.1, observed=0)
        pm.StudentT("y", 1e7, mu=effects, sigma=1, observed=y)
    rows = np.r_[np.eye(len(y)), np.ones((1, len(y)))]
    covariance = rows @ rows.T + np.diag(np.r_[np.ones(len(y)), 0.01])
    return model, stats.multivariate_normal(cov=covariance).logpdf(np.r_[y, 0])


def unknown_total():
    """Raftery's counts of waterbuck, out of an unknown number of animals."""
    y, totals = np.array([53, 57, 66, 67, 72]), np.arange(72, 5001)[:, None]
    with pm.Model() as model:
        pm.Binomial("y", pm.DiscreteUniform("total", 1, 5000), pm.Beta("p", 1, 1), observed=y)
    ways = special.gammaln(totals + 1) - special.gammaln(totals - y + 1) - special.gammaln(y + 1)
    logs = ways.sum(axis=1) + special.betaln(1 + y.sum(), 1 + (totals - y).sum(axis=1))
    return model, special.logsumexp(logs) - np.log(5000)


def repeated_ratings():
    y, group = np.random.default_rng(0).integers([[3], [2]], size=(2, 1200))
    cuts = np.array([-0.7, 0.7])
    with pm.Model() as model:
        pm.OrderedLogistic("y", pm.Normal("b") * group, cuts, observed=y, compute_p=False)

    def given(b):
        below = special.expit(np.r_[-np.inf, cuts, np.inf][[y, y + 1]] - b * group)
        return stats.norm.logpdf(b) + np.log(below[1] - below[0]).sum()

    return model, log_quadrature(given, -1, 1)

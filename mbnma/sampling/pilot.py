"""Choose the whitening: first by Gauss-Newton and a Laplace approximation, later from draws."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mbnma.curves import namespace as numeric
from mbnma.model.blocks import Block
from mbnma.model.mean import response_slopes
from mbnma.sampling.conditional import arm_likelihoods
from mbnma.sampling.draws import thinned
from mbnma.sampling.target import Target, Whitening

MOST_ROUNDS, MOST_STEPS = 20, 40
STEP_LENGTHS = np.r_[0, 0.5 ** np.arange(12)]
LONGEST_HYPER_STEP, WIDEST_HYPER_SD, MOST_SKEW = 1.0, 2.0, 0.7
HOPS, RUGGED, FAR_BELOW = 20, 3, 10  # the last two are differences in log density
REFRESH_DRAWS, SPREAD_DRAWS = 100, 1000
MOST_SURE = 1.5  # an arm's information, over the inverse of its draws' covariance
WILDEST_SLOPE = 1e6  # of the log density at a whitening's centre, where a normal's would be 0


def pilot(target: Target, start: np.ndarray | None = None) -> Whitening:
    """Whiten a target about the highest mode that is found, and return that whitening."""
    with np.errstate(all="ignore"):
        modes = [_mode(target, point) for point in (_starts(target) if start is None else [start])]
        if np.ptp([height for height, _ in modes]) > RUGGED:
            for move in _hops(target):
                target.whiten(_highest(modes))
                (point,) = target.whitened.evaluate(np.zeros(target.size), "plain")
                modes.append(_mode(target, point + move))
        target.whiten(whitening := _highest(modes))
        if target.n_hyper:
            target.whiten(whitening := _shaped(target, whitening))
    return whitening


def _highest(modes: list[tuple[float, Whitening]]) -> Whitening:
    return max(modes, key=lambda mode: mode[0])[1]


def refresh(target: Target, plain: np.ndarray) -> None:
    """Whiten a target to suit draws [chain, draw, coordinate], unless the result is unusable.

    Chains in a mode far below another's are left out, so that the next round starts in the higher one.
    """
    before = target.whitening
    with np.errstate(all="ignore"):
        heights = target.plain.evaluate(plain, "log_density")[0][..., 0]
        low = heights.mean(1) < heights.mean(1).max() - max(FAR_BELOW, heights.std(1).min())
        target.whiten(refreshed(target, plain[~low]))
        density, slope = target.whitened.gradient(np.zeros(target.size), "log_density")
        if not (np.isfinite(density) and np.abs(slope).max() < WILDEST_SLOPE):
            target.whiten(before)


def refreshed(target: Target, plain: np.ndarray) -> Whitening:
    """Return the whitening that suits posterior draws, which are in plain coordinates."""
    plain = plain.reshape(-1, target.size)
    information, pull = approximation(target, thinned(plain, REFRESH_DRAWS))
    tempered = _tempered(target, thinned(plain, SPREAD_DRAWS), information, pull)
    return Whitening(*tempered, *hyper_map(target, plain))


def hyper_map(target: Target, plain: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centre, root and skew that suit the hyperparameters of draws [draw, coordinate]."""
    hyper = plain[:, : target.n_hyper]
    centred = hyper - hyper.mean(0)
    root = np.linalg.cholesky(centred.T @ centred / len(hyper) + 1e-10 * np.eye(target.n_hyper))
    low, middle, high = np.quantile(np.linalg.solve(root, hyper.T), [0.025, 0.5, 0.975], axis=1)
    scale, skew = _two_sided(np.maximum(middle - low, 0.1), np.maximum(high - middle, 0.1), 1.96)
    return root @ middle, root * scale, skew


def _tempered(
    target: Target, plain: np.ndarray, information: np.ndarray, pull: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weaken each arm's W and c in the directions where they are surer than its draws.

    A rate that has reached its plateau by the arm's first visit is bounded on one side alone, which no tangent shows.
    """
    theta = target.plain.evaluate(plain, "theta")[0].reshape(-1, *target.shape).T  # [arm, parameter, draw]
    mean, information, pull = theta.mean(-1, keepdims=True), information.T, pull.T[..., None]
    covariance = (theta - mean) @ (theta - mean).mT / len(plain)
    variances, axes = np.linalg.eigh(np.nan_to_num(covariance, posinf=0, neginf=0))
    root = axes * np.sqrt(np.maximum(variances, 0))[:, None]
    sureness, turn = np.linalg.eigh(root.mT @ information @ root)
    # Along each of these directions d, W holds (W d)(W d)' / sureness, of which a share is given up.
    directions = root @ turn
    excess = np.maximum(sureness - MOST_SURE, 0) / np.maximum(sureness, MOST_SURE) ** 2
    lost = (information @ directions * excess[:, None]) @ directions.mT
    return (information - lost @ information).T, (pull - lost @ pull)[..., 0].T


def approximation(target: Target, plain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each arm's W and c, averaged over points. This is the fixed point of a Gaussian approximation."""
    design = target.design
    theta = np.moveaxis(target.plain.evaluate(plain, "theta")[0].reshape(-1, *target.shape), 1, 0)
    if target.exact:
        # An average over a curved ridge is sure of every direction. Exact amplitudes need only its tangent.
        theta, plain = np.median(theta, axis=1, keepdims=True), np.median(plain, axis=0, keepdims=True)
    eta, slopes = response_slopes(design, dict(zip(design.parameters, theta, strict=True)))
    arms, row = np.zeros((2, 1)) if target.left_out is None else target.left_out
    values = target.coordinates.variables(numeric, plain)[0]
    u, z = design.likelihood.linearise(eta, np.r_[slopes, [np.broadcast_to(row, eta.shape)]], values)
    marks = None if target.left_out is None else (arms, u[-1])
    information, pull = map(
        np.array, arm_likelihoods(numeric, u[:-1], z, target.row_arm, target.shape[1], marks)
    )
    pull += (information * theta).sum(1)
    information, pull = (np.nan_to_num(x.mean(-2), posinf=0, neginf=0) for x in (information, pull))
    return information, pull


def _starts(target: Target) -> Iterator[np.ndarray]:
    """Yield the typical point and, for a curve with rates, others from which another mode might be reached.

    Trials can often be read as differing either in their amplitudes or in their rates.
    """
    coordinates, (blocks, of_rate) = target.coordinates, _blocks(target)
    is_sd = np.array([block.kind == "sd" for block in blocks])
    is_level = of_rate & [block.term in ("study", "shared") for block in blocks]
    yield coordinates.start()
    for side in (-1, 1) if is_level.any() else ():
        yield coordinates.start() + 1.5 * side * (is_level + is_sd * np.where(of_rate, 1, -1))


def _hops(target: Target) -> np.ndarray:
    """Return jumps in some of the rates at a time. Where the starts disagree, each study can have its own modes."""
    rng, shape = np.random.default_rng(0), (HOPS, target.size)
    return rng.normal(0, 3, shape) * (rng.random(shape) < 0.3) * _blocks(target)[1]


def _blocks(target: Target) -> tuple[list[Block], np.ndarray]:
    """Return each coordinate's block, and whether it belongs to one of the curve's rates."""
    rates = {p.name for p in target.design.curve.parameters if p.link == "log"}
    variables = (*target.coordinates.hyper, *target.coordinates.latent)
    blocks = [variable.block for variable in variables for _ in range(len(variable))]
    return blocks, np.array([block.parameter in rates for block in blocks])


def _mode(target: Target, point: np.ndarray) -> tuple[float, Whitening]:
    """Alternate between the latent coefficients' mode and a Newton step in the hyperparameters.

    Also return the Laplace approximation to the hyperparameters' log density there.
    """
    point, whitening = _latent_mode(target, point)
    for _ in range(MOST_ROUNDS if target.n_hyper else 0):
        step = _covariance(target) @ _marginal_slope(target, np.zeros(target.n_hyper))
        moves = _padded(
            target, STEP_LENGTHS[:, None] * step / max(1, np.abs(step).max() / LONGEST_HYPER_STEP)
        )
        density = _heights(target, moves)
        if not density.max() > density[0] + 0.01:
            break
        point, whitening = _latent_mode(target, target.whitened.evaluate(moves[density.argmax()], "plain")[0])
    return float(_heights(target, np.zeros(target.size))), whitening


def _latent_mode(target: Target, point: np.ndarray) -> tuple[np.ndarray, Whitening]:
    """Take Gauss-Newton steps at fixed hyperparameters, and leave the target whitened about the result.

    A whole step is the whitening's centre. Where that overshoots, as on the plateau of a rate with a vague
    prior, the arms' parameters are tied ever more tightly to their present values (Levenberg-Marquardt).
    """
    size, damping = target.n_hyper, 0.0
    ties = np.array([target.design.scales[name].size ** -2 for name in target.design.parameters])
    for _ in range(MOST_STEPS):
        information, pull = approximation(target, point[None])
        theta = target.plain.evaluate(point, "theta")[0].reshape(target.shape)
        information, pull = (
            information + damping * np.diag(ties)[..., None],
            pull + damping * ties[:, None] * theta,
        )
        whitening = Whitening(information, pull, point[:size], np.eye(size), np.zeros(size))
        target.whiten(whitening)
        (proposal,) = target.whitened.evaluate(np.zeros(target.size), "plain")
        tried = point + STEP_LENGTHS[:, None] * (proposal - point)
        tried[0] = point
        density = np.nan_to_num(
            target.plain.evaluate(tried, "log_density")[0][:, 0], nan=-np.inf, neginf=-np.inf
        )
        point, overshoots = tried[density.argmax()], not density[1] > density[0] - 1
        if not overshoots and not density.max() > density[0] + 0.02:
            break
        if overshoots and not density.max() > density[0] + 1:
            damping = min(max(10 * damping, 0.01), 1e4)
    return point, whitening


def _padded(target: Target, hyper: np.ndarray) -> np.ndarray:
    """Return points at which the latent coefficients have their conditional mode."""
    return np.concatenate([hyper, np.zeros((*hyper.shape[:-1], target.size - target.n_hyper))], axis=-1)


def _heights(target: Target, points: np.ndarray) -> np.ndarray:
    return np.nan_to_num(target.whitened.evaluate(points, "log_density")[0][..., 0], nan=-1e30, neginf=-1e30)


def _marginal_slope(target: Target, move: np.ndarray) -> np.ndarray:
    slope = target.whitened.gradient(_padded(target, move), "log_density")[1][: len(move)]
    return np.nan_to_num(slope, posinf=0, neginf=0)


def _covariance(target: Target) -> np.ndarray:
    """Return the inverse curvature of the hyperparameters' marginal density, made positive and bounded."""
    size, step = target.n_hyper, 1e-4
    slopes = np.array([_marginal_slope(target, move) for move in np.eye(size + 1, size) * step])
    curvature = (slopes[-1] - slopes[:-1]) / step
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return (vectors / np.clip(np.abs(values), WIDEST_HYPER_SD**-2, 1e8)) @ vectors.T


def _shaped(target: Target, whitening: Whitening) -> Whitening:
    """Give the hyperparameters the curvature of their marginal density, and its skew along each axis."""
    root = np.linalg.cholesky(_covariance(target))
    # How far each axis must be followed, either way, for the density to fall as a normal's does in two SDs.
    distances = np.r_[0, np.geomspace(0.5, 8, 10)]
    density = _heights(
        target, _padded(target, np.multiply.outer([-1, 1], root.T[:, None] * distances[:, None]))
    )
    fall = np.sqrt(np.maximum.accumulate(2 * (density[..., :1] - density), axis=-1))
    below, above = np.maximum([[np.interp(2, profile, distances) for profile in side] for side in fall], 0.5)
    scale, skew = _two_sided(below, above, 2)
    return replace(whitening, root=root * scale, skew=skew)


def _two_sided(below: np.ndarray, above: np.ndarray, at: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and skew that take -`at` and `at` to the given distances from the centre."""
    scale = (below + above) / (2 * at)
    return scale, np.clip((above - below) / (2 * scale * (np.hypot(1, at) - 1)), -MOST_SKEW, MOST_SKEW)

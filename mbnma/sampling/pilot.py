"""Choose the whitening: first by Gauss-Newton and a Laplace approximation, later from draws."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from mbnma.curves import namespace as numeric
from mbnma.model.mean import response_slopes
from mbnma.sampling.target import Target, Whitening

MOST_ROUNDS, MOST_STEPS = 12, 40
WIDEST_HYPER_SD = 2.0
MOST_SKEW = 0.6
REFRESH_DRAWS = 100


def pilot(target: Target, start: np.ndarray | None = None) -> Whitening:
    """Alternate between the mode of the latent coefficients and the marginal mode of the hyperparameters."""
    size = target.n_hyper
    point = target.coordinates.start() if start is None else start
    with np.errstate(all="ignore"):
        point, whitening = _latent_mode(target, point)
        for _ in range(MOST_ROUNDS if size else 0):
            move = _hyper_mode(target)
            (point,) = target.whitened.evaluate(np.r_[move, np.zeros(target.size - size)], "plain")
            point, whitening = _latent_mode(target, point)
            if np.abs(move).max() < 0.1:
                break
        whitening = _shaped(target, whitening) if size else whitening
    target.whiten(whitening)
    return whitening


def refreshed(target: Target, plain: np.ndarray) -> Whitening:
    """Return the whitening that suits posterior draws, which are in plain coordinates."""
    plain = plain.reshape(-1, target.size)
    information, pull = approximation(target, plain[:: max(1, len(plain) // REFRESH_DRAWS)])
    hyper = plain[:, : target.n_hyper]
    centred = hyper - hyper.mean(0)
    root = np.linalg.cholesky(centred.T @ centred / len(hyper) + 1e-10 * np.eye(target.n_hyper))
    low, middle, high = np.quantile(np.linalg.solve(root, hyper.T), [0.025, 0.5, 0.975], axis=1)
    scale, skew = _two_sided(np.maximum(middle - low, 0.1), np.maximum(high - middle, 0.1), 1.96)
    return Whitening(information, pull, root @ middle, root * scale, skew)


def approximation(target: Target, plain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each arm's W and c, averaged over points. This is the fixed point of a Gaussian approximation."""
    design = target.design
    theta = np.moveaxis(target.plain.evaluate(plain, "theta")[0].reshape(-1, *target.shape), 1, 0)
    eta, slopes = response_slopes(design, dict(zip(design.parameters, theta, strict=True)))
    values = target.coordinates.variables(numeric, plain)[0]
    if target.left_out is None:
        u, z = design.likelihood.linearise(eta, slopes, values)
    else:
        # Leaving out a row is giving it a coefficient of its own, which is then projected out.
        arms, row = target.left_out
        u, z = design.likelihood.linearise(eta, np.r_[slopes, [np.broadcast_to(row, eta.shape)]], values)
        u, own = u[:-1], u[-1] / (np.linalg.norm(u[-1], axis=-1, keepdims=True) if row.any() else 1)
        u = (u - numeric.total(u * own) * own) * (1 - arms)
    information = numeric.segment_sum(u[:, None] * u, target.row_arm, target.shape[1])
    pull = numeric.segment_sum(u * z, target.row_arm, target.shape[1]) + (information * theta).sum(1)
    information, pull = (np.nan_to_num(x.mean(-2), posinf=0, neginf=0) for x in (information, pull))
    return information, pull


def _latent_mode(target: Target, point: np.ndarray) -> tuple[np.ndarray, Whitening]:
    """Take Gauss-Newton steps at fixed hyperparameters, and leave the target whitened about the result."""
    size, lengths = target.n_hyper, np.r_[0, 0.5 ** np.arange(14)]
    for _ in range(MOST_STEPS):
        whitening = Whitening(*approximation(target, point[None]), point[:size], np.eye(size), np.zeros(size))
        target.whiten(whitening)
        (proposal,) = target.whitened.evaluate(np.zeros(target.size), "plain")
        tried = point + lengths[:, None] * np.nan_to_num(proposal - point)
        density = np.nan_to_num(target.plain.evaluate(tried, "log_density")[0][:, 0], nan=-np.inf)
        if not density.max() > density[0] + 0.02:
            break
        point = tried[density.argmax()]
    return point, whitening


def _marginal(target: Target, move: np.ndarray) -> tuple[float, np.ndarray]:
    """Return minus the Laplace approximation to the hyperparameters' log density, and its gradient."""
    value, gradient = target.whitened.gradient(np.r_[move, np.zeros(target.size - len(move))], "log_density")
    return (-value, -gradient[: len(move)]) if np.isfinite(value + gradient.sum()) else (1e30, move)


def _hyper_mode(target: Target) -> np.ndarray:
    start, bounds = np.zeros(target.n_hyper), [(-1.5, 1.5)] * target.n_hyper
    height = _marginal(target, start)[0]

    def objective(move: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _marginal(target, move)
        return min(value - height, 1e6), gradient

    return minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 30, "gtol": 0.03}
    ).x


def _shaped(target: Target, whitening: Whitening) -> Whitening:
    """Give the hyperparameters the curvature of their marginal density, and its skew along each axis."""
    size = target.n_hyper
    slopes = np.array([_marginal(target, move)[1] for move in np.r_[np.eye(size), -np.eye(size)] * 1e-3])
    curvature = (slopes[:size] - slopes[size:]) / 2e-3
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    root = np.linalg.cholesky((vectors / np.clip(values, WIDEST_HYPER_SD**-2, 1e8)) @ vectors.T)

    # How far each axis must be followed, either way, for the density to fall as a normal's does in two SDs.
    distances = np.r_[0, np.geomspace(0.5, 8, 10)]
    points = np.zeros((2, size, len(distances), target.size))
    points[..., :size] = np.multiply.outer([-1, 1], root.T[:, None] * distances[:, None])
    density = np.nan_to_num(
        target.whitened.evaluate(points, "log_density")[0][..., 0], nan=-1e30, neginf=-1e30
    )
    fall = np.sqrt(np.maximum.accumulate(2 * (density[..., :1] - density), axis=-1))
    below, above = np.maximum([[np.interp(2, profile, distances) for profile in side] for side in fall], 0.5)
    scale, skew = _two_sided(below, above, 2)
    return replace(whitening, root=root * scale, skew=skew)


def _two_sided(below: np.ndarray, above: np.ndarray, at: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and skew that take -`at` and `at` to the given distances from the centre."""
    scale = (below + above) / (2 * at)
    return scale, np.clip((above - below) / (2 * scale * (np.hypot(1, at) - 1)), -MOST_SKEW, MOST_SKEW)

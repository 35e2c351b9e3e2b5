"""The search for the wiring of `esqfl-tuned`: which qubit controls each of its 36 rotations, and which it turns.

It tries thousands of wirings, so it trains each centrally, briefly, and on a small stand-in for the circuit.
RY gates keep real amplitudes real, which makes a whole circuit one real 16×16 matrix. No test digit is read.
"""

from functools import reduce
from itertools import product

import numpy as np

from simfl.data.named_sets import SHIPPED_FILE

QUBITS, GATES_PER_LAYER, OFFSET, LOGIT_SCALE = 4, 12, 0.05, 12
TRIALS_BY_LAYER = (900, 400, 300)
STEPS, BATCH, STEP_SIZE, MOMENTUM = 70, 256, 0.08, 0.88

PAIRS = list(product(range(QUBITS), repeat=2))
MESH = [PAIRS.index((qubit, (qubit + reach) % QUBITS)) for reach in range(1, QUBITS) for qubit in range(QUBITS)]
SIGNS = (1 - 2 * (np.arange(2**QUBITS) >> np.arange(QUBITS)[::-1, None] & 1)).astype(np.float32)
IDENTITY = np.eye(2**QUBITS, dtype=np.float32)


def generator(control: int, target: int) -> np.ndarray:
    """Give the matrix A for which the gate is exp(θ·A/2). A qubit that controls itself is simply turned."""
    factors = {control: np.diag([0, 1]), target: np.array([[0, -1], [1, 0]])}
    return reduce(np.kron, [factors.get(qubit, np.eye(2)) for qubit in range(QUBITS)]).astype(np.float32)


GENERATORS = np.array([generator(*pair) for pair in PAIRS])
SQUARES = GENERATORS @ GENERATORS


def training_digits() -> tuple[np.ndarray, np.ndarray]:
    """Give the encoded training digits 0 to 3 and their one-hot labels, shuffled, with a column for each."""
    with np.load(SHIPPED_FILE) as arrays:
        pixels, labels = arrays["x_train"] / 255 - OFFSET, arrays["y_train"]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels < QUBITS))
    states = pixels[rows] / np.linalg.norm(pixels[rows], axis=1, keepdims=True)
    return states.T.astype(np.float32, order="C"), np.eye(QUBITS, dtype=np.float32)[:, labels[rows]]


def read(wiring: list[int], angles: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the circuit's matrix after each gate, and the amplitudes and the classes' chances after each layer."""
    halves = angles[:, None, None] / 2
    matrices = IDENTITY + np.sin(halves) * GENERATORS[wiring] + (1 - np.cos(halves)) * SQUARES[wiring]
    for gate in range(1, len(wiring)):
        matrices[gate] = matrices[gate] @ matrices[gate - 1]
    amplitudes = matrices[GATES_PER_LAYER - 1 :: GATES_PER_LAYER] @ states
    odds = np.exp(LOGIT_SCALE * SIGNS @ amplitudes**2)
    return matrices, amplitudes, odds / odds.sum(axis=1, keepdims=True)


def gradient(wiring: list[int], angles: np.ndarray, states: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give the gradient of the cross-entropy, summed over the depths."""
    matrices, amplitudes, chances = read(wiring, angles, states)
    by_matrix = LOGIT_SCALE * (SIGNS.T @ (chances - labels) * amplitudes) @ states.T / states.shape[1]
    at_start = matrices[GATES_PER_LAYER - 1 :: GATES_PER_LAYER].transpose(0, 2, 1) @ by_matrix
    # A gate moves its own depth and every deeper one.
    at_start = np.cumsum(at_start[::-1], axis=0)[::-1].repeat(GATES_PER_LAYER, axis=0)
    return np.einsum("gij,gij->g", matrices @ at_start, GENERATORS[wiring] @ matrices)


def score(wiring: list[int], states: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Train from zero, and give the loss and each depth's accuracy on digits that the training did not use."""
    angles, velocity = np.zeros((2, len(wiring)), np.float32)
    for step in range(STEPS):
        batch = slice(step * BATCH, (step + 1) * BATCH)
        velocity = MOMENTUM * velocity + gradient(wiring, angles, states[:, batch], labels[:, batch])
        angles = angles - STEP_SIZE * min(1, 3 * (1 - step / STEPS)) * velocity
    chances = read(wiring, angles, states[:, -4000:])[2]
    right = (chances * labels[:, -4000:]).sum(axis=1)
    return -np.log(right).mean(axis=1).sum(), (right == chances.max(axis=1)).mean(axis=1)


def main() -> None:
    """Add a layer of the mesh, then keep each random change to that layer which lowers the loss."""
    digits, rng, wiring = training_digits(), np.random.default_rng(0), []
    for trials in TRIALS_BY_LAYER:
        first, wiring = len(wiring), wiring + MESH
        loss, accuracy = score(wiring, *digits)
        for _ in range(trials):
            changed = wiring.copy()
            del changed[rng.integers(first, len(wiring))]
            changed.insert(rng.integers(first, len(wiring)), rng.integers(len(PAIRS)))
            if (result := score(changed, *digits))[0] < loss:
                wiring, (loss, accuracy) = changed, result
        layer = [list(PAIRS[gate]) for gate in wiring[first:]]
        print(f"{layer}  # Accuracy of the stand-in: {(100 * accuracy).round(1)}", flush=True)


if __name__ == "__main__":
    main()

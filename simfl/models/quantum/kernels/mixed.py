"""Operations on density matrices of `size` rows, stored with shape (size², LANES) and one sample in each lane.

A Hermitian matrix ρ is kept as the real matrix M = Re ρ + Im ρ, which halves the memory and the arithmetic.
Then M[j, i] + i·M[i, j] = (1 + i)·ρ[i, j], so gates act on such pairs with no conversion. The diagonal of M is
that of ρ, and Tr(AB) is the plain dot product of the stored forms. A `pull` is ∂loss/∂ρ, stored in the same way.
"""

from typing import Any

from simfl.models.quantum.arrays import Indices, Reals
from simfl.models.quantum.kernels.lane_maths import inlined
from simfl.models.quantum.kernels.lanes import conjugate, imaginary_part, join, load, real_part, spread, store


@inlined
def _get(state: Reals, size: int, row: int, column: int) -> Any:
    return join(load(state, column * size + row), load(state, row * size + column))


@inlined
def _put(state: Reals, size: int, row: int, column: int, value: Any) -> None:
    store(state, column * size + row, real_part(value))
    store(state, row * size + column, imaginary_part(value))


@inlined
def _increase(state: Reals, index: int, amount: Any) -> None:
    store(state, index, load(state, index) + amount)


@inlined
def project(vector: Reals, state: Reals) -> None:
    """Make the density matrix of a state vector."""
    size = len(vector)
    for row in range(size):
        amplitude = (1 + 1j) * load(vector, row)
        for column in range(row + 1):
            _put(state, size, row, column, amplitude * conjugate(load(vector, column)))


@inlined
def turn(state: Reals, size: int, wiring: Indices, u: Any) -> None:
    """Replace ρ by UρU†. Each 2×2 block on the target stands for its mirror image too."""
    target, held, controls = wiring[0], wiring[1], wiring[2]
    free = 0
    while free < size:
        i, j = free | controls, 0
        while j < size:
            both_on = j & held == controls
            if j <= i or not both_on:
                a, b = _get(state, size, i, j), _get(state, size, i | target, j)
                a, b = u[0] * a + u[1] * b, u[2] * a + u[3] * b
                c, d = _get(state, size, i, j | target), _get(state, size, i | target, j | target)
                c, d = u[0] * c + u[1] * d, u[2] * c + u[3] * d
                if both_on:
                    a, c = a * conjugate(u[0]) + c * conjugate(u[1]), a * conjugate(u[2]) + c * conjugate(u[3])
                    b, d = b * conjugate(u[0]) + d * conjugate(u[1]), b * conjugate(u[2]) + d * conjugate(u[3])
                _put(state, size, i, j, a)
                _put(state, size, i | target, j, b)
                _put(state, size, i, j | target, c)
                _put(state, size, i | target, j | target, d)
            j = ((j | target) + 1) & ~target
        free = ((free | held) + 1) & ~held


@inlined
def outer_product(state: Reals, pull: Reals, size: int, wiring: Indices) -> Any:
    """Trace the other qubits out of ρ · pull, where the controls are on, to leave a 2×2 matrix on the target."""
    target, held, controls = wiring[0], wiring[1], wiring[2]
    n0 = n1 = n2 = n3 = spread(0j)
    free = 0
    while free < size:
        low = free | controls
        for column in range(size):
            a, b = _get(state, size, low, column), _get(state, size, low | target, column)
            p, q = _get(pull, size, low, column), _get(pull, size, low | target, column)
            n0, n1 = n0 + a * conjugate(p), n1 + a * conjugate(q)
            n2, n3 = n2 + b * conjugate(p), n3 + b * conjugate(q)
        free = ((free | held) + 1) & ~held
    return 0.5 * n0, 0.5 * n1, 0.5 * n2, 0.5 * n3


@inlined
def depolarise(state: Reals, size: int, bits: int, kept: float) -> None:
    """Keep this share of ρ, and in the rest replace the one or two qubits at `bits` by the fully mixed state."""
    # The mixed part goes in first, so that one plain pass can then scale everything. A share of 0 would divide by 0.
    kept = kept if abs(kept) > 1e-100 else 1e-100
    low = bits & -bits
    first, second = low * (size + 1), (bits ^ low) * (size + 1)
    gain = (1 - kept) / kept / (4 if second else 2)
    i = 0
    while i < size:
        j = 0
        while j < size:
            corner = i * size + j
            added = load(state, corner) + load(state, corner + first)
            if second:
                added = added + load(state, corner + second) + load(state, corner + first + second)
                _increase(state, corner + second, gain * added)
                _increase(state, corner + first + second, gain * added)
            _increase(state, corner, gain * added)
            _increase(state, corner + first, gain * added)
            j = ((j | bits) + 1) & ~bits
        i = ((i | bits) + 1) & ~bits
    for index in range(len(state)):
        store(state, index, kept * load(state, index))


@inlined
def relax(state: Reals, size: int, bit: int, channel: Reals, adjoint: bool) -> None:
    """Apply a channel on one qubit, given as its chances of 0 → 1 and of 1 → 0 and the coherence that it keeps."""
    up, down, coherence = channel[0], channel[1], channel[2]
    to_low, to_high = (up, down) if adjoint else (down, up)
    i = 0
    while i < size:
        j = 0
        while j < size:
            top, bottom = i * size + j, (i | bit) * size + j
            low, high = load(state, top), load(state, bottom + bit)
            store(state, top, (1 - up) * low + to_low * high)
            store(state, bottom + bit, to_high * low + (1 - down) * high)
            store(state, top + bit, coherence * load(state, top + bit))
            store(state, bottom, coherence * load(state, bottom))
            j = ((j | bit) + 1) & ~bit
        i = ((i | bit) + 1) & ~bit


@inlined
def overlap(one: Reals, other: Reals) -> Any:
    total = spread(0.0)
    for index in range(len(one)):
        total = total + load(one, index) * load(other, index)
    return total

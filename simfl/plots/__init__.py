"""Pictures of a trace. Each function draws on the axes `ax`, or on new ones, and returns them."""

from simfl.plots.band import band_shares
from simfl.plots.comparisons import against, bars, curves, learning_curve
from simfl.plots.distributions import class_mix, decoding_rates, energy_breakdown, latency_distribution
from simfl.plots.lanes import timeline
from simfl.plots.style import save

__all__ = [
    "against",
    "band_shares",
    "bars",
    "class_mix",
    "curves",
    "decoding_rates",
    "energy_breakdown",
    "latency_distribution",
    "learning_curve",
    "save",
    "timeline",
]

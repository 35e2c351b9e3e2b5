"""The quantum paper's Table II: accuracy by depth under each split of the power."""

from quantum_shared import run_paper_study, show
from study_output import panels, save

from simfl import analysis, plots, theory

PRINTED_SPLITS = {
    "3 layers": ([0.8909, 0.0989, 0.0102], [0.917, 0.082, 0.001]),
    "2 layers": ([0.8944, 0.1056], [0.8333, 0.1667]),
}


def show_chances() -> None:
    """Print the chance of decoding the last layer under the paper's two splits, for each guess at the threshold."""
    print("\nThe last layer's chance at 17 dB, in %: the paper's optimum, and its baseline")
    for name, splits in PRINTED_SPLITS.items():
        for threshold in (0.02, 0.1, 1, 3, 4.9):
            chances = [100 * theory.decode_probabilities(split, 17, threshold=threshold)[-1] for split in splits]
            print(f"{name}, threshold {threshold:<4}  {chances[0]:5.1f}  {chances[1]:5.1f}")


def main() -> None:
    study, keys, axes = run_paper_study("quantum_power"), ["model.encoder", "variant", "depth"], panels(2, 2)
    show("Accuracy", analysis.final_accuracy(study), "accuracy", keys)
    rates = analysis.decoding_rates(analysis.select(study, {"model.encoder": "angle"}))
    print(f"\nUploads decoded, in %\n{(100 * rates.pivot_table('rate', 'variant', 'layer', sort=False)).round(1)}")
    show_chances()
    for column, layers in enumerate((3, 2)):
        part = analysis.select(study, {"model.layers": layers})
        runs = analysis.final_accuracy(part, "full", per_run=True)
        gains = analysis.paired(runs, "accuracy", "variant", f"{layers}: paper's baseline")
        show("Full depth, less the paper's baseline", gains, "difference", keys)
        for row, encoder in enumerate(("angle", "amplitude")):
            table = analysis.final_accuracy(analysis.select(part, {"model.encoder": encoder}))
            plots.bars(table, "depth", "accuracy", axes[row, column])
            axes[row, column].set(title=f"{layers} layers, {encoder} encoder", ylim=(0, 0.8))
    save(axes, "quantum_power")


if __name__ == "__main__":
    main()

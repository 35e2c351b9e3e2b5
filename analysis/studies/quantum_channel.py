"""The quantum paper's Fig. 4: how much accuracy rises from 11 to 19 dB, under each guess at the threshold."""

from quantum_shared import run_paper_study, show
from study_output import panels, save

from simfl import analysis, plots

THRESHOLD, SNR = "radio.threshold", "radio.snr_db"


def main() -> None:
    study = run_paper_study("quantum_channel")
    runs = analysis.final_accuracy(study, per_run=True)
    show("Accuracy", analysis.average(runs), "accuracy", ["variant", THRESHOLD, SNR, "depth"])
    rise = analysis.paired(runs, "accuracy", SNR, 11)
    show("19 dB less 11 dB", rise, "difference", ["variant", THRESHOLD, "depth"])
    rates = 100 * analysis.decoding_rates(study).pivot_table("rate", ["variant", THRESHOLD, SNR], "layer")
    print(f"\nUploads decoded, in %\n{rates.round(1)}")

    axes = panels(1, 1)
    ax = plots.against(rise[rise["variant"] == "eSQFL"], THRESHOLD, "difference", axes[0, 0])
    ax.set(xlabel="Threshold", ylabel="Accuracy at 19 dB less that at 11 dB")
    save(axes, "quantum_snr")


if __name__ == "__main__":
    main()

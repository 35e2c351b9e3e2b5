"""The quantum paper's Figs. 3 to 5: eSQFL and Vanilla QFL by SNR and by the spread of classes."""

from study_output import panels, run_study, save, show

from simfl import analysis, plots

ALPHAS, ENCODERS = (0.1, 1.0, 10.0), ("angle", "amplitude")


def main() -> None:
    study, keys = run_study("quantum_channel"), ["model.encoder", "variant", "data.alpha", "depth"]
    runs = analysis.final_accuracy(study, per_run=True)
    at_17, full = runs[runs["radio.snr_db"] == 17], runs["depth"] == 3
    show("At 17 dB", analysis.average(at_17), keys, ["accuracy"])
    by_snr = analysis.paired(runs[runs["radio.snr_db"].isin([11, 19])], "accuracy", "radio.snr_db", 11)
    show("19 dB less 11 dB", by_snr, keys, ["difference"])
    by_alpha = analysis.paired(at_17[at_17["data.alpha"] != 1], "accuracy", "data.alpha", 0.1)
    show("α = 10 less α = 0.1, at 17 dB", by_alpha, keys, ["difference"])
    by_method = analysis.paired(runs[full & (runs["radio.snr_db"] == 17)], "accuracy", "variant", "Vanilla QFL")
    show("Less Vanilla QFL, at 17 dB", by_method, keys, ["difference"])

    mixes, finals, histories = panels(1, 3), panels(2, 3), panels(2, 3)
    for column, alpha in enumerate(ALPHAS):
        of_alpha = analysis.select(study, {"data.alpha": alpha})
        plots.class_mix(of_alpha, ax=mixes[0, column]).set_title(f"α = {alpha:g}")
        for row, encoder in enumerate(ENCODERS):
            part, title = (analysis.select(of_alpha, {"model.encoder": encoder}), f"α = {alpha:g}, {encoder} encoder")
            plots.against(analysis.final_accuracy(part), "radio.snr_db", "accuracy", finals[row, column])
            for variant in ("eSQFL", "Vanilla QFL"):
                one = analysis.select(part, {"radio.snr_db": 17, "variant": variant})
                plots.curves(one, "round", label=variant, ax=histories[row, column])
            for axes in (finals, histories):
                axes[row, column].set(title=title, ylim=(0.15, 0.85))
                axes[row, column].get_legend().set_visible(row == column == 0)
    save(mixes, "quantum_classes")
    save(finals, "quantum_snr")
    save(histories, "quantum_alpha")


if __name__ == "__main__":
    main()

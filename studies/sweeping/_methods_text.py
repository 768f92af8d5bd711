"""The paragraph that describes a sweep in a paper, and its references."""

from ventrax import io

from ..report._references import cited

METRICS = {"euclidean": "Euclidean", "poisson": "symmetrised Poisson Kullback-Leibler"}
METHODS = {
    "spearman": ("Spearman's rho", ""),
    "pearson": ("Pearson's r", ""),
    "cosine": ("cosine similarity", ""),
    "tau_a": ("Kendall's tau-a", " (Nili et al., 2014)"),
    "rho_a": ("rho-a", " (Schütt et al., 2023)"),
    "whitened_cosine": ("whitened cosine similarity", " (Diedrichsen et al., 2021)"),
    "whitened_pearson": ("whitened Pearson correlation", " (Diedrichsen et al., 2021)"),
    "cka": ("linear CKA", " (Kornblith et al., 2019)"),
}
FITS = {"resize": "resized whole", "crop": "cropped to their central square and resized", "pad": "padded and resized"}


def score_name(results: io.Results) -> str:
    method = results.meta["settings"]["compare"]
    return ("partial " if results.meta["controls"] else "") + METHODS.get(method, (method,))[0]


def describe(results: io.Results) -> tuple[str, list[str]]:
    paragraph = " ".join(filter(None, [*_models(results), *_scoring(results), *_inference(results)]))
    return paragraph, cited(paragraph)


def _models(results: io.Results) -> list[str]:
    settings, networks = results.meta["settings"], results.meta["networks"]
    images, conditions = len(results.tables["images"]), len(results.arrays["conditions"])
    given = [name for name in results.tables["rdms"]["model"].unique() if name not in settings["models"]]
    sentences = [
        f"We compared models with {'simulated ' * results.meta['simulated']}brain responses to {conditions} conditions "
        "by representational similarity analysis (Kriegeskorte et al., 2008), "
        f"using ventrax {results.meta['versions']['ventrax']}."
    ]
    if networks:
        sizes = _listed([f"{size} x {size}" for size in sorted({net["size"] for net in networks})])
        names = _listed([f"{net['family']} ({net['reference']}; {net['weights']})" for net in networks])
        steps = ["averaged over each condition's images"] * (images > conditions)
        steps += ["z-scored across units"] * settings["zscore"]
        sentences += [
            f"The {images} images were {FITS[settings['fit']]} to {sizes} pixels (bilinear) and shown to {names}.",
            f"Each sampled layer's patterns were {_listed(steps)}." if steps else "",
            f"A layer's representational dissimilarity matrix (RDM) held the "
            f"{METRICS.get(settings['metric'], settings['metric'])} distances between its patterns.",
            "Products were computed in bfloat16." if settings["precision"] == "fast" else "",
        ]
    return [*sentences, f"Model RDMs were supplied for {_listed(given)}." if given else ""]


def _scoring(results: io.Results) -> list[str]:
    settings, ceilings, controls = results.meta["settings"], results.tables["ceilings"], results.meta["controls"]
    fewest, most = ceilings["subjects"].min(), ceilings["subjects"].max()
    scale = "after putting their RDMs on one scale" if settings["pooling"] == "rank" else "averaging raw distances"
    return [
        f"Each model RDM was compared with each subject's (n = {most if fewest == most else f'{fewest} to {most}'}) by "
        f"{score_name(results)}{METHODS.get(settings['compare'], ('', ''))[1]}"
        f"{f', controlling for {_listed(controls)}' if controls else ''}, and scores were averaged over subjects.",
        "The noise ceiling (Nili et al., 2014) is the mean score of each subject against the mean of the others (lower "
        f"bound) and of all (upper bound), {scale}."
        if most > 1
        else "",
    ]


def _inference(results: io.Results) -> list[str]:
    settings, draws, tables = results.meta["settings"], results.meta["draws"], results.tables
    group = tables["ceilings"]["subjects"].max() > 1
    sentences = []
    if draws:
        sentences.append(
            f"One-tailed p values come from {'all ' * results.meta['exact']}{draws:,} relabellings of the conditions "
            f"{'of what the controls leave of each model ' * bool(results.meta['controls'])}"
            "(Mantel, 1967), corrected over each model's layers by the maximum of the scores, each standardised by its "
            "own null distribution (Nichols & Holmes, 2002)."
        )
    if settings["bootstrap"]:
        over = "subjects and conditions, with the corrected variance (Schütt et al., 2023)" if group else "conditions"
        sentences.append(f"Intervals are 95% t intervals from {settings['bootstrap']:,} bootstrap samples of {over}.")
    if group:
        sentences.append(
            "Explained variance is sign(r) (r / lower bound)^2 (after Xu & Vaziri-Pashkam, 2021), r being the mean "
            "over subjects of the score at the layer chosen on the other subjects. A model was called below the "
            "ceiling by a one-tailed t test on Fisher's z, corrected over regions (Benjamini & Hochberg, 1995), and "
            "was otherwise said to reach it if the one-sided 95% bound of its score was within "
            f"{settings['margin']:.0%} of the lower bound; these t tests generalise over subjects, not over images."
        )
    if tables["correspondence"]["rho"].notna().any():
        sentences.append(
            "Correspondence is each subject's Spearman correlation between the order of the regions and that of their "
            "best layers (Xu & Vaziri-Pashkam, 2021), clipped at .99 before Fisher's z and tested against zero by a "
            "one-tailed t test and by flipping signs."
        )
    return sentences


def _listed(items: list[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]] if items[1:] else items)

"""The works that reports cite, by the words with which they cite them."""

REFERENCES = {
    "Benjamini & Hochberg, 1995": "Benjamini, Y. & Hochberg, Y. (1995). Controlling the false discovery rate: a "
    "practical and powerful approach to multiple testing. Journal of the Royal Statistical Society B, 57, 289-300.",
    "Diedrichsen et al., 2021": "Diedrichsen, J., Berlot, E., Mur, M., Schütt, H. H., Shahbazi, M. & Kriegeskorte, N. "
    "(2021). Comparing representational geometries using whitened unbiased-distance-matrix similarity. Neurons, "
    "Behavior, Data Analysis, and Theory, 5(3).",
    "Gatys et al., 2015": "Gatys, L. A., Ecker, A. S. & Bethge, M. (2015). Texture synthesis using convolutional "
    "neural networks. Advances in Neural Information Processing Systems, 28.",
    "He et al., 2016": "He, K., Zhang, X., Ren, S. & Sun, J. (2016). Deep residual learning for image recognition. "
    "IEEE Conference on Computer Vision and Pattern Recognition, 770-778.",
    "Jagadeesh & Gardner, 2022": "Jagadeesh, A. V. & Gardner, J. L. (2022). Texture-like representation of objects in "
    "human visual cortex. Proceedings of the National Academy of Sciences, 119, e2115302119.",
    "Kornblith et al., 2019": "Kornblith, S., Norouzi, M., Lee, H. & Hinton, G. (2019). Similarity of neural network "
    "representations revisited. International Conference on Machine Learning, 3519-3529.",
    "Kriegeskorte et al., 2008": "Kriegeskorte, N., Mur, M. & Bandettini, P. (2008). Representational similarity "
    "analysis: connecting the branches of systems neuroscience. Frontiers in Systems Neuroscience, 2, 4.",
    "Mantel, 1967": "Mantel, N. (1967). The detection of disease clustering and a generalized regression approach. "
    "Cancer Research, 27, 209-220.",
    "Nichols & Holmes, 2002": "Nichols, T. E. & Holmes, A. P. (2002). Nonparametric permutation tests for functional "
    "neuroimaging: a primer with examples. Human Brain Mapping, 15, 1-25.",
    "Nili et al., 2014": "Nili, H., Wingfield, C., Walther, A., Su, L., Marslen-Wilson, W. & Kriegeskorte, N. (2014). "
    "A toolbox for representational similarity analysis. PLoS Computational Biology, 10, e1003553.",
    "Schütt et al., 2023": "Schütt, H. H., Kipnis, A. D., Diedrichsen, J. & Kriegeskorte, N. (2023). Statistical "
    "inference on representational geometries. eLife, 12, e82566.",
    "Simonyan & Zisserman, 2015": "Simonyan, K. & Zisserman, A. (2015). Very deep convolutional networks for "
    "large-scale image recognition. International Conference on Learning Representations.",
    "Xu & Vaziri-Pashkam, 2021": "Xu, Y. & Vaziri-Pashkam, M. (2021). Limits to visual representational correspondence "
    "between convolutional neural networks and the human brain. Nature Communications, 12, 2065.",
}


def cited(paragraph: str) -> list[str]:
    return [full for short, full in sorted(REFERENCES.items()) if short in paragraph]

"""The report, and users' names in everything that a sweep writes."""

import base64
import csv
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest

from ventrax import io

NAMES = ["<b>x</b>", "=1+1", "../up", "a/b", "NA", "007", "$\\frac$", "_é\"q',r", "{{7*7}}"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join("".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    def figure_texts(self):
        drawings = [base64.b64decode(link.partition(",")[2]) for link in self.links if "svg+xml" in link[:20]]
        return {text for drawing in drawings for text in ElementTree.fromstring(drawing).itertext()}


@pytest.fixture
def named(lab, rng):
    """Conditions, subjects, regions and models all have awkward names."""
    with (table := lab.folder / "stimuli.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "condition"), *zip(lab.paths, NAMES, strict=True)])
    lab.save("brain", conditions=NAMES, subjects=NAMES, **{name: lab.rdms[0] + rng.random((9, 36)) for name in NAMES})
    lab.save("models", conditions=NAMES, **{name: rng.random((2, 36)) for name in NAMES})
    return {"images": table, "permutations": 0, "bootstrap": 0}


def test_names_stay_text_in_the_page_and_its_figures(lab, named):
    lab.sweep(**named, regions=[NAMES[0], NAMES[6], NAMES[7]])
    page = Page(lab.out / "report.html")
    assert set(NAMES) <= set(page.texts) and not {"b", "script"} & page.tags
    assert set(NAMES) <= page.figure_texts()


def test_names_are_exact_in_the_store_and_never_formulas_in_a_csv(lab, named, no_figures):
    inputs = set(lab.folder.iterdir())
    results = lab.sweep(**named)
    with (lab.out / "scores.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    with h5py.File(lab.out / "results.h5") as store:
        assert list(store["arrays/conditions"].asstr()) == NAMES
        for column in ("model", "region", "subject"):
            assert set(store["tables/scores"][column].asstr()) == set(results.tables["scores"][column]) == set(NAMES)
            assert {row[column] for row in rows} == set(NAMES) - {"=1+1"} | {"'=1+1"}
    assert set(lab.folder.iterdir()) == inputs | {lab.out}


def test_the_store_opens_with_bare_h5py_and_says_how_it_was_made(lab, no_figures):
    lab.sweep(seed=5)
    with h5py.File(lab.out / "results.h5") as store:
        assert dict(store.attrs) == {"format": b"ventrax", "format_version": 1, "kind": b"sweep"}
        assert [axis.label for axis in store["arrays/layer_rdms"].dims] == ["rdms", "pairs"]
        np.testing.assert_array_equal(store["arrays/layer_rdms"], lab.rdms)
    meta = io.read_results(lab.out).meta
    assert meta["settings"]["seed"] == 5 and {"ventrax", "jax"} <= meta["versions"].keys()


def test_the_report_is_one_file_that_describes_this_run_and_lists_what_it_cites(lab):
    lab.sweep(**lab.network | {"model_rdms": lab.folder / "models.npz", "layers": "maxpool", "regions": "IT"})
    page = Page(lab.out / "report.html")
    assert page.links and all(link.startswith("data:image/") for link in page.links)
    for phrase in ("is untrained", "3 models, 1 region,", "by order", "from 99 relabellings", "20 bootstrap samples"):
        assert phrase in page.text
    assert "simulated" not in page.text and not re.search(r"\bnan\b", page.text)
    cited = set(re.findall(r"(\w+)(?: et al\.| & [\w-]+)?, (\d{4})[;)]", page.text))
    assert len(cited) == 8
    assert all(re.search(rf"{author}, [^()]*\({year}\)", page.text) for author, year in cited)


def test_a_report_without_any_score_or_ceiling_gives_the_reasons(lab):
    lab.save("brain", V1=np.r_[np.nan, lab.brain[0, 0, 1:]])
    lab.save("models", flat=np.ones(36))
    lab.sweep(permutations=0, bootstrap=0)
    page = Page(lab.out / "report.html")
    assert "the RDM is all one value" in page.text and "one subject gives no ceiling" in page.text
    assert not re.search(r"\b(nan|None)\b", page.text)

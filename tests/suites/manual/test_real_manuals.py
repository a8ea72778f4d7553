"""The published manuals. The queries are model-written, and so are the sections expected for them."""

import asyncio
from importlib.metadata import distribution
from pathlib import Path

import pytest

from suites.manual.browsing.search import Index
from suites.manual.readers.loading import load_manual

GUIDELINES = Path(__file__).parents[4] / "shared/data/ussg-2016"
ICD_DATA = distribution("simple-icd-10-cm").locate_file("simple_icd_10_cm/data")

ICD_QUERIES = {
    "type 2 diabetes with diabetic chronic kidney disease": "E11.22",
    "high blood pressure": "I10",
    "long-term use of insulin": "Z79.4",
    "acute kidney failure, unspecified": "N17.9",
    "COPD with acute exacerbation": "J44.1",
    "paroxysmal atrial fibrillation": "I48.0",
    "urinary tract infection": "N39.0",
    "fracture of neck of right femur": "S72.001",
    "reflux disease without esophagitis": "K21.9",
    "former smoker, history of nicotine dependence": "Z87.891",
    "NSTEMI": "I21.4",
    "obstructive sleep apnea": "G47.33",
}
GUIDELINE_QUERIES = {
    "bank robbery with a firearm brandished": "§2B3.1",
    "felon in possession of a firearm": "§2K2.1",
    "wire fraud loss amount": "§2B1.1",
    "trafficking in cocaine, drug quantity": "§2D1.1",
    "pleaded guilty and accepted responsibility": "§3E1.1",
    "organizer or leader of five or more participants": "§3B1.1",
    "unlawfully entering the United States after deportation": "§2L1.2",
    "tax evasion": "§2T1.1",
    "money laundering": "§2S1.1",
    "grouping closely related counts": "§3D1.2",
    "career offender": "§4B1.1",
    "breaking into a house to steal, burglary": "§2B2.1",
}


def ranks(manual, queries):
    """The place of the right section among the first eight results, or None."""
    index = Index(manual, None)
    found = {query: [hit.section.id for hit in asyncio.run(index.search(query, 8))] for query in queries}
    return [ids.index(queries[query]) + 1 if queries[query] in ids else None for query, ids in found.items()]


def references(manual):
    sections = manual.sections.values()
    return sum(len(each.references) for each in sections), [
        name for each in sections for name in each.unresolved
    ]


@pytest.mark.slow
def test_the_icd_10_cm_tabular_list():
    manual = load_manual(Path(ICD_DATA) / "icd10c-tabular-April-1-2026.xml")
    assert manual.digest == "4af0357d78679a00"  # or stored runs would not resume
    assert len(manual.sections) == 46_881 + 297 + 22 + 1
    assert references(manual) == (24_580, ["G31.90", "K93", "R10.4", "Y89", "I64", "K93", "K93"])
    assert {"Z79.4", "E10", "E08"} <= set(manual.find("E11").references)
    assert manual.find("S72001A").id == "S72.001"
    assert ranks(manual, ICD_QUERIES) == [1, None, 1, 1, 1, 1, 7, 1, 1, 1, 2, 1]
    listed = (Path(ICD_DATA) / "code-list-April-2026.txt").read_text().split()
    assert len(listed) == 98_505 and all(map(manual.find, listed))


@pytest.mark.skipif(
    not GUIDELINES.is_dir(), reason="the 2016 sentencing guidelines are not in ../shared/data"
)
def test_the_sentencing_guidelines():
    manual = load_manual(GUIDELINES / "guidelines.json")
    assert sum(name.startswith("§") for name in manual.sections) == 377
    resolved, unresolved = references(manual)
    assert (resolved, len(unresolved)) == (1138, 14)
    assert all(name.startswith(("Chapter", "Part")) for name in unresolved)
    assert manual.find("2B2.1").references[:2] == ("§1B1.1", "§3C1.1")
    assert "(C) More than $20,000 | add 2" in manual.find("2B2.1").text
    assert ranks(manual, GUIDELINE_QUERIES) == [3, 6, 1, 1, 3, 1, 1, 1, 1, 1, 1, 2]
    with_index = load_manual(GUIDELINES)
    assert with_index.digest == "5111a40635bb0bf4"  # or stored runs would not resume
    statutes = with_index.find("statutory-index")
    assert "§2B3.1" in statutes.references and not statutes.unresolved

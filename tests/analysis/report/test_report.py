import csv
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import polars as pl
import pytest
from markdown_it import MarkdownIt
from pypdf import PdfReader

from analysis import escaping
from analysis.report import write_report
from suites.errors import InputError
from suites.measures import Column
from tests.analysis.runs import FIFTEEN, HOSTILE, make_run, with_columns, with_status

ROOT = Path(__file__).parents[3]
SHOWN = HOSTILE.replace("\x1b", "\\x1b")
NOTHING_SCORED = with_status(make_run(), pl.lit(True), "missing")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A report on a partial run of many simulated models, and one with a name that tries to run."""
    run = with_status(make_run({**FIFTEEN, HOSTILE: 0.05}, samples=10), pl.col("sample") == 3, "failed")
    run = replace(run, rows=run.rows.with_columns(pl.col(pl.String).cast(pl.Categorical)))
    return write_report([run], tmp_path_factory.mktemp("report")).parent


def pdf_text(path):
    return " ".join(PdfReader(path).pages[0].extract_text().split())


def test_in_a_browser(folder, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert requests == [page.url]
    assert page.locator("h2").first.inner_text() == "Findings"
    findings = page.locator(".findings").inner_text()
    assert "Reported by A. Paper, not measured here: 61% at 5 steps and 20% at 95 steps" in findings
    assert "its own prompt" in findings
    assert SHOWN in findings
    assert "Partial run: 96 failed" in " ".join(page.locator(".warning").all_inner_texts())
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == len(list(folder.glob("figures/*.png"))) == 9
    assert all(widths)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    assert page.evaluate("document.documentElement.scrollHeight") < 6000
    links = page.evaluate("[...document.querySelectorAll('.files a')].map(link => link.getAttribute('href'))")
    assert sorted(links) == sorted(str(path.relative_to(folder)) for path in folder.glob("*/*"))
    terms = page.locator("dfn").all_text_contents()
    assert {"horizon", "step_error", "looping"} <= set(terms) and len(terms) == len(set(terms))

    example = page.locator(".example").first
    example.locator("summary").first.click()
    assert "<script>window.ran=1</script>" in example.locator("pre").first.inner_text()
    assert "25 steps" in example.inner_text()
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.get_by_role("navigation", name="Contents").bounding_box()["y"] == 0
    assert page.evaluate("window.ran") is None


def test_on_a_phone_a_row_keeps_its_names_in_view_and_its_numbers_whole(tmp_path, page):
    run = make_run({"a-model": 0.02, "b-model": 0.05}, strategies={"trace": 1, "chunked": 0.5}, lengths=[0])
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(write_report([run], tmp_path).as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    table = page.locator("details", has=page.locator("> summary", has_text="Scores by model")).locator(
        ".scroll"
    )
    assert table.evaluate("box => (box.scrollLeft = 5000, box.scrollLeft)") > 0
    row = table.locator("tbody tr").nth(1)
    assert all(0 <= row.get_by_text(name).bounding_box()["x"] < 100 for name in ("a-model", "chunked"))
    shades = table.locator("tbody tr").evaluate_all(
        "rows => rows.map(row => getComputedStyle(row).background)"
    )
    assert shades[0] != shades[1]
    assert page.locator(".figures td").evaluate_all(
        """cells => cells.every(cell => {
            const range = document.createRange();
            range.selectNode(cell.firstChild);
            return range.getClientRects().length == 1;
        })"""
    )


def test_each_part_of_a_split_table_says_which_it_is(folder):
    captions = re.findall(r"\\caption\{(.*?)\. ", (folder / "tables/model_by_steps.tex").read_text())
    assert len(set(captions)) == len(captions) > 1
    assert f"part 2 of {len(captions)}: columns sim-" in captions[1]


def test_no_printed_page_ends_with_a_heading(tmp_path, page):
    page.goto(write_report([make_run({"a": 0.05})], tmp_path).as_uri())
    headings = set(page.locator("h2").all_inner_texts())
    # Paper of several heights, so that some break falls just under a heading.
    for height in range(7, 13):
        pages = PdfReader(BytesIO(page.pdf(width="8.5in", height=f"{height}in"))).pages
        last_lines = [each.extract_text().splitlines()[-1].strip() for each in pages]
        assert len(pages) > 1 and not headings.intersection(last_lines)


def test_every_file_says_that_it_is_simulated_and_partial(folder):
    for path in folder.glob("figures/*.pdf"):
        assert "(simulated, partial run)" in pdf_text(path)
    for path in folder.glob("tables/*.csv"):
        rows = pl.read_csv(path)
        assert rows["simulated"].any()
        assert rows["partial_run"].all()
        assert all(
            "(simulated, partial run)" in path.with_suffix(kind).read_text() for kind in (".md", ".tex")
        )


def test_the_papers_figures_travel_with_the_departures(folder):
    text = pdf_text(folder / "figures/accuracy_by_length.pdf")
    assert all(part in text for part in ("61%", "reported by A. Paper", *FIFTEEN))
    assert "95" not in text  # the run ends at 25 steps, so the paper's other figure is not drawn
    assert "its own prompt" in (folder / "figures/accuracy_by_length.tex").read_text()


def test_names_stay_text_in_tables(folder):
    with (folder / "tables/scores_by_model.csv").open(newline="") as file:
        rows = {row["model"]: row["simulated"] for row in csv.DictReader(file)}
    assert rows[f"'{HOSTILE}"] == "false"

    tokens = MarkdownIt().enable("table").parse((folder / "tables/horizons.md").read_text())
    cells = [[part.content for part in token.children] for token in tokens if token.children]
    assert [SHOWN] in cells

    escaped = r"{[}bold]\$\textbackslash{}frac\{\$ \textbackslash{}x1b{[}31m\textbar{}\_\% &"
    assert escaped in (folder / "tables/horizons.tex").read_text()


@pytest.mark.parametrize(
    "text", ["=A1", "+A1", "-1+1", "@SUM(A1)", "\t=A1", "\r1", "  =A1", "\n=A1", "-1\n=A1"]
)
def test_the_csv_guard_disarms_formulas(text):
    assert pl.select(escaping.csv_safe(pl.lit(text))).item() == f"'{text}"


def test_the_csv_guard_leaves_the_rest():
    frame = pl.DataFrame({"text": ["-3.5", "+1e-9", "a=b", "", None], "number": [-1, 0, 1, 2, 3]})
    assert frame.with_columns(escaping.csv_safe_columns()).equals(frame)


def test_it_replaces_only_its_own_files(tmp_path):
    """The first report is also the hardest: several runs, strategies and repeats, and no error anywhere."""
    flawless = make_run({"a": 0}, lengths=[5], samples=1, datasets=1, strategies={"x": 1, "y": 1}, repeats=2)
    page = write_report([with_columns(flawless, input_tokens=None), NOTHING_SCORED], tmp_path).read_text()
    assert "Runs side by side" in page
    assert "simulated" not in page.lower()
    mine = [tmp_path / "figures/mine.png", tmp_path / "tables/scores_by_model.csv", tmp_path / "notes.txt"]
    for path in mine:
        path.write_text("mine")
    with (tmp_path / ".report-files").open("a") as manifest:
        manifest.write("\nnotes.txt\nfigures/../notes.txt")

    assert "Nothing has been scored" in write_report([NOTHING_SCORED], tmp_path).read_text()
    assert all(path.read_text() == "mine" for path in mine)
    left = {path.name for path in tmp_path.glob("*/*") if path not in mine}
    assert left
    assert all(name.startswith("unfinished") for name in left)


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write the report"):
        write_report([NOTHING_SCORED], tmp_path / "file")


def test_latex_compiles_and_fits_the_page(folder, tmp_path):
    if shutil.which("pdflatex") is None:
        pytest.skip("no pdflatex on PATH")
    floats = "\\clearpage\n".join(path.read_text() for path in folder.glob("*/*.tex"))
    assert all(rf"\begin{{{kind}}}" in floats for kind in ("table", "table*", "figure", "figure*"))
    assert r"\label{tab:horizons}" in floats and r"\label{fig:accuracy_by_length}" in floats
    preamble = (
        r"\documentclass[twocolumn]{article}\usepackage[margin=2cm]{geometry}\usepackage{booktabs,graphicx}"
    )
    preamble += rf"\graphicspath{{{{{folder}/}}}}\begin{{document}}"
    (tmp_path / "all.tex").write_text(f"{preamble}\n{floats}\\end{{document}}\n")
    command = ["pdflatex", "-draftmode", "-no-shell-escape", "-interaction=nonstopmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout and "multiply defined" not in done.stdout


def test_named_steps_and_unknown_lengths(tmp_path):
    run = make_run(lengths=[5], samples=60)
    scores = {**run.measures.scores, "first_error_name": Column(str, "First section missed")}
    names = pl.when(pl.col("sample") < 30).then(pl.format("rule {}", pl.col("sample").clip(lower_bound=5)))
    run = replace(run, measures=replace(run.measures, scores=scores))
    page = write_report(
        [with_columns(run, steps=0, first_error_name=names, prefix=None)], tmp_path
    ).read_text()
    assert "The commonest place of a first error is rule 5 (12 of 60)" in page
    assert "These are the 20 commonest of 25" in page
    assert not any(
        text in page
        for text in ("orizons, judged", "% horizon", "Scores by steps", "prefix accuracy", " 0 steps")
    )


def test_a_report_and_the_viewer_load_none_of_scipys_slow_modules(tmp_path):
    code = (
        "import sys, pathlib, analysis.report, analysis.viewer.server, tests.analysis.runs as runs;"
        "analysis.report.write_report([runs.make_run({'a': 0.02, 'b': 0.05})], pathlib.Path(sys.argv[1]));"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=ROOT, text=True).split()
    assert not {"scipy.special", "scipy.optimize", "scipy.stats"} & set(loaded)

"""Puts a report on disk, and takes away what the last one left that this one does not have."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from matplotlib.figure import Figure

from analysis import pages
from analysis.colours import Palettes
from analysis.report import chapters, charts, formats
from analysis.report.chapters import Section
from analysis.report.charts import Picture
from analysis.results import Results
from analysis.tables import notes
from analysis.tables.terms import Glossary
from suites.errors import InputError
from suites.files.atomic import write_atomically

REPORT = "report.html"
MANIFEST = ".report-files"
OWN_FILE = re.compile(r"figures/[a-z0-9_-]+\.(pdf|png|tex)|tables/[a-z0-9_-]+\.(csv|md|tex)")


def write_report(runs: Sequence[Results], folder: Path) -> Path:
    """Returns the path of the HTML file."""
    palettes = Palettes()
    written = [chapters.chapter(results, palettes) for results in runs]
    overview = chapters.side_by_side(written) if len(runs) > 1 else None
    prefixes = [
        f"{number}-{Path(each.name).name[:40]}-" if overview else "" for number, each in enumerate(runs, 1)
    ]
    parts: list[tuple[Section, str, Sequence[str]]] = [(overview, "", ())] if overview else []
    for chapter, prefix in zip(written, prefixes, strict=True):
        parts += [(section, prefix, chapter.warnings) for section in (chapter.evidence, *chapter.sections)]
    files = _figure_files(
        {
            _slug(prefix + each.caption.name): each
            for section, prefix, _ in parts
            for each in section.every_picture
        }
    )
    for part in parts:
        files |= _table_files(*part)
    page = pages.render(
        "report.html",
        chapters=list(zip(written, prefixes, strict=True)),
        overview=overview,
        key=notes.KEY,
        glossary=Glossary(),
        slug=_slug,
        in_base64=lambda name: b64encode(files[name]).decode(),
        beside_value=_beside_value,
    )
    try:
        _replace_files(folder, files | {REPORT: page.encode()})
    except OSError as error:
        raise InputError(f"Cannot write the report in {folder}: {error.strerror or error}.") from error
    return folder / REPORT


def figures_of(results: Results) -> dict[str, Figure]:
    """By the name that the report gives their files."""
    chapter = chapters.chapter(results)
    sections = (chapter.evidence, *chapter.sections)
    return {_slug(each.caption.name): each.figure for section in sections for each in section.every_picture}


def _figure_files(pictures: Mapping[str, Picture]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for name, drawn in zip(pictures, charts.files_of(list(pictures.values())), strict=True):
        files |= {f"figures/{name}.{kind}": content for kind, content in drawn.items()}
        files[f"figures/{name}.tex"] = formats.latex_figure(pictures[name], name).encode()
    return files


def _table_files(section: Section, prefix: str, warnings: Sequence[str]) -> dict[str, bytes]:
    files = {}
    for table in (*section.tables, *section.more):
        stem = f"tables/{_slug(prefix + table.name)}"
        said = [*warnings, notes.KEY, *table.notes]
        files[f"{stem}.csv"] = formats.csv(table).encode()
        files[f"{stem}.md"] = formats.markdown(table, said).encode()
        files[f"{stem}.tex"] = formats.latex(table, said, _slug(prefix + table.name)).encode()
    return files


def _beside_value(cell: str) -> tuple[str, str]:
    """Splits a cell before its interval or its count, which the page sets in smaller type."""
    value, *rest = re.split(r" (?=\(|n=)", cell, maxsplit=1)
    return value, "".join(rest)


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9_-]+", "_", name.lower())


def _replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    manifest = folder / MANIFEST
    listed = manifest.read_text(errors="replace").split() if manifest.is_file() else []
    earlier = {name for name in listed if OWN_FILE.fullmatch(name)}
    # The list is written first, so that the next report can remove what an interrupted one leaves.
    write_atomically(manifest, "\n".join(sorted(earlier | set(files))).encode())
    # Each write waits for the disk, and a report has over a hundred files.
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write_atomically, [folder / name for name in files], files.values()))
    for name in earlier - set(files):
        (folder / name).unlink(missing_ok=True)
    write_atomically(manifest, "\n".join(sorted(files)).encode())

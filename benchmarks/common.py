"""What the benchmarks share: their data, their clock and their tables."""

import gzip
import os
import platform
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import orjson


def data_folder() -> Path:
    """The folder of public test files."""
    folder = Path(os.environ.get("NOTION_SEARCH_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        sys.exit(f"There is no public test data in {folder}. Set NOTION_SEARCH_TEST_DATA.")
    return folder


def prose_pages() -> list[dict[str, str]]:
    """Real Markdown pages in many languages, each with `path`, `lang` and `text`."""
    files = sorted((data_folder() / "prose").glob("*.jsonl.gz"))
    return [orjson.loads(line) for file in files for line in gzip.decompress(file.read_bytes()).splitlines()]


def prose_lines() -> list[str]:
    """Their distinct lines, shuffled: the stuff that blocks are made of."""
    lines = sorted({line.strip() for page in prose_pages() for line in page["text"].splitlines()} - {""})
    random.Random(0).shuffle(lines)
    return lines


def processor_name() -> str:
    """The processor, its usable cores and the vector instructions that decide embedding speed."""
    if sys.platform == "darwin":
        name = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        return f"{name}, {os.cpu_count()} cores"
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    flags = facts.get("flags", "").split()
    notable = [
        flag for flag in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8") if flag in flags
    ]
    name = facts.get("model name", platform.machine())
    return ", ".join([name, f"{len(os.sched_getaffinity(0))} cores", *notable])


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work: Callable[[], object], runs: int = 3) -> float:
    return statistics.median(seconds(work) for _ in range(runs))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, under a line that names the processor."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n{title} ({processor_name()})\n")
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths, strict=True)), "|", flush=True)

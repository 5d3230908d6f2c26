"""Injects faults into real processes under live changes, and checks everything after each."""

import argparse
import logging
import os
import random
import signal
import time
from collections import Counter
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

from notion_search_assets.stream.producer import publish_records
from notion_search_assets_tests.lake.importers.inputs import jsonl, write
from notion_search_assets_tests.soak.faults import FAULTS
from notion_search_assets_tests.soak.site import Site, small_disk
from notion_search_assets_tests.soak.traffic import Traffic
from notion_search_assets_tests.waiting import wait_until

CHANGES_PER_FAULT = 500


def schedule(rng, count, only):
    """Every kind comes once before any is repeated."""
    kinds = [fault for fault in FAULTS if not only or any(text in fault.name for text in only)]
    repeats = [fault for fault in kinds for _ in range(fault.share - 1)]
    return list(islice(cycle(rng.sample(kinds, len(kinds)) + rng.sample(repeats, len(repeats))), count))


def check(site, traffic, client):
    site.run("sync")
    found = site.json("verify")
    assert (found["missing"], found["stale"], found["extra"]) == (0, 0, 0), found
    traffic.confirm(client)
    try:
        wait_until(lambda: not site.leftovers(), 30)
    except AssertionError:
        raise AssertionError(f"Left behind: {site.leftovers()}") from None


def campaign(site, faults, rng):
    traffic, start = Traffic(site.state, rng.random()), time.monotonic()
    site.run("ingest", write(site.disk / "opening.jsonl", jsonl(*traffic.opening)))
    site.run("build")
    publish_records(site.state, traffic.opening)
    with traffic.probing() as client:
        for number, fault in enumerate(faults, 1):
            print(f"{time.monotonic() - start:6.0f} s  {number:3}  {fault.name}", flush=True)
            site.follow()
            with traffic.flowing(CHANGES_PER_FAULT, fault.seconds):
                fault.inject(site, rng)
            check(site, traffic, client)
        publish_records(site.state, traffic.late)
        check(site, traffic, client)
        words = traffic.compare_with_oracle(client)
    for name, count in sorted(Counter(fault.name for fault in faults).items()):
        print(f"{count:4}  {name}")
    print(
        f"{len(faults)} faults under {traffic.published:,} changes in {time.monotonic() - start:,.0f} s, "
        f"with {site.reruns} builds run again. After each: 0 missing, 0 stale, 0 extra, and nothing left "
        f"behind. None of {traffic.answers:,} probes found a revoked page. "
        f"Users find the same {words:,} words as by the oracle."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=sum(fault.share for fault in FAULTS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", help="faults whose names hold one of these texts")
    parser.add_argument("--part", nargs=2, type=int, default=(1, 1), metavar=("K", "N"), help="part K of N")
    parser.add_argument("--disk", type=Path, help="a file system of 2 to 8 GB, which the campaign fills")
    options = parser.parse_args()
    if options.disk is None and os.geteuid():
        parser.error("Only root can make a small disk. Give one with --disk.")
    # In the background Ctrl-C is ignored, and the commands would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    logging.getLogger("elastic_transport").setLevel(logging.ERROR)
    part, parts = options.part
    faults = schedule(random.Random(options.seed), options.faults, options.only)[part - 1 :: parts]
    with small_disk(options.disk) as disk, closing(Site(disk)) as site:
        try:
            campaign(site, faults, random.Random(f"{options.seed} {part}"))
        except BaseException:
            print("The consumer's log ends:", site.follower and site.follower.output()[-1_500:], sep="\n")
            raise


if __name__ == "__main__":
    main()

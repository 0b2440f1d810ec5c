"""Prints the summary of a CI run, from the results that .ci/run left in a folder: `count.py FOLDER`.

The folder holds `stages`, with a line `NAME STATUS SECONDS` for each stage. A stage may also have left NAME.events
(Bazel's build events) or NAME.cases (lines that start with PASS or FAIL).
"""

import json
import sys
from collections import Counter, defaultdict
from enum import IntEnum, auto
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


class Outcome(IntEnum):
    """From worst to best."""

    FAILED = auto()
    SKIPPED = auto()
    PASSED = auto()


Tally = Counter[Outcome]


def with_failure(tally: Tally) -> Tally:
    """A crash, a leak or a broken build leaves no failed case, so it counts as one failure."""
    return tally | Counter([Outcome.FAILED])


def outcome_of(element: ElementTree.Element) -> Outcome:
    if element.find("failure") is not None or element.find("error") is not None:
        return Outcome.FAILED
    return Outcome.PASSED if element.find("skipped") is None else Outcome.SKIPPED


def count_junit(path: Path) -> Tally:
    """Catch2 writes an element for each section, called CASE/SECTION. A case gets its worst section's outcome."""
    try:
        report = ElementTree.parse(path)
    except (OSError, ElementTree.ParseError):
        return with_failure(Counter())
    cases = defaultdict(list)
    for element in report.iter("testcase"):
        cases[element.get("classname"), element.attrib["name"].partition("/")[0]].append(outcome_of(element))
    return Counter(map(min, cases.values()))


def count_test_program(result: dict[str, Any]) -> Tally:
    tally: Tally = Counter()
    for output in result.get("testActionOutput", []):
        if output["name"] == "test.xml":
            tally += count_junit(Path(unquote(urlparse(output["uri"]).path)))
    return tally if result.get("status") == "PASSED" else with_failure(tally)


def lines_of(path: Path) -> list[str]:
    return path.read_text(errors="replace").splitlines() if path.exists() else []


def count_stage(results: Path, succeeded: bool) -> Tally:
    tally: Tally = Counter()
    for line in lines_of(results.with_suffix(".events")):
        try:
            event = json.loads(line)
        except json.JSONDecodeError:  # Bazel was killed in the middle of a line.
            return with_failure(tally)
        if "testResult" in event:
            tally += count_test_program(event["testResult"])
        elif "targetCompleted" in event["id"] and event.get("aborted", {}).get("reason") == "SKIPPED":
            tally[Outcome.SKIPPED] += 1  # A whole program, which needs a GPU.
    verdicts = Counter(line.partition(" ")[0] for line in lines_of(results.with_suffix(".cases")))
    tally += Counter({Outcome.PASSED: verdicts["PASS"], Outcome.FAILED: verdicts["FAIL"]})
    return tally if succeeded else with_failure(tally)


def main(folder: Path) -> int:
    total: Tally = Counter()
    for name, status, seconds in map(str.split, (folder / "stages").read_text().splitlines()):
        tally = count_stage(folder / name, succeeded=status == "0")
        total += tally
        cases = ", ".join(f"{outcome.name.lower()}: {tally[outcome]}" for outcome in Outcome if tally[outcome])
        print(f"{name:<12}{seconds:>5} s  {cases or 'ok'}")
    print(f"{total[Outcome.PASSED]} passed, {total[Outcome.FAILED]} failed")
    return 1 if total[Outcome.FAILED] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

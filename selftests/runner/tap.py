# SPDX-License-Identifier: MIT
"""Judges the TAP output of one test program. Whatever is not clearly a pass is not one."""

import re
from dataclasses import dataclass, field

PLAN = re.compile(r"1\.\.(\d+)(?:\s*#\s*(.*))?$")
RESULT = re.compile(r"(not )?ok \d+ ?(.*)")
SKIP = re.compile(r"#\s*(SKIP|XFAIL|TODO)\b", re.IGNORECASE)
KSFT_SKIP = 4
TIMED_OUT = 124  # the status of timeout(1)
KEPT_LINES = 40


@dataclass
class Tally:
    passed: int = 0
    failures: list[str] = field(default_factory=list)  # each a name, then what the test said
    skips: list[str] = field(default_factory=list)

    def add(self, other: "Tally", prefix: str) -> None:
        self.passed += other.passed
        self.failures += [prefix + text for text in other.failures]
        self.skips += [prefix + text for text in other.skips]

    def fail(self, name: str, output: list[str]) -> None:
        self.failures.append("\n    ".join([name, *filter(None, output[-KEPT_LINES:])]))

    def count(self) -> int:
        return self.passed + len(self.failures) + len(self.skips)

    def __str__(self) -> str:
        return f"{self.passed} passed, {len(self.failures)} failed, {len(self.skips)} skipped"


def program_fault(tally: Tally, planned: int | None, status: int | None) -> str | None:
    """What went wrong with the program as a whole, beyond the failures that it reported."""
    if status is None:
        return "did not finish"
    if status == TIMED_OUT:
        return "timed out"
    if planned is None:
        return f"printed no TAP plan (exit status {status})"
    if planned != tally.count():
        return f"planned {planned} tests but reported {tally.count()} (exit status {status})"
    if status != 0 and not tally.failures and not (status == KSFT_SKIP and tally.skips):
        return f"exit status {status}"
    return None if planned else "has no tests"


def judge(lines: list[str], status: int | None) -> Tally:
    """`status` is None if the program never ran to its end."""
    tally = Tally()
    planned = None
    said: list[str] = []
    for line in lines:
        if plan := PLAN.match(line):
            planned = int(plan[1])
            if not planned and plan[2]:  # the whole program is skipped
                planned = 1
                tally.skips.append(plan[2])
        elif result := RESULT.match(line):
            if result[1]:
                tally.fail(result[2], said)
            elif SKIP.search(result[2]):
                tally.skips.append(result[2])
            else:
                tally.passed += 1
            said = []
        else:
            said.append(line)
    if fault := program_fault(tally, planned, status):
        tally.fail(fault, said)
    return tally

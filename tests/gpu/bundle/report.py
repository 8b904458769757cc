"""The one report, which is written again whenever it grows, in case the run is cut short."""

import csv
import threading

REHEARSAL = (
    "**This is a rehearsal on the stand-in, and no result here is from a GPU.** It takes a sample "
    "of the cases and small models, PyTorch runs on the CPU, and no timing is given."
)
PROBLEMS_SHOWN = 30
SLOWEST_SHOWN = 10
SLOWEST = "The slowest steps of a steady call, in microseconds"


class Report:
    def __init__(self, path, facts, stand_in):
        self.path, self.facts, self.stand_in = path, facts, stand_in
        self.checks, self.tables, self.lock = {}, {}, threading.Lock()
        self.steps_path = path.with_suffix(".csv")
        self.steps_path.unlink(missing_ok=True)
        self.ending = "The run did not finish."
        self.write()

    def count(self, check, passed, problems=(), note=""):
        with self.lock:
            self.checks[check] = passed, list(problems), note
            print(f"{check}: {passed} passed, {len(problems)} failed. {note}", flush=True)
            self.write()

    def add_row(self, title, labels, figures):
        cells = {
            name: "withheld" if self.stand_in else f"{value:.4g}" for name, value in figures.items()
        }
        with self.lock:
            self.tables.setdefault(title, []).append({**labels, **cells})
            self.write()

    def add_steps(self, labels, steps):
        """Name the ten slowest of (name, microseconds), and list them all in a file beside this."""
        for name, time in sorted(steps, key=lambda step: -step[1])[:SLOWEST_SHOWN]:
            self.add_row(SLOWEST, {**labels, "Step": name.replace("|", "/")}, {"Time": time})
        with self.lock, self.steps_path.open("a", newline="") as file:
            rows = ([*labels.values(), name, "" if self.stand_in else time] for name, time in steps)
            csv.writer(file).writerows(rows)

    def finish(self, seconds):
        """Return whether all went well."""
        failed = sum(len(problems) for _, problems, _ in self.checks.values())
        self.ending = f"{failed} failed. The run took {seconds:.0f} s."
        self.write()
        return failed == 0

    def write(self):
        parts = ["# gconv's GPU check", *([REHEARSAL] if self.stand_in else [])]
        parts += ["\n".join(f"- {name}: {fact}" for name, fact in self.facts.items()), self.ending]
        rows = [
            {"Check": check, "Passed": passed, "Failed": len(problems), "Note": note}
            for check, (passed, problems, note) in sorted(self.checks.items())
        ]
        for title, table_rows in {"Checks": rows, **self.tables}.items():
            parts += [f"## {title}", table(table_rows)] if table_rows else []
        for check, (_, problems, _) in sorted(self.checks.items()):
            lines = [f"- {problem}" for problem in problems[:PROBLEMS_SHOWN]]
            if len(problems) > PROBLEMS_SHOWN:
                lines.append(f"- and {len(problems) - PROBLEMS_SHOWN} more")
            parts += [f"## Failed: {check}", "\n".join(lines)] if lines else []
        self.path.write_text("\n\n".join(parts) + "\n")


def table(rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)

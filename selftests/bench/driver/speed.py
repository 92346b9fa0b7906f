# SPDX-License-Identifier: MIT
"""Tables, chart and targets for any set of cases that were measured for time and memory."""

from . import MIB
from .bench import Bench, Figures, Report, Samples, geometric_means, noise, noise_column
from .bench import figures_table
from .charts import ratio_chart
from .tables import Chart, Table, figure
from .targets import Target, get_worst_result

MEAN = "geometric mean"


def with_mean(figures: Figures) -> Figures:
    return figures | {MEAN: geometric_means(figures)}


def relative(figures: Figures, bases: dict[str, float]) -> Figures:
    return {
        case: {name: value / bases[case] for name, value in row.items()}
        for case, row in figures.items()
    }


class Speed:
    def __init__(self, bench: Bench, results: dict[str, Samples]) -> None:
        self.bench = bench
        self.results = results
        self.base = bench.allocators[0].name
        self.time = bench.figures(results, "time_ns", 1e6)
        self.peak = bench.figures(results, "peak_bytes", MIB)
        self.mean = bench.figures(results, "mean_bytes", MIB)
        self.cost = {
            case: {name: ms * self.peak[case][name] for name, ms in row.items()}
            for case, row in self.time.items()
        }

    def to_base(self, figures: Figures) -> Figures:
        return with_mean(relative(figures, {c: row[self.base] for c, row in figures.items()}))

    def get_ratios_to_fastest_peer(self) -> dict[str, float]:
        best = self.bench.best_peer
        return {case: row["karena"] / row[best(row)] for case, row in self.time.items()}

    def ratio_table(self, title: str, figures: Figures, key: str, unit: str) -> Table:
        table = figures_table(f"{title}, as a ratio to {self.base}", self.to_base(figures))
        bases = [figure(row[self.base]) for row in with_mean(figures).values()]
        table.add_column(f"{self.base} {unit}", bases)
        table.add_column("noise", noise_column(self.results, key))
        return table

    def brief_table(self, title: str) -> Table:
        """Each allocator that is not a peer, beside the fastest peer and the first one's peak."""
        shown = [a.name for a in self.bench.allocators if a.name not in self.bench.peers]
        header = ["", "fastest peer", "ms", "MiB", f"{self.base} MiB", "floor ms"]
        for name in shown:
            header += [f"{name} ms", "noise", "sys ms", "MiB", "time/fastest"]
        system = self.bench.figures(self.results, "system_ns", 1e6)
        rows = []
        for (case, time), peak in zip(with_mean(self.time).items(), with_mean(self.peak).values()):
            best = self.bench.best_peer(time)
            line = [case, best, *map(figure, [time[best], peak[best], peak[self.base]])]
            line += [figure(time["floor"]) if "floor" in time else "-"]
            for name in shown:
                runs = self.results.get(case, {}).get(name, [])
                spread = f"±{noise(runs, 'time_ns'):.0%}" if len(runs) > 1 else ""
                line += [figure(time[name]), spread]
                line += [f"{system[case][name]:.0f}" if runs else "", figure(peak[name])]
                line += [figure(time[name] / time[best])]
            rows.append(line)
        return Table(title, header, rows, 2)

    def report(self, title: str, chart_name: str) -> Report:
        if self.bench.brief and self.bench.peers:
            yield self.brief_table(title)
            return
        table = self.ratio_table(f"{title}: time", self.time, "time_ns", "ms")
        if self.bench.has_contest:
            ratios = self.get_ratios_to_fastest_peer().values()
            table.add_column("karena / fastest peer", list(map(figure, ratios)))
        yield table
        memory = {"peak memory": self.peak, "mean memory": self.mean}
        for (name, figures), key in zip(memory.items(), ["peak_bytes", "mean_bytes"]):
            table = self.ratio_table(f"{title}: {name}", figures, key, "MiB")
            table.is_detail = True
            yield table
        measures = memory | {"time x peak memory": self.cost}
        means = {name: self.to_base(figures)[MEAN] for name, figures in measures.items()}
        yield figures_table(f"Geometric means, as a ratio to {self.base}", means)
        panels = {"time": self.time} | memory
        chart = ratio_chart({f"{k} / {self.base}": self.to_base(v) for k, v in panels.items()})
        yield Chart(f"{title}: time, peak and mean memory", chart_name, chart)

    def report_targets(self, time: Target, cost: Target, worst: Target) -> Report:
        yield self.bench.against_best_peer(time, geometric_means(self.time))
        yield self.bench.against_best_peer(cost, geometric_means(self.cost))
        yield get_worst_result(worst, self.get_ratios_to_fastest_peer())

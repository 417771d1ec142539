package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

func (p plan) printHeader(w io.Writer) {
	fmt.Fprintf(w, "%s/%s, %d cores shared by client and broker, %s, franz-go.\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	fmt.Fprintf(w, "Medians (least-most) of %d samples of %v, each read back and checked.\n", p.repeats, p.duration)
	fmt.Fprint(w, "A lead is how many times better the first line of its table did.\n\n")
	for _, t := range p.targets {
		fmt.Fprintf(w, "- %s: %s\n", t.name, t.about)
	}
	if slices.ContainsFunc(p.rows, func(r row) bool { return r.bare != nil }) {
		fmt.Fprintf(w, "- %s: %s\n", bareDisk.name, bareDisk.about)
	}
	if slices.ContainsFunc(p.rows, func(r row) bool { return r.kind == applications }) {
		fmt.Fprintf(w, "\n%s\n", enginesNote)
	}
}

func printRow(w io.Writer, r row, results []result) {
	columns := []string{"Broker"}
	if r.kind == applications {
		columns[0] = "Engine"
	}
	for _, m := range r.metrics {
		columns = append(columns, m.name, "Lead")
	}
	if r.unit != "" {
		columns = append(columns, "Broker CPU s", "CPU ms/"+r.unit, "Peak MiB", "Client CPU s")
	}
	fmt.Fprintf(w, "\n### %s\n\n", r.about)
	table := tabwriter.NewWriter(w, 0, 0, 0, ' ', 0)
	line := func(cells []string) { fmt.Fprintf(table, "| %s \t|\n", strings.Join(cells, " \t| ")) }
	line(columns)
	line(slices.Repeat([]string{"---"}, len(columns)))
	for n, res := range results {
		cells := []string{res.name}
		for i, m := range r.metrics {
			figure := func(s sample) float64 { return s.figures[i] }
			values, lead := res.each(figure), ""
			if ours, theirs := results[0].median(figure), res.median(figure); n > 0 && ours > 0 && theirs > 0 {
				lead = formatFigure(m.lead(ours, theirs)) + "x"
			}
			cells = append(cells, fmt.Sprintf("%s (%s-%s)", formatFigure(res.median(figure)),
				formatFigure(slices.Min(values)), formatFigure(slices.Max(values))), lead)
		}
		if r.unit != "" {
			cells = append(cells,
				formatFigure(res.median(func(s sample) float64 { return s.brokerCPU })),
				formatFigure(res.median(func(s sample) float64 { return 1e3 * s.brokerCPU / s.work })),
				formatFigure(res.median(func(s sample) float64 { return s.peakMiB })),
				formatFigure(res.median(func(s sample) float64 { return s.clientCPU })))
		}
		line(cells)
	}
	_ = table.Flush() // as with the lines above, there is nowhere else to report it
}

// printStolen warns of a noisy host, which harms short waits most.
func printStolen(w io.Writer, used, stolen float64) {
	if share := stolen / (used + stolen); share >= 0.01 {
		fmt.Fprintf(w, "\nThe host withheld %.0f%% of the CPU time that this row asked for.\n", 100*share)
	}
}

func (m metric) lead(ours, theirs float64) float64 {
	if m.lowerIsBetter {
		return theirs / ours
	}
	return ours / theirs
}

func (r result) each(figure func(sample) float64) []float64 {
	values := make([]float64, len(r.samples))
	for i, s := range r.samples {
		values[i] = figure(s)
	}
	return values
}

func (r result) median(figure func(sample) float64) float64 { return quantile(r.each(figure), 0.5) }

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	below := int(whole)
	return sorted[below] + part*(sorted[min(below+1, len(sorted)-1)]-sorted[below])
}

// formatFigure keeps three significant digits, and all before the point.
func formatFigure(v float64) string {
	switch {
	case math.IsNaN(v):
		return "n/a"
	case v == 0:
		return "0"
	}
	return strconv.FormatFloat(v, 'f', max(0, 2-int(math.Floor(math.Log10(v)))), 64)
}

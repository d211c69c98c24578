// Package report shows a run and its model as text, HTML, Prometheus metrics and other tools' formats.
//
// Host names and error messages come from users and remote machines. Every format keeps them as text.
package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/google/renameio/v2"

	"ape/model"
	"ape/profile"
	"ape/report/internal/export"
	"ape/report/internal/html"
	"ape/report/internal/metrics"
	"ape/report/internal/text"
	"ape/report/internal/view"
)

// HTMLName is the name of the report inside a run's folder.
const HTMLName = "report.html"

const metricsName = "metrics.prom"

// Options shape the derived files. The zero value gives the defaults.
type Options struct {
	// PairMetricsLimit is the number of hosts above which per-pair series stop.
	// Zero means 64, and a negative number means no such series at all.
	PairMetricsLimit int
}

// WriteFiles writes model.json, metrics.prom and report.html into dir. Each is replaced
// atomically, and one that fails does not stop the others.
func WriteFiles(dir string, run *profile.Run, m *model.Model, o Options) error {
	links := view.FiguresOf(run, m)
	return errors.Join(
		writeFile(dir, model.FileName, func(w io.Writer) error { return writeModel(w, m) }),
		writeFile(dir, metricsName, func(w io.Writer) error { return metrics.Write(w, run, m, links, o.PairMetricsLimit) }),
		writeFile(dir, HTMLName, func(w io.Writer) error { return html.Write(w, run, m, links) }),
	)
}

// HTML writes what report.html holds.
func HTML(w io.Writer, run *profile.Run, m *model.Model) error {
	return html.Write(w, run, m, view.FiguresOf(run, m))
}

// Metrics writes what metrics.prom holds.
func Metrics(w io.Writer, run *profile.Run, m *model.Model, o Options) error {
	return metrics.Write(w, run, m, view.FiguresOf(run, m), o.PairMetricsLimit)
}

// Summary writes a short account of the run for a terminal, free of control characters.
func Summary(w io.Writer, run *profile.Run, m *model.Model) error { return text.Summary(w, run, m) }

// Contract writes the part of the Summary that holds the run against a contract, or nothing if the model was judged by none.
func Contract(w io.Writer, run *profile.Run, m *model.Model) error { return text.Contract(w, run, m) }

// TrainingLog returns a function that prints a training benchmark's records as they come, as Horovod's rank 0 would.
func TrainingLog(w io.Writer, settings profile.Training) func(profile.Record) {
	return text.TrainingLog(w, settings)
}

// Export writes a run for another tool. The format is csv, ape, slurm, dot or simgrid.
// warn is told where the export cannot follow the model.
func Export(w io.Writer, run *profile.Run, format string, warn func(string)) error {
	return export.Write(w, run, format, warn)
}

func writeFile(dir, name string, write func(io.Writer) error) error {
	path := filepath.Join(dir, name)
	if err := replace(path, write); err != nil {
		return fmt.Errorf("write %s: %w\nhint: make room or fix the folder's permissions, then run `ape report` on it", path, err)
	}
	return nil
}

// replace overrides the umask and the old file's mode, because node_exporter reads the metrics as another user.
func replace(path string, write func(io.Writer) error) error {
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o644), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	out := bufio.NewWriter(file)
	if err := write(out); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// writeModel calls MarshalJSON itself, since an Encoder would keep one more copy of what may be a million links.
func writeModel(w io.Writer, m *model.Model) error {
	compact, err := m.MarshalJSON()
	if err != nil {
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, compact, "", "  "); err != nil {
		return err
	}
	indented.WriteByte('\n')
	_, err = indented.WriteTo(w)
	return err
}

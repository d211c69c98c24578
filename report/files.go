// Package report shows a run and its model as text, HTML, Prometheus metrics and CSV.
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
)

// HTMLName is the name of the report inside a run's folder.
const HTMLName = "report.html"

const (
	modelName   = "model.json"
	metricsName = "metrics.prom"
)

// Options shape the derived files. The zero value gives the defaults.
type Options struct {
	// PairMetricsLimit is the number of hosts above which per-pair series stop.
	// Zero means 64, and a negative number means no such series at all.
	PairMetricsLimit int
}

// WriteFiles writes model.json, metrics.prom and report.html into dir. Each is replaced
// atomically, and one that fails does not stop the others.
func WriteFiles(dir string, run *profile.Run, m *model.Model, o Options) error {
	links := figuresOf(run, m)
	return errors.Join(
		writeFile(dir, modelName, func(w io.Writer) error { return writeModel(w, m) }),
		writeFile(dir, metricsName, func(w io.Writer) error { return writeMetrics(w, run, m, links, o) }),
		writeFile(dir, HTMLName, func(w io.Writer) error { return writeHTML(w, run, m, links) }),
	)
}

// HTML writes what report.html holds.
func HTML(w io.Writer, run *profile.Run, m *model.Model) error {
	return writeHTML(w, run, m, figuresOf(run, m))
}

// Metrics writes what metrics.prom holds.
func Metrics(w io.Writer, run *profile.Run, m *model.Model, o Options) error {
	return writeMetrics(w, run, m, figuresOf(run, m), o)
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
	var text bytes.Buffer
	if err := json.Indent(&text, compact, "", "  "); err != nil {
		return err
	}
	text.WriteByte('\n')
	_, err = text.WriteTo(w)
	return err
}

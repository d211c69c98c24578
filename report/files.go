// Package report shows a run and its model as text, HTML, Prometheus metrics and CSV.
//
// Host names and error messages come from users and remote machines. Every format keeps them as text.
package report

import (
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
	return errors.Join(
		writeFile(dir, modelName, func(w io.Writer) error { return writeModel(w, m) }),
		writeFile(dir, metricsName, func(w io.Writer) error { return writeMetrics(w, run, m, o) }),
		writeFile(dir, HTMLName, func(w io.Writer) error { return writeHTML(w, run, m) }),
	)
}

func writeFile(dir, name string, write func(io.Writer) error) error {
	path := filepath.Join(dir, name)
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return fmt.Errorf("make %s: %w", path, err)
	}
	if err := replace(path, content.Bytes()); err != nil {
		return fmt.Errorf("write %s: %w\nhint: make room or fix the folder's permissions, then run `ape report` on it", path, err)
	}
	return nil
}

// replace overrides the umask and the old file's mode, because node_exporter reads the metrics as another user.
func replace(path string, content []byte) error {
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o644), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(content); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func writeModel(w io.Writer, m *model.Model) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(m)
}

// Package run joins the stages of a run: hosts, agents, records, model and derived files.
package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"ape/model"
	"ape/probe"
	"ape/profile"
	"ape/report"
	"ape/sshrun"
)

// Request is a run to make.
type Request struct {
	// Hosts is empty for this machine, without SSH.
	Hosts []profile.Host
	// HostsUnnamed says that Hosts, if any, are those of the running job. Exclude has been taken out of them.
	HostsUnnamed bool
	Exclude      []string
	Options      profile.Options
	// Dir is empty to keep no folder.
	Dir     string
	Timeout time.Duration
	// Launcher is one of the Launcher constants, and LauncherArgs go to srun.
	Launcher     string
	LauncherArgs []string
	// Resume finishes the run in Dir, if there is one.
	Resume bool
	SSH    sshrun.Options
	Report report.Options
	// Progress and Notice, if set, are told what happens as it happens. Notices about one host wait for the summary.
	Progress func(probe.Progress)
	Notice   func(profile.Notice)
	// Watch, if set, sees each record once it is stored.
	Watch func(profile.Record)
	// Discover is that of probe.Config.
	Discover func(context.Context) ([]profile.Host, error)
}

// Result is a run with its model.
type Result struct {
	Run   *profile.Run
	Model *model.Model
}

// Measure makes a run and writes its folder. What was measured is kept however the run ends,
// so there may be both a result and an error.
func Measure(ctx context.Context, request Request) (*Result, error) {
	stored, writer, err := request.reopen()
	if err != nil {
		return nil, err
	}
	config, disconnect, err := request.connect()
	if err != nil {
		if writer != nil {
			_ = writer.Close()
		}
		return nil, err
	}
	defer disconnect()
	if writer == nil {
		stored = &profile.Run{Header: profile.Header{
			Format: profile.Format, Version: Version(), Started: time.Now(), Hosts: config.Hosts, Options: request.Options,
		}}
		if writer, err = request.create(stored.Header); err != nil {
			return nil, err
		}
	} else {
		config.Earlier = stored
	}
	config.Record = func(record profile.Record) error {
		if err := writer.Write(record); err != nil {
			return fmt.Errorf("store a result: %w\nhint: make room, then finish the run with `ape run --resume`", err)
		}
		stored.Add(record)
		if request.Watch != nil {
			request.Watch(record)
		}
		if notice, ok := record.(profile.Notice); ok && notice.Host == "" && !notice.Quiet && request.Notice != nil {
			request.Notice(notice)
		}
		return nil
	}
	var measureErr error
	if config.Earlier != nil {
		measureErr = config.Record(profile.Resumed{Time: time.Now()})
	}
	if measureErr == nil {
		measureErr = probe.Run(ctx, config)
	}
	endErr := config.Record(profile.End{Time: time.Now(), Interrupted: measureErr != nil && !errors.Is(measureErr, probe.ErrNoHosts)})
	result, deriveErr := Derive(request.Dir, stored, model.Build(stored), request.Report)
	return result, cmp.Or(measureErr, endErr, writer.Close(), deriveErr) // on a full disk all fail alike
}

// recordWriter stores a run's records.
type recordWriter interface {
	Write(profile.Record) error
	Close() error
}

func (r Request) create(header profile.Header) (recordWriter, error) {
	if r.Dir == "" {
		return nowhere{}, nil
	}
	return profile.Create(r.Dir, header)
}

// nowhere is the recordWriter of a run that keeps no folder.
type nowhere struct{}

func (nowhere) Write(profile.Record) error { return nil }
func (nowhere) Close() error               { return nil }

// Derive writes the files that follow from a run and its model, unless dir is empty.
func Derive(dir string, stored *profile.Run, m *model.Model, options report.Options) (*Result, error) {
	result := &Result{Run: stored, Model: m}
	if dir == "" {
		return result, nil
	}
	if err := report.WriteFiles(dir, stored, result.Model, options); err != nil {
		return nil, err
	}
	return result, nil
}

// NewDir makes an empty folder under parent, named for the time, that no other run can have.
func NewDir(parent string, now time.Time) (string, error) {
	base := filepath.Join(parent, now.Format("ape-2006-01-02-150405"))
	for dir, n := base, 2; ; dir, n = fmt.Sprintf("%s-%d", base, n), n+1 {
		if err := os.Mkdir(dir, 0o777); !errors.Is(err, os.ErrExist) {
			return dir, err
		}
	}
}

// Version names this build, as the Go tools stamped it.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return ""
}

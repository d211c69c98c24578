package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"ape/internal/plain"
	"ape/internal/run"
	"ape/internal/terminal"
	"ape/probe"
	"ape/profile"
)

// redrawEvery is slow for a progress bar, because on this machine it may share cores with the ranks.
const redrawEvery = 250 * time.Millisecond

// screen shows a run on stderr: in a terminal as a bar with the time left, elsewhere as a line per stage.
type screen struct {
	stderr   io.Writer
	terminal bool

	mu    sync.Mutex
	last  probe.Progress
	began time.Time
	// bars and bar are nil while no bar is drawn.
	bars *mpb.Progress
	bar  *mpb.Bar
	// asking holds the bar off while the user types.
	asking bool
}

func newScreen(stderr io.Writer) *screen {
	return &screen{stderr: stderr, terminal: terminal.Of(stderr).IsTerminal && os.Getenv("TERM") != "dumb"}
}

// follow has the screen show a run and ask its questions.
func (s *screen) follow(ctx context.Context, request *run.Request) {
	request.Progress, request.SSH.Warn, request.SSH.Passphrase = s.progress, s.warn, s.passphraseAsker(ctx)
	if watch := request.Watch; watch != nil {
		request.Watch = func(record profile.Record) {
			s.close()
			watch(record)
		}
	}
	request.Notice = func(notice profile.Notice) { s.warn(notice.Message) }
}

func (s *screen) progress(p probe.Progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.Stage != s.last.Stage && !s.terminal {
		_, _ = fmt.Fprintf(s.stderr, "%s...\n", p.Stage)
	}
	if p.Stage != s.last.Stage || p.Total != s.last.Total || s.last.Done == s.last.Total {
		s.erase()
		s.began = time.Now()
	}
	s.last = p
	if !s.terminal || s.asking {
		return
	}
	if s.bar == nil {
		s.bars = mpb.New(mpb.WithOutput(s.stderr), mpb.WithRefreshRate(redrawEvery), mpb.WithWidth(40))
		s.bar = s.bars.AddBar(0, mpb.BarRemoveOnComplete(),
			mpb.PrependDecorators(decor.Name(p.Stage)), mpb.AppendDecorators(timeLeft(s.began, p.After)))
	}
	s.bar.SetTotal(int64(p.Total), false)
	s.bar.SetCurrent(int64(p.Done))
}

// timeLeft counts down from the pace of the steps done so far.
func timeLeft(began time.Time, after time.Duration) decor.Decorator {
	var done int64
	var end time.Time
	return decor.Any(func(bar decor.Statistics) string {
		if bar.Current == 0 {
			return " 0%"
		}
		if bar.Current != done {
			done = bar.Current
			end = began.Add(time.Duration(float64(time.Since(began)) * float64(bar.Total) / float64(done)))
		}
		return fmt.Sprintf("%2d%%  %v left", 100*done/max(bar.Total, 1), max(max(time.Until(end), 0)+after, time.Second).Round(time.Second))
	})
}

func (s *screen) erase() {
	if s.bar != nil {
		s.bar.Abort(true)
		s.bars.Wait()
		s.bars, s.bar = nil, nil
	}
}

func (s *screen) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
}

func (s *screen) warn(message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	say(s.stderr, message)
}

func (s *screen) setAsking(asking bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	s.asking = asking
}

// passphraseAsker asks on the terminal, as ssh does, so that it works with stdin and stderr redirected.
func (s *screen) passphraseAsker(ctx context.Context) func(keyPath string) ([]byte, error) {
	return func(keyPath string) ([]byte, error) {
		tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
		if err != nil {
			return nil, fmt.Errorf("there is no terminal to ask for the passphrase on: %w", err)
		}
		defer func() { _ = tty.Close() }()
		s.setAsking(true)
		defer s.setAsking(false)
		fd := int(tty.Fd())
		if before, err := term.GetState(fd); err == nil {
			// Ctrl-C at the prompt must not leave the terminal without its echo.
			defer context.AfterFunc(ctx, func() { _ = term.Restore(fd, before) })()
		}
		_, _ = fmt.Fprintf(tty, "Passphrase for %s: ", plain.Line(keyPath))
		defer func() { _, _ = fmt.Fprintln(tty) }()
		return term.ReadPassword(fd)
	}
}

// Package testbrowser gives a test a headless Chromium that reaches nothing but loopback.
package testbrowser

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"ape/internal/testing/need"
)

// browserTimeout only ends a hang. A busy machine can take many seconds to start Chromium.
const browserTimeout = 3 * time.Minute

// Start returns a blank tab. The browser ends with the test.
func Start(t testing.TB) context.Context {
	t.Helper()
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(need.Tool(t, "chromium", "apt-get install chromium")),
		chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.WindowSize(1280, 1600),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium will not start as root without it
	}
	for _, flag := range []string{"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync", "disable-dev-shm-usage"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, cancel := context.WithTimeout(context.Background(), browserTimeout)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

// Evaluate returns the value of a JavaScript expression in the open page.
func Evaluate[T any](ctx context.Context, t testing.TB, expression string) T {
	t.Helper()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// WatchConsole returns a function that fails the test for each message that the console has had since.
func WatchConsole(ctx context.Context, t testing.TB) (wantSilent func()) {
	t.Helper()
	if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
		t.Fatal(err)
	}
	console := chromedp.Console(ctx)
	return func() {
		t.Helper()
		Evaluate[bool](ctx, t, `console.log("end"); true`)
		for message, err := range console {
			if err == nil && message.Text == "end" {
				return
			}
			t.Errorf("console: %v, %v", message, err)
		}
	}
}

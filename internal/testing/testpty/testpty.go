// Package testpty gives a test a real terminal.
package testpty

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// Capture returns what write sends to a terminal of so many columns, with plain newlines.
func Capture(t *testing.T, columns int, write func(terminal *os.File)) string {
	t.Helper()
	screen, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	defer terminal.Close()
	if err := pty.Setsize(terminal, &pty.Winsize{Cols: uint16(columns), Rows: 24}); err != nil {
		t.Fatal(err)
	}
	shown := make(chan []byte, 1)
	go func() {
		all, _ := io.ReadAll(screen) // Linux ends it with an error when the terminal closes
		shown <- all
	}()
	write(terminal)
	terminal.Close()
	return strings.ReplaceAll(string(<-shown), "\r\n", "\n")
}

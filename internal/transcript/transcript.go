// Package transcript keeps a bounded part of what a process prints, as evidence if it fails.
package transcript

import (
	"strings"
	"sync"
)

const limit = 4096

// Head keeps the start of what is written to it: of a cascade of errors, the first names the cause.
// It is safe for concurrent use.
type Head struct {
	mu   sync.Mutex
	text strings.Builder
}

func (h *Head) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.text.Write(p[:min(len(p), limit-h.text.Len())])
	return len(p), nil
}

// String is the text so far, without the white space around it.
func (h *Head) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.TrimSpace(h.text.String())
}

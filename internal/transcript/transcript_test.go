package transcript

import (
	"strings"
	"testing"
)

// A short write would make the process that prints see an error.
func TestHeadKeepsTheStartAndTakesEverything(t *testing.T) {
	var head Head
	for _, text := range []string{"\nfirst", strings.Repeat("x", 2*limit), "last"} {
		if n, err := head.Write([]byte(text)); n != len(text) || err != nil {
			t.Fatalf("took %d of %d bytes: %v", n, len(text), err)
		}
	}
	if got := head.String(); got != "first"+strings.Repeat("x", limit-len("\nfirst")) {
		t.Errorf("kept %d bytes: %.20q...", len(got), got)
	}
}

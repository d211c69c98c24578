// Package property runs property tests so that each run tries the same cases.
package property

import (
	"errors"
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Check is rapid.Check with a fixed seed, and no file left behind by a failure.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, holds)
}

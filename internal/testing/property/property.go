// Package property runs property tests so that each run tries the same cases.
package property

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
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

// Seed prints and returns the seed of a scorecard: that in APE_SEED, or else a fresh one.
func Seed(b *testing.B) uint64 {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("APE_SEED"), fmt.Sprint(rand.Uint32())), 10, 64)
	if err != nil {
		b.Fatal(err)
	}
	b.Logf("APE_SEED=%d", seed)
	return seed
}

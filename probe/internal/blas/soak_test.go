//go:build linux

package blas

import (
	"errors"
	"testing"
	"time"

	"ape/internal/payload"
)

func TestSoakChecksEveryValueOfEveryProduct(t *testing.T) {
	const n = 67
	for _, lib := range []library{find(vendors), find(nil)} {
		p := &exactProduct{engine: engine{library: lib, root: "/"}}
		if err := p.load(n); err != nil {
			t.Fatal(err)
		}
		if work, err := p.step(); err != nil || work.Amount != 2*n*n*n || work.Took <= 0 {
			t.Errorf("%s: %+v, %v", lib, work, err)
		}
		if err := p.check(); !errors.Is(err, payload.ErrWrong) {
			t.Errorf("%s: a product that was not made anew gave %v", lib, err)
		}
		if err := p.Time(1, make([]time.Duration, 1)); err != nil {
			t.Fatal(err)
		}
		p.c[n*n-2]++
		if err := p.check(); !errors.Is(err, payload.ErrWrong) {
			t.Errorf("%s: one wrong value gave %v", lib, err)
		}
		p.free()
	}
}

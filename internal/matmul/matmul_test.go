package matmul

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/payload"
	"ape/profile"
)

// device multiplies once per Load, and reports times from a set speed instead of a clock.
type device struct {
	flops    float64
	overhead time.Duration
	// first is added to the first product after a Load.
	first   time.Duration
	largest int
	// stepAt, if set, is the size from which products take twice as long.
	stepAt int
	round  func(float32) float32
	spoil  func(c []float32)
	stale  bool

	n, calls          int
	a, b, c           []float32
	announced, silent time.Duration
	// overrun is the most by which a silence outlasted twice its announcement.
	overrun time.Duration
	profile.Run
}

func (d *device) Record(r profile.Record) { d.Add(r) }
func (d *device) Expect(t time.Duration)  { d.announced, d.silent = t, 0 }

func (d *device) Load(n int, fill func(a, b []float32)) error {
	if d.largest > 0 && n > d.largest {
		return ErrNoRoom
	}
	d.n, d.calls, d.a, d.b = n, 0, make([]float32, n*n), make([]float32, n*n)
	fill(d.a, d.b)
	for i := 0; d.round != nil && i < n*n; i++ {
		d.a[i], d.b[i] = d.round(d.a[i]), d.round(d.b[i])
	}
	return nil
}

func (d *device) seconds(n int) float64 {
	if d.stepAt > 0 && n >= d.stepAt {
		return 4 * math.Pow(float64(n), 3) / d.flops
	}
	return 2 * math.Pow(float64(n), 3) / d.flops
}

func (d *device) Time(batch int, samples []time.Duration) error {
	for i := range samples {
		samples[i] = d.overhead + time.Duration(float64(batch)*d.seconds(d.n)*1e9)
		d.calls++
		if d.calls == 1 {
			samples[i] += d.first
		}
		d.silent += samples[i]
	}
	d.overrun = max(d.overrun, d.silent-2*d.announced)
	return nil
}

func (d *device) Product() ([]float32, error) {
	if d.stale && d.c != nil {
		return d.c, nil
	}
	n := d.n
	d.c = make([]float32, n*n)
	for i, a := range d.a {
		row := d.c[i/n*n:][:n]
		for j, b := range d.b[i%n*n:][:n] {
			row[j] += a * b
		}
	}
	if d.spoil != nil {
		d.spoil(d.c)
	}
	return d.c, nil
}

type copier struct{ *device }

func (c copier) TimeCopied(batch int, samples []time.Duration) error { return c.Time(3*batch, samples) }

func (d *device) sweep(engine Engine, plan Plan) error {
	return Sweep(engine, plan, profile.Timing{From: "n01/gpu0"}, d)
}

func (d *device) want(t *testing.T, err error, sizes []int, notice ...string) {
	t.Helper()
	var got []int
	for _, timing := range d.Timings {
		got = append(got, timing.N)
		want := d.seconds(timing.N)
		if timing.Pattern == profile.MatmulCopied {
			want *= 3
		}
		if math.Abs(timing.Median/want-1) > 0.05 || timing.Count < minSamples || timing.From != "n01/gpu0" {
			t.Errorf("got %+v, want %g s", timing, want)
		}
	}
	if err != nil || !slices.Equal(got, sizes) || len(d.Notices) != min(1, len(notice)) || d.overrun > time.Second {
		t.Fatalf("got sizes %v, notices %v, error %v, and %v of unannounced silence", got, d.Notices, err, d.overrun)
	}
	for _, phrase := range notice {
		if n := d.Notices[0]; !strings.Contains(n.Message, phrase) || n.Host != "n01" || n.Section != profile.SectionCompute {
			t.Errorf("%+v lacks %q", n, phrase)
		}
	}
}

func TestDefaultSizesKeepToTheBudget(t *testing.T) {
	d := &device{flops: 1e9}
	d.want(t, d.sweep(d, Plan{}), []int{10, 20, 50, 100, 14, 32, 71}, "gpu0", "N = 1000, 5000, 10000:", "budget of 4s", "--matmul-sizes")
}

func TestAStepIsClosedInOn(t *testing.T) {
	d := &device{flops: 1e9, stepAt: 65}
	if err := d.sweep(d, Plan{}); err != nil {
		t.Fatal(err)
	}
	for _, n := range []int{64, 65} {
		if !slices.ContainsFunc(d.Timings, func(timing profile.Timing) bool { return timing.N == n }) {
			t.Errorf("N = %d was not timed: %+v", n, d.Timings)
		}
	}
}

func TestForcedSizeIgnoresTheBudgetAndIsAnnounced(t *testing.T) {
	d := &device{flops: 5e8}
	d.want(t, d.sweep(d, Plan{Sizes: []int{1001}, Budget: 1}), []int{1001})
}

func TestSizesThatDoNotFitAreSkipped(t *testing.T) {
	d := &device{flops: 1e9, largest: 30}
	d.want(t, d.sweep(d, Plan{Sizes: []int{50, 10, 40, 10}}), []int{10}, "N = 40, 50:", "memory", "--matmul-sizes")
}

func TestCopiesAreTimedApart(t *testing.T) {
	d := &device{flops: 1e9}
	d.want(t, d.sweep(copier{d}, Plan{Sizes: []int{20}}), []int{20, 20})
	if d.Timings[0].Pattern != profile.Matmul || d.Timings[1].Pattern != profile.MatmulCopied {
		t.Errorf("got %+v", d.Timings)
	}
}

func TestSlowFirstProductDoesNotLeaveOverheadInTheTime(t *testing.T) {
	d := &device{flops: 1e9, overhead: 5 * time.Microsecond, first: 300 * time.Millisecond}
	d.want(t, d.sweep(d, Plan{Sizes: []int{10}}), []int{10})
}

func TestSizesOutOfRangeAreRefused(t *testing.T) {
	for _, n := range []int{-1, 0, MaxN + 1} {
		d := &device{flops: 1e9}
		if err := d.sweep(d, Plan{Sizes: []int{10, n}}); err == nil || len(d.Timings) > 0 {
			t.Errorf("N = %d: got %v, %v", n, d.Timings, err)
		}
	}
}

func tf32(x float32) float32 {
	return math.Float32frombits((math.Float32bits(x) + 1<<12) &^ (1<<13 - 1))
}

func TestWrongProductsAreNotRecorded(t *testing.T) {
	for name, d := range map[string]*device{
		"TF32":        {round: tf32},
		"zero":        {spoil: func(c []float32) { clear(c) }},
		"NaN in last": {spoil: func(c []float32) { c[len(c)-1] = float32(math.NaN()) }},
	} {
		d.flops = 1e9
		if err := d.sweep(d, Plan{Sizes: []int{50}}); !errors.Is(err, payload.ErrWrong) || len(d.Timings) > 0 {
			t.Errorf("%s: got %v, %v", name, d.Timings, err)
		}
		if err := Check(d); !errors.Is(err, payload.ErrWrong) {
			t.Errorf("%s: Check gave %v", name, err)
		}
	}
}

func TestCopiedProductMustBeFresh(t *testing.T) {
	d := &device{flops: 1e9, stale: true}
	if err := d.sweep(copier{d}, Plan{Sizes: []int{20}}); !errors.Is(err, payload.ErrWrong) || len(d.Timings) != 1 {
		t.Errorf("got %v, %v", d.Timings, err)
	}
}

// One term after the other is the least accurate order in which a library may add.
func TestToleranceSeparatesFloat32FromTF32(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 2, 10, 100, 1000, 10000, MaxN} {
		p := problem{n: n, seed: random.Uint64()}
		var worst, worstTF32 float64
		for _, index := range p.indices() {
			var sum, sumTF32 float32
			for k := range n {
				a, _ := p.factors(index/n*n + k)
				_, b := p.factors(k*n + index%n)
				sum, sumTF32 = sum+a*b, sumTF32+tf32(a)*tf32(b)
			}
			want, tolerance := p.element(index/n, index%n)
			worst = max(worst, math.Abs(float64(sum)-want)/tolerance)
			worstTF32 = max(worstTF32, math.Abs(float64(sumTF32)-want)/tolerance)
		}
		t.Logf("N = %d: float32 errs by %.2f of the tolerance, TF32 by %.1f", n, worst, worstTF32)
		if worst > 1.0/3 || worstTF32 < 3 {
			t.Errorf("N = %d: the margin is under threefold", n)
		}
	}
}

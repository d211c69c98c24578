package matmul

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"ape/internal/payload"
)

// spots is how many elements of a large product are checked.
const spots = 256

// problem is a pair of factors. Each value follows from its position, so the check
// needs no copy of them and does not trust the engine's.
type problem struct {
	n    int
	seed uint64
	// bf16 is set if the factors and the product are bf16, and not float32.
	bf16 bool
}

// newProblem never repeats itself: a device's memory may still hold an earlier run's product.
func newProblem(n int) problem { return problem{n: n, seed: rand.Uint64()} }

// factors gives the values of A and B at an index. They lie in [-1, 1] and use the whole mantissa.
func (p problem) factors(index int) (a, b float32) {
	x := p.seed + uint64(index)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	x ^= x >> 31
	a, b = float32(int32(x))*0x1p-31, float32(int32(x>>32))*0x1p-31
	if p.bf16 {
		return widen(narrow(a)), widen(narrow(b))
	}
	return a, b
}

func (p problem) fill(a, b []float32) {
	for i := range p.n * p.n {
		a[i], b[i] = p.factors(i)
	}
}

// element gives one value of the product, and how far float32 arithmetic may stray from it.
//
// The terms have random signs, so rounding errors add up to about 2^-24 sqrt(n)/3 of their norm.
// The worst-case bound would let TF32 pass, which errs by about 2^-12 of the norm.
func (p problem) element(row, column int) (value, tolerance float64) {
	var squares float64
	for k := range p.n {
		a, _ := p.factors(row*p.n + k)
		_, b := p.factors(k*p.n + column)
		term := float64(a) * float64(b)
		value += term
		squares += term * term
	}
	if p.bf16 {
		return value, bf16Tolerance(p.n, value, math.Sqrt(squares))
	}
	return value, 0x1p-24 * 10 * math.Sqrt(float64(p.n)*squares)
}

// indices picks the elements to check. The corners are among them, since tiled code goes wrong at the edges.
func (p problem) indices() []int {
	size := p.n * p.n
	random := rand.New(rand.NewPCG(p.seed, 0))
	if size <= spots {
		return random.Perm(size)
	}
	indices := []int{0, p.n - 1, size - p.n, size - 1}
	for len(indices) < spots {
		indices = append(indices, random.IntN(size))
	}
	return indices
}

func (p problem) check(engine Engine) error {
	product, err := engine.Product()
	if err != nil {
		return err
	}
	if len(product) != p.n*p.n {
		return fmt.Errorf("%w: the product has %d values, not %d", payload.ErrWrong, len(product), p.n*p.n)
	}
	return p.checkSpots(func(index int) float32 { return product[index] },
		"check that the library is not set to compute below float32 precision; if not, suspect it or the hardware")
}

func (p problem) checkSpots(product func(index int) float32, hint string) error {
	for _, index := range p.indices() {
		row, column := index/p.n, index%p.n
		want, tolerance := p.element(row, column)
		if got := float64(product(index)); math.IsNaN(got) || math.Abs(got-want) > tolerance {
			return fmt.Errorf("%w: row %d, column %d of the product is %.8g, not %.8g\nhint: %s", payload.ErrWrong, row, column, got, want, hint)
		}
	}
	return nil
}

// Prepare loads factors of order n for an engine's Time, and checks their product once.
func Prepare(engine Engine, n int) error {
	p := newProblem(n)
	if err := engine.Load(p.n, p.fill); err != nil {
		return err
	}
	if err := engine.Time(1, make([]time.Duration, 1)); err != nil {
		return err
	}
	return p.check(engine)
}

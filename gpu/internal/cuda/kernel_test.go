package cuda

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// The stand-in driver does not run PTX, so this test interprets the few instructions that the kernel uses.

type instruction struct {
	guard, name string
	operands    []string
}

func parseKernel() (code []instruction, labels map[string]int) {
	labels = map[string]int{}
	for line := range strings.Lines(regexp.MustCompile(`//.*`).ReplaceAllString(PTX, "")) {
		words := strings.Fields(strings.NewReplacer(",", " ", ";", " ", "[", " ", "]", " ").Replace(line))
		switch {
		case len(words) == 0 || strings.ContainsAny(words[0][:1], ".{}"):
		case strings.HasSuffix(words[0], ":"):
			labels[strings.TrimSuffix(words[0], ":")] = len(code)
		case words[0][0] == '@':
			code = append(code, instruction{words[0][1:], words[1], words[2:]})
		default:
			code = append(code, instruction{"", words[0], words[1:]})
		}
	}
	return code, labels
}

type thread struct {
	*testing.T
	next   int
	values map[string]uint64
	// memory holds only the addresses that may be used.
	memory map[uint64]uint64
}

func (t *thread) value(operand string) uint64 {
	if value, ok := t.values[operand]; ok {
		return value
	}
	if base, offset, ok := strings.Cut(operand, "+"); ok {
		return t.value(base) + t.value(offset)
	}
	value, err := strconv.ParseUint(strings.Replace(operand, "0f", "0x", 1), 0, 64)
	if err != nil {
		t.Fatalf("%s is read before it is set", operand)
	}
	return value
}

func (t *thread) address(operand string) uint64 {
	at := t.value(operand)
	if _, ok := t.memory[at]; !ok {
		t.Fatalf("%s is out of bounds: %#x", operand, at)
	}
	return at
}

func bits(value float32) uint64 { return uint64(math.Float32bits(value)) }

func (t *thread) compute(in instruction) uint64 {
	arg := func(i int) uint64 { return t.value(in.operands[i]) }
	float := func(i int) float32 { return math.Float32frombits(uint32(arg(i))) }
	switch in.name {
	case "mov.u32", "mov.f32", "ld.param.u32", "ld.param.u64", "cvta.to.global.u64", "cvt.u64.u32":
		return arg(1)
	case "ld.global.f32", "ld.shared.f32":
		return t.memory[t.address(in.operands[1])]
	case "add.u32", "add.u64":
		return arg(1) + arg(2)
	case "mul.wide.u32":
		return arg(1) * arg(2)
	case "mad.lo.u32", "mad.lo.u64", "mad.wide.u32":
		return arg(1)*arg(2) + arg(3)
	case "and.pred":
		return arg(1) & arg(2)
	case "setp.lt.u32":
		return (arg(1) - arg(2)) >> 63
	case "fma.rn.f32":
		return bits(float(1)*float(2) + float(3))
	}
	t.Fatalf("unknown instruction %s", in.name)
	return 0
}

// runToBarrier reports whether the thread has more to do.
func (t *thread) runToBarrier(code []instruction, labels map[string]int) bool {
	for {
		in := code[t.next]
		t.next++
		switch {
		case in.guard != "" && t.value(in.guard) == 0:
		case in.name == "ret", in.name == "bar.sync":
			return in.name != "ret"
		case in.name == "bra":
			t.next = labels[in.operands[0]]
		case strings.HasPrefix(in.name, "st."):
			t.memory[t.address(in.operands[0])] = t.value(in.operands[1])
		default:
			t.values[in.operands[0]] = t.compute(in)
		}
	}
}

const tileA, tileB, matrixA, matrixB, matrixC = 1 << 16, 2 << 16, 1 << 40, 2 << 40, 3 << 40

func runBlock(t *testing.T, memory map[uint64]uint64, n, x, y uint64) {
	for i := range uint64(tileSide * tileSide) {
		memory[tileA+4*i], memory[tileB+4*i] = math.MaxUint32, math.MaxUint32
	}
	var threads []*thread
	for i := range uint64(blockSide * blockSide) {
		threads = append(threads, &thread{T: t, memory: memory, values: map[string]uint64{
			"%tid.x": i % blockSide, "%tid.y": i / blockSide, "%ctaid.x": x, "%ctaid.y": y, "tile_a": tileA, "tile_b": tileB,
			"param_a": matrixA, "param_b": matrixB, "param_c": matrixC, "param_n": n,
		}})
	}
	code, labels := parseKernel()
	for more := true; more; {
		for _, thread := range threads {
			more = thread.runToBarrier(code, labels)
		}
	}
}

func TestKernelMultipliesWithinBounds(t *testing.T) {
	a := func(i uint64) float32 { return float32(i*i%13) - 5 }
	b := func(i uint64) float32 { return float32(i*7%11) - 3 }
	for _, n := range []uint64{1, 17, 32, 50} {
		memory := map[uint64]uint64{}
		for i := range n * n {
			memory[matrixA+4*i], memory[matrixB+4*i], memory[matrixC+4*i] = bits(a(i)), bits(b(i)), math.MaxUint32
		}
		blocks := (n + tileSide - 1) / tileSide
		for i := range blocks * blocks {
			runBlock(t, memory, n, i%blocks, i/blocks)
		}
		for i := range n * n {
			var want float32
			for k := range n {
				want += a(i/n*n+k) * b(k*n+i%n)
			}
			if got := math.Float32frombits(uint32(memory[matrixC+4*i])); got != want {
				t.Fatalf("N = %d: row %d, column %d is %g, want %g", n, i/n, i%n, got, want)
			}
		}
	}
}

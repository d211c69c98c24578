package gpu

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"ape/gpu/internal/cuda"
	"ape/internal/matmul"
	"ape/internal/sample"
	"ape/profile"
)

func check(d *device) error {
	kernel, err := d.Kernel()
	if err != nil {
		return err
	}
	return matmul.Check(newEngine(d, kernel))
}

func products(d *device, plan matmul.Plan, sink sample.Sink) error {
	// Without cuBLAS there is no bf16, and the notice of that has been given.
	if library, err := timeFloat32(d, plan, sink); err != nil || library == cuda.KernelName {
		return err
	}
	return timeBF16(d, plan, sink)
}

func timeFloat32(d *device, plan matmul.Plan, sink sample.Sink) (library string, err error) {
	defer d.Scope()()
	sink.Expect(coldStartTime)
	multiplier, err := chooseMultiplier(d, sink)
	if err != nil {
		return "", err
	}
	return multiplier.Name(), matmul.Sweep(newEngine(d, multiplier), plan, profile.Timing{
		From:       d.gpu.Endpoint(),
		Conditions: &profile.Conditions{Library: multiplier.Name(), DataType: "float32"},
	}, sink)
}

// chooseMultiplier tries cuBLAS on a small product, since a release may start on a device that it has no kernels for.
func chooseMultiplier(d *device, sink sample.Sink) (cuda.Multiplier, error) {
	blas, err := d.BLAS()
	if err == nil {
		sink.Expect(coldStartTime)
		trial := newEngine(d, blas)
		err = matmul.Check(trial)
		trial.free()
		if _, refused := errors.AsType[cuda.Code](err); !refused {
			return blas, err
		}
	}
	sink.Record(profile.Notice{
		Section: profile.SectionCompute, Host: d.gpu.Host,
		Message: fmt.Sprintf("matmul on %s used ape's own kernel, which is slower than cuBLAS and has no bf16: %v; "+
			"put a cuBLAS that suits the driver on LD_LIBRARY_PATH", d.gpu.Device(), err),
	})
	return d.Kernel()
}

// engine is a matmul.Copier.
type engine struct {
	device     *device
	multiplier cuda.Multiplier
	// free drops the matrices.
	free func()

	product                         []byte
	copyA, copyB, multiply, copyOut cuda.Op
	// fetched is set while product is the latest, so that it is the timed copy that gets checked.
	fetched bool
}

func newEngine(d *device, multiplier cuda.Multiplier) *engine {
	return &engine{device: d, multiplier: multiplier, free: d.Scope()}
}

func (e *engine) Load(n int, fill func(a, b []float32)) error {
	e.free()
	d := e.device
	room, err := d.room(1)
	if err != nil {
		return err
	}
	if matmul.Bytes(n) > room {
		return fmt.Errorf("%w: %s", matmul.ErrNoRoom, describeRoom(room))
	}
	var host [3][]byte
	var remote [3]cuda.Pointer
	size := matmul.Bytes(n) / int64(len(host))
	for i := range host {
		if remote[i], err = d.Alloc(size); err != nil {
			return err
		}
		if host[i], err = d.AllocPinned(size); err != nil {
			return err
		}
	}
	if e.multiply, err = e.multiplier.Multiply(remote[0], remote[1], remote[2], n); err != nil {
		return err
	}
	fill(floats(host[0]), floats(host[1]))
	e.product, e.fetched = host[2], false
	e.copyA, e.copyB, e.copyOut = d.CopyIn(remote[0], host[0]), d.CopyIn(remote[1], host[1]), d.CopyOut(host[2], remote[2])
	return d.runAndWait(e.copyA, e.copyB)
}

// Time waits for every product, as TimeCopied does and as a program that needs the result would.
func (e *engine) Time(batch int, samples []time.Duration) error {
	e.fetched = false
	return cuda.Time([]cuda.Op{e.multiply, e.device.Wait()}, batch, samples)
}

func (e *engine) TimeCopied(batch int, samples []time.Duration) error {
	e.fetched = true
	return cuda.Time([]cuda.Op{e.copyA, e.copyB, e.multiply, e.copyOut, e.device.Wait()}, batch, samples)
}

func (e *engine) Product() ([]float32, error) {
	if e.fetched {
		return floats(e.product), nil
	}
	return floats(e.product), e.device.runAndWait(e.copyOut)
}

func floats(bytes []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(&bytes[0])), len(bytes)/4)
}

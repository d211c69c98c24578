package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"ape/profile"
)

// programTimeout ends a program that hangs in the driver. The slowest is ape,
// whose large matmul on a CPU with no BLAS takes minutes.
const programTimeout = 10 * time.Minute

// driverTests work the driver and its libraries, so none may be skipped.
var driverTests = []string{"TestEveryTaskRuns", "TestNVMLTellsOfEveryGPU", "TestBF16AndMemoryRun", "TestNCCLRunsEveryOperationOnOneHost", "TestSoakHoldsBothLoads"}

// run gives a program's output, also when it fails.
func run(env []string, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), programTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", filepath.Base(program), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), err
}

func (k kit) path(name string) string { return filepath.Join(k.dir, name) }

// With APE_TEST_REAL_GPU the tests use the host's driver, one at a time, and those that need the stand-in skip.
func (k kit) runTests() error {
	out, err := run([]string{"APE_TEST_REAL_GPU=1"}, k.path("gpu.test"), "-test.v", "-test.parallel=1")
	fmt.Fprint(k.out, out)
	for _, name := range driverTests {
		if err == nil && !strings.Contains(out, "--- PASS: "+name+" ") {
			return errors.New("gpu.test did not run " + name)
		}
	}
	return err
}

// copyLoop gives the C loop's bytes per second. It runs on the given cores, if any, to be as near the GPU as ape was.
func (k kit) copyLoop(size int, cores string) (to, from float64, err error) {
	command := []string{k.path("copyloop"), strconv.Itoa(size)}
	if cores != "" {
		command = append([]string{"taskset", "-c", cores}, command...)
	}
	out, err := run([]string{firstGPUOnly()}, command[0], command[1:]...)
	if err == nil {
		_, err = fmt.Sscan(out, &to, &from)
	}
	return to, from, err
}

type torchResult struct {
	Version        string  `json:"version"`
	Float32Seconds float64 `json:"float32_seconds"`
	BF16Seconds    float64 `json:"bf16_seconds"`
	MemoryRate     float64 `json:"memory_bytes_per_second"`
	CuBLASDir      string  `json:"cublas_dir"`
}

func (k kit) torch() (result torchResult, err error) {
	// NVIDIA's containers turn TF32 on through the environment.
	env := []string{firstGPUOnly(), "NVIDIA_TF32_OVERRIDE=0", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=0"}
	out, err := run(env, k.python, k.path("pytorch.py"), strconv.Itoa(k.order))
	if err == nil {
		err = json.Unmarshal([]byte(out), &result)
	}
	if err != nil {
		return result, fmt.Errorf("the matmuls and the memory were not compared, since PyTorch did not run: %w\n"+
			"hint: install PyTorch for CUDA, or name a Python that has it with -python", err)
	}
	return result, nil
}

// ape profiles the GPU. It is shown PyTorch's cuBLAS, which may be the only one on the machine.
func (k kit) ape(cublasDir string) (*profile.Run, error) {
	dir, err := os.MkdirTemp("", "gpu-check")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	env := []string{firstGPUOnly(), "LD_LIBRARY_PATH=" + strings.Trim(cublasDir+":"+os.Getenv("LD_LIBRARY_PATH"), ":")}
	out := filepath.Join(dir, "run")
	if summary, err := run(env, k.path("ape"), "run", "--probes", "gpu,compute,memory",
		"--sizes", strconv.Itoa(copyBytes), "--matmul-sizes", strconv.Itoa(k.order), "-o", out); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, summary)
	}
	return profile.Load(out)
}

// firstGPUOnly is the setting that makes all programs use one and the same GPU.
func firstGPUOnly() string {
	visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	if !set {
		visible = "0"
	}
	first, _, _ := strings.Cut(visible, ",")
	return "CUDA_VISIBLE_DEVICES=" + first
}

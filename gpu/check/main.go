// Command check tries ape on this machine's real GPU. It runs the tests on the real driver,
// and compares ape's figures with those of a plain C loop and of PyTorch.
//
// It runs from the folder that `make gpu-kit` fills, and needs neither Go nor a network.
// It checks the first visible GPU: choose another with CUDA_VISIBLE_DEVICES.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// kit is the folder of programs, and how to use them.
type kit struct {
	dir, python   string
	order, rounds int
	out           io.Writer
}

func main() {
	k := kit{out: os.Stdout}
	flag.StringVar(&k.python, "python", "python3", "a Python that has PyTorch for CUDA")
	flag.IntVar(&k.order, "n", 5000, "the order of the matrices")
	flag.IntVar(&k.rounds, "rounds", 3, "how often ape and its references take turns")
	flag.Parse()
	if flag.NArg() > 0 || k.order < 1 || k.rounds < 1 {
		flag.Usage()
		os.Exit(2)
	}
	self, err := os.Executable()
	if err == nil {
		k.dir = filepath.Dir(self)
		err = k.check()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "gpu-check FAILED:\n%v\n", err)
		os.Exit(1)
	}
	fmt.Println("gpu-check passed")
}

// check goes on after a failure, since time on a GPU machine may be hard to get.
func (k kit) check() error {
	const smallCopy = 4096
	if _, _, err := k.copyLoop(smallCopy, ""); err != nil {
		return fmt.Errorf("no usable GPU: %w\nhint: run this where `nvidia-smi` lists a GPU", err)
	}
	return errors.Join(k.runTests(), k.compare())
}

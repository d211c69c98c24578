package cuda

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

// loadAnywhere also looks in Python environments, where PyTorch brings the only cuBLAS and NCCL that many hosts have.
func loadAnywhere(file string, names []string, optional ...string) (*library, error) {
	lib, err := load(file, names, optional...)
	if !errors.Is(err, ErrNoLibrary) {
		return lib, err
	}
	for _, path := range inPython(file) {
		if lib, err = load(path, names, optional...); err == nil {
			break
		}
	}
	return lib, err
}

// inPython lists the copies of a library in the Python that the user would get, and then in the user's and the system's packages.
func inPython(file string) (paths []string) {
	prefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	add := func(dir, pattern string) {
		// A relative folder would load code from wherever the agent happens to be.
		if !filepath.IsAbs(dir) {
			return
		}
		found, _ := fs.Glob(os.DirFS(dir), pattern+file)
		for _, name := range found {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	for _, dir := range filepath.SplitList(os.Getenv("PYTHONPATH")) {
		add(dir, "nvidia/*/lib/")
	}
	for _, prefix := range append(prefixes, "/usr/local", "/usr") {
		add(prefix, "lib/python3*/*-packages/nvidia/*/lib/")
		add(prefix, "lib/")
	}
	return paths
}

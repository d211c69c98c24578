package cuda

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// loadAnywhere also looks in Python environments, where PyTorch brings the only cuBLAS and NCCL that many hosts have.
// As for PyTorch, an active environment comes after LD_LIBRARY_PATH and before the system's folders.
func loadAnywhere(file string, names []string, optional ...string) (lib *library, err error) {
	const inPackages, inPrefix = "nvidia/*/lib/", "lib/python3*/*-packages/nvidia/*/lib/"
	active := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	var others []string
	if python, err := exec.LookPath("python3"); err == nil {
		others = append(others, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		others = append(others, filepath.Join(home, ".local"))
	}
	var first error
	for _, path := range slices.Concat(
		filesIn(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), file),
		filesIn(filepath.SplitList(os.Getenv("PYTHONPATH")), inPackages+file),
		filesIn(active, inPrefix+file, "lib/"+file),
		[]string{file},
		filesIn(append(others, "/usr/local", "/usr"), inPrefix+file, "lib/"+file),
	) {
		if lib, err = load(path, names, optional...); !errors.Is(err, ErrNoLibrary) {
			return lib, err
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// filesIn leaves out relative folders, which would load code from wherever the agent happens to be.
func filesIn(dirs []string, patterns ...string) (paths []string) {
	for _, dir := range slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) }) {
		for _, pattern := range patterns {
			found, _ := fs.Glob(os.DirFS(dir), pattern)
			for _, name := range found {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	return paths
}

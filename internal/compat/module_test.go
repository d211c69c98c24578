package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The recipe and the program are taken from the page itself.
func TestAnotherModuleUsesTheModel(t *testing.T) {
	page, err := os.ReadFile("../../docs/go-api.md")
	check(t, err)
	block := func(language string) string {
		_, rest, _ := strings.Cut(string(page), "```"+language+"\n")
		code, _, _ := strings.Cut(rest, "```")
		return code
	}
	checkout, err := filepath.Abs("../..")
	check(t, err)
	dir := filepath.Join(t.TempDir(), "scheduler")
	check(t, os.Mkdir(dir, 0o755))
	check(t, os.Symlink(checkout, filepath.Join(dir, "../ape")))
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(block("go")), 0o644))

	cmd := exec.Command("sh", "-ec", "go mod init example.org/scheduler\n"+block("sh")+"go run . ../ape/model/testdata/run")
	// The module cache has all that ape needs, since this test was built from it.
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off", "GOSUMDB=off")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "\n25 us, measured\n") {
		t.Errorf("%v\n%s", err, out)
	}
}

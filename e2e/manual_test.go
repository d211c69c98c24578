package e2e

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/fakecuda"
	"ape/internal/testing/testcluster"
)

// quickConfig shortens the commands that measure. Their own flags win over it.
const quickConfig = `sizes: [8, 64KiB, 1MiB]
matmul-sizes: [10]
probes: [compute]
parameters: 1e4
num-iters: 1
num-warmup-batches: 0
num-batches-per-iter: 1
`

var shownCommand = regexp.MustCompile(`(?m)^    (?:\$ )?(ape .*)$`)

// TestTheManualsCommandsWork runs each command that a page shows, through a shell and as it is typed.
func TestTheManualsCommandsWork(t *testing.T) {
	t.Parallel()
	s := newSite(t, testcluster.Spec{Racks: []int{4}, LinkMbit: 1000})
	driver := gpus(fakecuda.Healthy, fakecuda.Healthy)
	driver.CuBLAS = true
	s.equip("n01", driver)
	s.equip("n02", driver)
	for _, host := range s.Hosts() {
		s.write(filepath.Join(s.Home(host), ".bash_profile"), "module() { true; }\n")
	}
	s.must(s.On(testcluster.Login, "mount", "-t", "tmpfs", "-o", "mode=1777", "lib", "/var/lib"))
	s.write(s.path("quick.yaml"), quickConfig)
	s.write(s.path("network.yaml"), "probes: [network]\ntransport: tcp\n")
	s.write(s.path("shipped.yaml"), s.read("../configs/expect.yaml"))
	s.write(s.path("osu_latency.out"), "# OSU MPI Latency Test v7.5\n# Size Avg Latency(us)\n8 1.50\n")
	s.ape("run", "-f", "hosts.txt", "-o", "whole", "--sizes", "8,64KiB,256KiB,1MiB", "--matmul-sizes", "10,100").exits(exitDone)
	s.saveSimulated("simulated")
	s.write(s.path("simulated/profile.jsonl"), strings.ReplaceAll(s.read(s.path("simulated/profile.jsonl")), "n000", "n0"))
	s.write(s.path("flows.txt"), "n01 n03 100MB\nn02 n03 200MB\n")
	// Training needs GPUs on every host. These get theirs only now, so that the run above has fewer to measure.
	s.equip("n03", driver)
	s.equip("n04", driver)

	pages, err := filepath.Glob("../docs/*.md")
	s.check(err)
	var done []string
	for _, page := range append(pages, "../README.md") {
		for _, shown := range shownCommand.FindAllStringSubmatch(s.read(page), -1) {
			line, _, _ := strings.Cut(shown[1], " #")
			if line = strings.TrimSpace(line); !slices.Contains(done, line) {
				done = append(done, line)
				t.Logf("%.1f s: %s", seconds(func() { s.tryShown(line) }), line)
			}
		}
	}
	if len(done) < 20 {
		t.Errorf("found only %q", done)
	}
}

func (s *site) tryShown(line string) {
	s.tb.Helper()
	verb, prepare := strings.Fields(line)[1], "rm -rf out old new good imported; cat shipped.yaml >expect.yaml; "
	switch verb {
	case "run", "train", "serve":
		line += " --config quick.yaml"
	case "health":
		prepare, line = prepare+"cp -r whole good; ", line+" --config network.yaml"
	default:
		source := "whole"
		if verb == "place" || strings.Contains(line, "--write-expect") { // they refuse hosts that a slow moment has spoilt
			source = "simulated"
		}
		prepare += "for copy in out old new; do cp -r " + source + " $copy; done; "
	}
	if strings.Contains(line, "--probes") {
		line += " --probes compute" // which the config's sizes are for
	}
	if strings.Contains(line, "--soak") {
		line += " --dry-run" // the page's soak takes minutes, and another test runs a short one
	}
	if strings.Contains(line, "--resume") {
		prepare, line = prepare+"cp -r whole out; ", strings.TrimSuffix(line, " --config quick.yaml")
	}
	p := s.start("sh", "-ec", prepare+"exec "+line)
	if verb == "serve" {
		s.await(lastRunSucceeded, serviceURL+"/metrics")
		p.terminate()
	}
	// The limits that the pages show are for InfiniBand, and a slow moment makes a health check inconclusive.
	if ended := p.wait(); verb != "check" && verb != "health" || ended.status != exitProblem {
		ended.exits(exitDone)
	}
}

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/fabric"
	"ape/internal/testing/need"
	"ape/model"
	"ape/profile"
	"ape/report"
)

// twoLevels is a stored run on InfiniBand: 2 pods of 2 leaves of 4 hosts, one of them slow. The pods' uplinks are slower than a host.
func twoLevels() (*fabric.Fabric, *profile.Run) {
	config := fabric.InfiniBand(1, 4, 4)
	config.LeavesPerPod, config.Uplink, config.PodUplink, config.SlowHosts = 2, 2*config.Link, config.Link/2, []fabric.SlowHost{{Host: 5, Out: 0.6}}
	return sweptFabric(config)
}

// exported returns the path of a run's export.
func exported(t *testing.T, run *profile.Run, format string) string {
	t.Helper()
	var text strings.Builder
	path := filepath.Join(t.TempDir(), format)
	if err := report.Export(&text, run, format, func(warning string) { t.Error(warning) }); err != nil || os.WriteFile(path, []byte(text.String()), 0o600) != nil {
		t.Fatalf("export as %s: %v", format, err)
	}
	return path
}

func outputOf(t *testing.T, tool, remedy string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.Command(need.Tool(t, tool, remedy), args...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return string(out)
}

func wantSimGridAgrees(t *testing.T, run *profile.Run) {
	t.Helper()
	m, pairs, worst := model.Build(run), 0, 0.0
	for line := range strings.Lines(outputOf(t, "/usr/bin/python3", "apt-get install python3", "testdata/transfers.py", exported(t, run, "simgrid"))) {
		var from, to string
		var seconds float64
		_, _ = fmt.Sscan(line, &from, &to, &seconds)
		p, err := m.Predict(from, to, 1<<20)
		pairs, worst = pairs+1, max(worst, math.Abs(seconds/p.Seconds-1))
		if err != nil || worst > 0.1 {
			t.Fatalf("SimGrid gives %s, and ape %+v, %v", line, p, err)
		}
	}
	t.Logf("worst error: %.1f%%", 100*worst)
	if pairs != m.Coverage.Pairs {
		t.Errorf("%d pairs of %d were simulated", pairs, m.Coverage.Pairs)
	}
}

func TestSimGridAgreesWithTheModel(t *testing.T) {
	t.Parallel()
	_, run := twoLevels()
	wantSimGridAgrees(t, run)
}

func TestSimGridKeepsASlowHostFromItsOnlyNeighbour(t *testing.T) {
	t.Parallel()
	config := fabric.InfiniBand(1, 4, 2)
	config.SlowHosts = []fabric.SlowHost{{Host: 1, Out: 0.5, In: 0.6}}
	_, run := sweptFabric(config)
	wantSimGridAgrees(t, run)
}

func TestSlurmLoadsTheTopology(t *testing.T) {
	t.Parallel()
	f, run := twoLevels()
	s := newSite(t, hosts(16))
	topology := strings.ReplaceAll(s.read(exported(t, run, "slurm")), "n00", "n")
	s.WriteSlurmConfig("TopologyPlugin=topology/tree\n", map[string]string{"topology.conf": topology})
	s.StartSlurm()
	var found []string
	for line := range strings.Lines(s.must(s.Command("scontrol", "show", "topology"))) {
		words := strings.Fields(line)
		nodes := s.must(s.Command("scontrol", "show", "hostnames", strings.TrimPrefix(words[3], "Nodes=")))
		found = append(found, fmt.Sprint(words[1], slices.Sorted(strings.FieldsSeq(nodes))))
	}
	var want []string
	for level, groups := range [][][]string{f.Leaves(), f.Pods(), {f.Hosts}} {
		for _, group := range groups {
			want = append(want, strings.ReplaceAll(fmt.Sprint("Level=", level, group), "n00", "n"))
		}
	}
	squeeze := func(lines []string) string {
		return strings.ReplaceAll(fmt.Sprint(slices.Sorted(slices.Values(lines))), " ", "")
	}
	if squeeze(found) != squeeze(want) {
		t.Errorf("Slurm has %v, want %v, from\n%s", found, want, topology)
	}
}

const oddName = `a"b\N&amp;<é>'`

func TestGraphvizRendersTheGroups(t *testing.T) {
	t.Parallel()
	_, run := twoLevels()
	run.Add(profile.Failure{Host: oddName, Cause: profile.CauseLogin})
	picture := outputOf(t, "dot", "apt-get install graphviz", "-Tsvg", exported(t, run, "dot"))
	wantPhrases(t, "the picture", picture, ">n0016<", ">L2.2<", "n0006 sends slowly", "GB/s", `>a&quot;b\N&amp;amp;&lt;é&gt;&#39;<`)
	if edges := strings.Count(picture, `class="edge"`); edges != 16+4+2 {
		t.Errorf("%d edges", edges)
	}
}

func TestPythonReadsTheNetwork(t *testing.T) {
	t.Parallel()
	run := &profile.Run{Header: profile.Header{Hosts: []profile.Host{{Name: oddName}, {Name: "b"}}}}
	want := map[pair]string{{oddName, "b"}: "mpi", {"b", "b/gpu0"}: "togpu", {"b/gpu0", "b"}: "fromgpu"}
	for p := range want {
		for bytes := int64(1); bytes <= 1<<24; bytes *= 4 {
			run.Add(profile.Timing{Pattern: profile.Transit, From: p.from, To: p.to, Bytes: bytes, Stats: profile.Stats{Median: 2e-6 + float64(bytes)/1e10}})
		}
	}
	want[pair{"b", oddName}] = "mpi" // estimated
	const script = "import ast, json, sys\nprint(json.dumps([dict(v, ends=k) for k, v in ast.literal_eval(open(sys.argv[1]).read()).items()]))"
	var links []struct {
		Ends             [2]string
		Type             string
		Intercept, Slope float64
	}
	if err := json.Unmarshal([]byte(outputOf(t, "python3", "apt-get install python3", "-c", script, exported(t, run, "ape"))), &links); err != nil || len(links) != len(want) {
		t.Fatalf("%+v, %v", links, err)
	}
	for _, l := range links {
		if l.Type != want[pair{l.Ends[0], l.Ends[1]}] || math.Abs(l.Intercept/2e-6-1) > 0.01 || math.Abs(l.Slope*1e10-1) > 0.01 {
			t.Errorf("%+v", l)
		}
	}
}

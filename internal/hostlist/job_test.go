package hostlist

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/need"
	"ape/profile"
)

// environment looks a name up among NAME=value settings.
func environment(settings ...string) func(string) string {
	return func(name string) string {
		for _, setting := range settings {
			if value, found := strings.CutPrefix(setting, name+"="); found {
				return value
			}
		}
		return ""
	}
}

func TestJobs(t *testing.T) {
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "nodes")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for settings, want := range map[string]string{
		"": "",
		"SLURM_JOB_NODELIST=n[1-3];SLURM_TASKS_PER_NODE=8(x2),1":              "n1*8 n2*8 n3*1",
		"SLURM_JOB_NODELIST=n[1-3];SLURM_TASKS_PER_NODE=8":                    "n1*1 n2*1 n3*1",
		"SLURM_JOB_NODELIST=n1;SLURM_TASKS_PER_NODE=x":                        "$SLURM_TASKS_PER_NODE: ",
		"SLURM_JOB_NODELIST=n[1-":                                             "$SLURM_JOB_NODELIST: ",
		"PBS_NODEFILE=" + file("a\na\nb\n"):                                   "a*2 b*1",
		"PE_HOSTFILE=" + file("a 4 all.q@a UNDEFINED\nb 22 all.q@b <NULL>\n"): "a*4 b*22",
		"LSB_MCPU_HOSTS=a 22 b 2 ;LSB_HOSTS=a":                                "a*22 b*2",
		"LSB_MCPU_HOSTS=a 2048":                                               "a*2048",
		"LSB_HOSTS=a a b":                                                     "a*2 b*1",
	} {
		hosts, err := OfJob(environment(strings.Split(settings, ";")...))
		if err == nil && brief(hosts) != want || err != nil && (want[0] != '$' || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%s: got %s, %v; want %s", settings, brief(hosts), err, want)
		}
	}
}

func TestExclude(t *testing.T) {
	hosts := []profile.Host{{Name: "n1", Slots: 2}, {Name: "N2", Slots: 1}, {Name: "n3", Slots: 1}}
	if kept, unmatched, err := Exclude(hosts, []string{"n2\nn[3-4]\n", ""}); err != nil || brief(kept) != "n1*2" || !slices.Equal(unmatched, []string{"n4"}) {
		t.Errorf("kept %s, and %v matched none: %v", brief(kept), unmatched, err)
	}
	if _, _, err := Exclude(hosts, []string{"n[1-3]"}); err == nil {
		t.Error("no hosts would mean this machine")
	}
}

// TestPublishedCases reads the host lists that come with the test data, beside its folder.
func TestPublishedCases(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(need.SharedData(t), "..", "hostlists.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		var c struct {
			Case, Env, Args string
			File            *string
			Hosts           map[string]int
		}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		hosts, err := OfJob(environment(strings.Fields(c.Env)...))
		if c.File != nil {
			hosts, err = fromFile(*c.File)
		} else if c.Args != "" {
			hosts, err = Load(Sources{Args: strings.Fields(c.Args)})
		}
		got := map[string]int{}
		for _, h := range hosts {
			got[h.Name] = h.Slots
		}
		if !maps.Equal(got, c.Hosts) || (err != nil) != (c.Hosts == nil) {
			t.Errorf("%s: got %v, %v; want %v", c.Case, got, err, c.Hosts)
		}
	}
}

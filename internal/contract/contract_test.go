package contract

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ape/profile"
)

func load(t *testing.T, text, wiring string) (*Contract, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"c.yaml": text, "t.conf": wiring} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, "c.yaml"))
}

func TestTheExampleHasEveryKey(t *testing.T) {
	example, err := os.ReadFile("../../configs/expect.yaml")
	if err != nil {
		t.Fatal(err)
	}
	c, err := load(t, strings.Replace(string(example), "# topology: /etc/slurm/topology.conf", "topology: t.conf", 1), "SwitchName=s Nodes=a")
	if err != nil || len(c.Items) != len(fields) {
		t.Fatalf("got %+v, %v", c, err)
	}
}

func TestValues(t *testing.T) {
	for _, c := range []struct {
		text, required string
		limit, figure  float64
		shown          string
	}{
		{"cores: '0112'", "112", 112, 56, "56"},
		{"memory: 2TiB", "2 TiB", 2 << 40, 2015 << 30, "1.97 TiB"},
		{"memory: 512 GB", "512 GiB", 512 << 30, 503 << 30, "503 GiB"},
		{"memory: 1.5t", "1.5 TiB", 3 << 39, 1 << 40, "1.00 TiB"},
		{"bandwidth: 360Gb/s", "360 Gb/s", 45e9, 44.99e9, "359.9 Gb/s"},
		{"\ufeffbandwidth:\t45\u00a0GB/s # fast\r\n", "45 GB/s", 45e9, 1.2e12, "1200 GB/s"},
		{"ports.bandwidth: 100Gbps", "100 Gbps", 12.5e9, 5e6, "0.0400 Gbps"},
		{"latency: 1.5 µs", "1.5 µs", 1.5e-6, 1.5004e-6, "1.5004 µs"},
		{"gpus: {matmul: 45 TFLOPS}", "45 TFLOPS", 45e12, 51.23e12, "51.2 TFLOPS"},
	} {
		loaded, err := load(t, c.text, "")
		if err != nil {
			t.Fatal(err)
		}
		if item := loaded.Items[0]; item.Required != c.required || math.Abs(item.Limit/c.limit-1) > 1e-12 || item.Format(c.figure) != c.shown {
			t.Errorf("%q is %+v, and shows %q", c.text, item, item.Format(c.figure))
		}
	}
}

func TestRefusals(t *testing.T) {
	const wired = "topology: t.conf"
	for _, c := range [][3]string{
		{"hosts: 2\nspeed: 1Gb/s", "", `c.yaml:2: unknown key "speed"`},
		{"gpus:\n  count: 8\n  make: H100", "", `c.yaml:3: unknown key "gpus.make"`},
		{"gpus:\ncount: 8", "", "c.yaml:1: gpus takes the keys count, model"},
		{"gpus: {count: 8}\ngpus.count: 4", "", "c.yaml:2: gpus.count is given twice"},
		{"cores:", "", "c.yaml:1: cores: it has no value"},
		{"cores: [1]", "", "one plain value"},
		{"cores: 1.5", "", "not a whole number"},
		{"hosts: 1,024", "", "not a whole number"},
		{"hosts: -1", "", "not a whole number"},
		{"memory: 512", "", "not a size with its unit"},
		{"bandwidth: 100gb/s", "", "for bits or"},
		{"bandwidth: 0Gb/s", "", "more than zero"},
		{"latency: 2", "", "not a time with its unit"},
		{"gpus: {model: '-'}", "", "it has no value"},
		{"gpus:\n\tcount: 8", "", "line 2"},
		{strings.Repeat("#", maxFileBytes+1), "", "larger than the limit"},
		{"\ntopology: absent.conf", "", "c.yaml:2: topology: "},
		{wired, "# nothing", "puts no node on a switch"},
		{wired, "SwitchName=a \\\n Nodes=n1\nSwitchName=b Node=n2", `t.conf:3: the key "Node" is unknown`},
		{wired, "SwitchName=a Nodes=n[4-1]", "t.conf:1: the range 4-1 runs backwards"},
		{wired, "SwitchName=a Nodes=n1\nSwitchName=a Nodes=n2", "t.conf:2: \"a\" is described on line 1"},
		{wired, "SwitchName=a Nodes=n1\nSwitchName=top Switches=a,b", `t.conf:2: no line describes the switch "b"`},
		{wired, "SwitchName=a Nodes=n1 Switches=a", "not both"},
		{wired, "Nodes=n1", "no SwitchName"},
		{wired, "Include more.conf", "t.conf:1: an Include is not followed"},
		{wired, "- topology: tree", "not of the form Key=value"},
	} {
		_, err := load(t, c[0], c[1])
		if _, isInput := errors.AsType[*profile.InputError](err); !isInput || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.60q and %q: got %v, want %s", c[0], c[1], err, c[2])
		}
	}
}

func TestWiring(t *testing.T) {
	c, err := load(t, "topology: t.conf", "\ufeff# racks\r\nswitchname=top SWITCHES=s[1-2] LinkSpeed=400\r\n"+
		"SwitchName=s1\tNodes=n[01-02],\\ # more\r\n    N07\r\nSwitchName = s2 Nodes=\"r[1-2]n[1,3],n07\"\r\nBlockName=b1 Nodes=10.0.0.1\r\nBlockSizes=1,2")
	if err != nil {
		t.Fatal(err)
	}
	for host, want := range map[string]string{"n02": "s1", "N01.example.com": "s1", "r2n3": "s2", "n07": "s1,s2", "10.0.0.1": "b1", "10.0.0.2": "", "n2": ""} {
		if got := strings.Join(c.Wiring.LeavesOf(host), ","); got != want {
			t.Errorf("%s is on %q, want %q", host, got, want)
		}
	}
	if above := c.Wiring.Above([]string{"s1", "s2", "b1"}); !slices.Equal(above, []string{"top"}) {
		t.Errorf("above the leaves is %v", above)
	}
}

func TestModels(t *testing.T) {
	for name, typed := range map[string][2]string{
		"NVIDIA H100 80GB HBM3":   {"H100;h100;NVIDIA H100;H100 80 GB;H100-80GB;H100 SXM;H100 SXM5;80GB H100", "H10;H1000;H200;GH100;H100 PCIe;H100 NVL;H100 94GB;H100 SXM4"},
		"NVIDIA H100 PCIe":        {"H100;H100 PCIE", "H100 SXM"},
		"NVIDIA A100-SXM4-40GB":   {"A100;A100 40GB;A100 SXM;A100-SXM4", "A10;A100 80GB;A100 PCIe"},
		"NVIDIA GH200 480GB":      {"GH200", "H200"},
		"NVIDIA L40S":             {"L40S;L40 S", "L4;L40"},
		"Tesla T4":                {"T4;NVIDIA T4", "T40"},
		"NVIDIA GeForce RTX 4090": {"RTX4090;4090;RTX 4090", "RTX 409;RTX 4090 Ti"},
	} {
		for i, all := range typed {
			for model := range strings.SplitSeq(all, ";") {
				if got := (Item{Required: model}).IsModel(name); got != (i == 0) {
					t.Errorf("%q against %q: %v", model, name, got)
				}
			}
		}
	}
}

func TestMemoryAllowsForTheKernelButNotForAModule(t *testing.T) {
	for _, c := range []struct{ installed, visible, modules float64 }{{8, 7.5, 2}, {192, 187, 12}, {512, 503, 16}, {1152, 1121, 24}, {2048, 2015, 32}, {3072, 3023, 48}} {
		item := Item{Key: Memory, Limit: c.installed * gibibyte}
		drafted, _ := fields[placeOf(Memory)].parse(installedMemory(c.visible * gibibyte))
		if !item.Met(c.visible*gibibyte) || item.Met((c.visible-c.installed/c.modules)*gibibyte) || drafted.Limit != item.Limit {
			t.Errorf("%+v is misjudged, or drafted as %s", c, drafted.Required)
		}
	}
}

func TestADraftIsMetWithLittleToSpare(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := fields[placeOf(rapid.SampledFrom([]Key{Memory, Latency, Bandwidth, GPUCopy, GPUMatmul}).Draw(t, "key"))]
		figure := math.Pow(10, rapid.Float64Range(8, 15).Draw(t, "exponent"))
		if f.key == Latency {
			figure /= 1e16
		}
		item, err := f.parse(f.draft(Worst{Key: f.key, Figure: figure}))
		if ratio := item.Limit / figure; err != nil || !item.Met(figure) || ratio < 0.8 || ratio > 1.7 {
			t.Fatalf("%g is drafted as %+v, %v", figure, item, err)
		}
	})
}

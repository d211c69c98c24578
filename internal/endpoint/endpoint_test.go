package endpoint

import "testing"

func TestParse(t *testing.T) {
	for name, want := range map[string]Endpoint{
		"n01":            {Host: "n01"},
		"gpu0":           {Host: "gpu0"},
		"n01/":           {Host: "n01/"},
		"/gpu0":          {Host: "/gpu0"},
		"n01/gpu0":       {GPU, "n01", "gpu0", 0},
		"n01/gpu12":      {GPU, "n01", "gpu12", 12},
		"a/gpu1/gpu2":    {GPU, "a/gpu1", "gpu2", 2},
		"n01/mlx5_0":     {Port, "n01", "mlx5_0", 0},
		"n01/mlx5_0/1":   {Port, "n01", "mlx5_0/1", 0},
		"n01/numa3":      {NUMA, "n01", "numa3", 3},
		"n01/numa":       {Port, "n01", "numa", 0},
		"n01/gpu":        {Port, "n01", "gpu", 0},
		"n01/gpu01":      {Port, "n01", "gpu01", 0},
		"n01/gpu-1":      {Port, "n01", "gpu-1", 0},
		"n01/gpu1x1":     {Port, "n01", "gpu1x1", 0},
		"n01/gpu1234567": {Port, "n01", "gpu1234567", 0},
	} {
		if got := Parse(name); got != want || got.String() != name {
			t.Errorf("Parse(%q) = %#v, written as %q; want %#v", name, got, got, want)
		}
		if allocations := testing.AllocsPerRun(1, func() { Parse(name) }); allocations > 0 {
			t.Errorf("Parse(%q) allocates", name)
		}
	}
	if got := OfGPU("n01", 3); got != Parse("n01/gpu3") {
		t.Errorf("OfGPU gives %#v", got)
	}
}

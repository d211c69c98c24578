package inventory

import (
	"fmt"
	"testing"
)

func TestChooseCores(t *testing.T) {
	f := files{}
	for cpu := range 8 {
		f.addCPU(cpu, 0, fmt.Sprintf("%d-%d", cpu&^1, cpu|1))
	}
	root := string(f.write(t))
	all := []int{0, 1, 2, 3, 4, 5, 6, 7}
	wantEqual(t, ChooseCores(root, 2, nil, all), []int{2, 4})
	wantEqual(t, ChooseCores(root, 2, all[4:], all), []int{4, 6})
	wantEqual(t, ChooseCores(root, 2, all[6:], all), []int{2, 4})
	wantEqual(t, ChooseCores(root, 2, all[:2]), nil)
	wantEqual(t, ChooseCores(t.TempDir(), 2, all), []int{1, 2}) // no topology to read
}

func TestNodeCPUs(t *testing.T) {
	f := files{}
	for cpu := range 8 {
		f[fmt.Sprintf("sys/devices/system/node/node%d/cpu%d/online", cpu/4*2, cpu)] = "1"
	}
	root := string(f.write(t))
	allowed := []int{0, 5, 6}
	wantEqual(t, NodeCPUs(root, new(2), allowed), []int{5, 6})
	wantEqual(t, NodeCPUs(root, new(1), allowed), nil)
	wantEqual(t, NodeCPUs(root, nil, allowed), nil)
}

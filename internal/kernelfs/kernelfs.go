// Package kernelfs reads the small text files of /proc and /sys. What cannot be read is empty.
package kernelfs

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ape/internal/lists"
)

// Dir is the path of a folder.
type Dir string

// Path is that of a file in the folder.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Sub is a folder below this one.
func (d Dir) Sub(name string) Dir { return Dir(d.Path(name)) }

// Text is a file's content, without the white space around it.
func (d Dir) Text(name string) string {
	data, _ := os.ReadFile(d.Path(name))
	return strings.TrimSpace(string(data))
}

// Names lists the folder in alphabetical order.
func (d Dir) Names() []string {
	entries, _ := os.ReadDir(string(d))
	return lists.Map(entries, os.DirEntry.Name)
}

// Numbered returns, in order, the numbers of the entries named like prefix0, prefix1.
func (d Dir) Numbered(prefix string) []int {
	var numbers []int
	for _, name := range d.Names() {
		digits, ok := strings.CutPrefix(name, prefix)
		if n, err := strconv.Atoi(digits); ok && err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// Field returns the value on a file's first line that reads "key: value" or "key value".
func (d Dir) Field(name, key string) string {
	for line := range strings.Lines(d.Text(name)) {
		rest, ok := strings.CutPrefix(line, key)
		if value := strings.TrimLeft(rest, ": \t"); ok && value != rest {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// Bytes reads a Field that is a size, in bytes or in kB. It is zero if there is none.
func (d Dir) Bytes(name, key string) int64 {
	digits, inKiB := strings.CutSuffix(d.Field(name, key), " kB")
	size, _ := strconv.ParseInt(digits, 10, 64)
	if inKiB {
		return size << 10
	}
	return size
}

// NUMANode reads a device's node from a file. It is nil if the firmware does not say.
func (d Dir) NUMANode(name string) *int {
	if node, err := strconv.Atoi(d.Text(name)); err == nil && node >= 0 {
		return &node
	}
	return nil
}

// gigatransfers is the speed of each PCIe generation, from the first.
var gigatransfers = []float64{2.5, 5, 8, 16, 32, 64, 128}

// PCIeLink reads the "current" or the "max" link of a PCI device. What is unknown is zero.
func (d Dir) PCIeLink(which string) (generation, width int) {
	number, _, _ := strings.Cut(d.Text(which+"_link_speed"), " ")
	speed, _ := strconv.ParseFloat(number, 64)
	width, _ = strconv.Atoi(d.Text(which + "_link_width"))
	if width > 32 {
		// A device that is not on a real link, or does not answer, reads as all ones.
		width = 0
	}
	return slices.Index(gigatransfers, speed) + 1, width
}

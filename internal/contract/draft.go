package contract

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// The room that a draft leaves. A pass rules out a loss of 10%, and latencies vary more from run to run than speeds do.
const draftedSpeed, draftedLatency = 0.9, 1.5

// Worst is what every host of a run achieves for one key: a figure, or a GPU's model.
type Worst struct {
	Key    Key
	Figure float64
	Model  string
}

// Draft writes the lines of a file that asks a little less. all is in the order of a Contract's items.
func Draft(all []Worst) (lines []string) {
	var open string
	for _, w := range all {
		section, name, nested := strings.Cut(string(w.Key), ".")
		if nested && section != open {
			lines, open = append(lines, section+":"), section
		}
		if nested {
			name = "  " + name
		} else {
			name = section
		}
		lines = append(lines, name+": "+fields[placeOf(w.Key)].draft(w))
	}
	return lines
}

func (f field) draft(w Worst) string {
	switch f.quantity {
	case text:
		return strconv.Quote(w.Model)
	case count:
		return fmt.Sprint(int(w.Figure))
	case size:
		return installedMemory(w.Figure)
	case duration:
		return twoDigits(draftedLatency*w.Figure/f.unitOf(f.drafted).size, math.Ceil) + f.drafted
	}
	number, prefixes := draftedSpeed*w.Figure/f.unitOf(f.drafted).size, []string{"", "k", "M", "G", "T"}
	for number >= 1000 && len(prefixes) > 1 {
		number, prefixes = number/1000, prefixes[1:]
	}
	return twoDigits(number, math.Floor) + prefixes[0] + f.drafted
}

func twoDigits(number float64, round func(float64) float64) string {
	exponent := int(math.Floor(math.Log10(number))) - 1
	step := math.Pow10(exponent)
	return strconv.FormatFloat(round(number/step)*step, 'f', max(0, -exponent), 64)
}

// installedMemory is the roundest size of which Linux may show so many bytes.
func installedMemory(visible float64) string {
	const mebibyte, tebibyte = 1 << 20, 1 << 40
	step := float64(tebibyte)
	for step > mebibyte && leastVisible(math.Ceil(visible/step)*step) > visible {
		step /= 2
	}
	name := "MiB"
	if step >= tebibyte {
		name = "TiB"
	} else if step >= gibibyte {
		name = "GiB"
	}
	return fmt.Sprintf("%.0f%s", math.Ceil(visible/step)*step/memoryUnit(name).size, name)
}

package contract

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"ape/internal/lazy"
	"ape/internal/units"
)

const gibibyte = 1 << 30

// unit is one that a user wrote, with its size in bytes, seconds or operations.
type unit struct {
	name string
	size float64
}

// quantity is a sort of value.
type quantity struct {
	// name is its unit in JSON, and form says how to write one.
	name, form string
	// unitOf gives a size of zero for what is no unit. It is nil for a text.
	unitOf func(name string) unit
}

var (
	text     = &quantity{}
	count    = &quantity{"count", "a whole number, such as 8", countUnit}
	size     = &quantity{"bytes", "a size with its unit, such as 512GiB or 2TiB", memoryUnit}
	rate     = &quantity{"bytes_per_second", "a bandwidth, such as 360Gb/s for bits or 45GB/s for bytes", rateUnit}
	duration = &quantity{"seconds", "a time with its unit, such as 2us or 1500ns", timeUnit}
	flops    = &quantity{"flop_per_second", "a speed with its unit, such as 45TFLOP/s", flopsUnit}
)

var (
	figurePattern = lazy.Regexp(`^(\d{1,15}(?:\.\d{1,15})?|\.\d{1,15})[\s\p{Zs}]*(\pL.*)?$`)
	memoryPattern = regexp.MustCompile(`^([MGT])(?:I?B|I)?$`)
	flopsPattern  = regexp.MustCompile(`^([KMGTP]?)FLOP(?:S|/S|S/S)$`)
)

func countUnit(name string) unit {
	if name != "" {
		return unit{}
	}
	return unit{size: 1}
}

// memoryUnit takes 512GB for 512GiB, as memory modules, quotes and Slurm do. A decimal reading would pass a host that lacks a module.
func memoryUnit(name string) unit {
	parts := memoryPattern.FindStringSubmatch(strings.ToUpper(name))
	if parts == nil {
		return unit{}
	}
	return unit{parts[1] + "iB", math.Pow(1024, float64(2+strings.Index("MGT", parts[1])))}
}

func rateUnit(name string) unit {
	bytesPerSecond, _ := units.ParseRate("1" + name)
	return unit{name, bytesPerSecond}
}

func timeUnit(name string) unit {
	const micro = 1e-6
	return unit{name, map[string]float64{"ns": 1e-9, "us": micro, "µs": micro, "μs": micro, "usec": micro, "ms": 1e-3, "s": 1}[name]}
}

func flopsUnit(name string) unit {
	parts := flopsPattern.FindStringSubmatch(strings.ToUpper(name))
	if parts == nil {
		return unit{}
	}
	return unit{name, map[string]float64{"": 1, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}[parts[1]]}
}

// parse reads the value of a key.
func (f field) parse(value string) (Item, error) {
	item := Item{Key: f.key, Required: strings.TrimSpace(value)}
	switch {
	case f.key == GPUModel && len(wordsOf(value)) == 0, item.Required == "":
		return item, errors.New("it has no value")
	case f.unitOf == nil:
		return item, nil
	}
	parts := figurePattern().FindStringSubmatch(item.Required)
	if parts != nil {
		item.unit = f.unitOf(parts[2])
	}
	if item.unit.size == 0 || f.quantity == count && strings.Contains(value, ".") {
		return item, fmt.Errorf("%.40q is not %s", value, f.form)
	}
	number, _ := strconv.ParseFloat(parts[1], 64) // figurePattern admits only decimals
	if number == 0 && f.quantity != count {
		return item, errors.New("give more than zero, or leave the key out")
	}
	item.Limit, item.Required = number*item.unit.size, item.unit.after(strconv.FormatFloat(number, 'f', -1, 64))
	return item, nil
}

func (u unit) after(number string) string { return strings.TrimSpace(number + " " + u.name) }

// Format writes a figure in the item's own unit. It has three digits, or as many as it takes not to round it across the limit.
func (i Item) Format(figure float64) string {
	number := figure / i.unit.size
	if i.unit.name == "" || number == 0 {
		return i.unit.after(strconv.FormatFloat(number, 'f', 0, 64))
	}
	const mostAdded = 6
	var digits string
	for added := range mostAdded {
		digits = strconv.FormatFloat(number, 'f', max(0, 2-int(math.Floor(math.Log10(number))))+added, 64)
		if shown, _ := strconv.ParseFloat(digits, 64); i.Met(shown*i.unit.size) == i.Met(figure) {
			break
		}
	}
	return i.unit.after(digits)
}
